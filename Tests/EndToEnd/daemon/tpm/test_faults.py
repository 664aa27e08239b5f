"""TPMs that lose power, sleep, stall, fail, or lack features."""

import pytest

from support.client import decode, frame, refused
from support.judges import as_unused, assert_signs, verify, wait_for_recovery
from support.relay import Command, Response, failure

AES_128_CFB, AES_256_CFB = bytes.fromhex("000600800043"), bytes.fromhex("000601000043")


def assert_nothing_leaked(daemon):
    """The daemon holds one session while it runs, can still use the chip's slots, and leaves nothing when it stops."""
    keys = [daemon.client.create(f"probe-{n}") for n in range(4)]
    for key in keys:
        assert_signs(daemon.client, key)
    assert len(daemon.tpm.handles("loaded-session") + daemon.tpm.handles("saved-session")) == 1
    assert daemon.stop() == 0
    for kind in ["transient", "loaded-session", "saved-session", "nv-index"]:
        assert daemon.tpm.handles(kind) == [], kind


def test_twenty_power_cuts_leave_the_lockout_counter_at_zero(tpm_daemon):
    key = tpm_daemon.client.create("key")
    for _ in range(20):
        assert_signs(tpm_daemon.client, key)
        tpm_daemon.kill()
        tpm_daemon.tpm.power_cut()
        tpm_daemon.start()
    assert_signs(tpm_daemon.client, key)
    assert tpm_daemon.tpm.variable("TPM2_PT_LOCKOUT_COUNTER") == 0


def test_a_lockout_caused_by_another_program_stops_nothing(tpm_daemon):
    key, tpm = tpm_daemon.client.create("key"), tpm_daemon.tpm
    assert tpm_daemon.stop() == 0
    tpm.tool("dictionarylockout", "--setup-parameters", "--max-tries=1", "--recovery-time=9999")
    tpm.tool("nvdefine", "0x1000001", "--size=8", "--attributes=authread|authwrite", "--index-auth=right")
    tpm.tool("nvread", "0x1000001", "--auth=wrong", check=False)
    assert tpm.variable("inLockout") == 1

    client = tpm_daemon.start().client
    assert_signs(client, key)
    assert_signs(client, client.create("new"))
    assert tpm.variable("inLockout") == 1


@pytest.mark.parametrize("event", ["suspend", "hibernate", "reboot", "power_cut"])
def test_the_first_call_after_the_tpm_starts_again_succeeds(tpm_daemon, event):
    client, happen = tpm_daemon.client, getattr(tpm_daemon.tpm, event)
    keys = [client.create(str(n)) for n in range(4)]
    client.create("seal", "aes256")
    sealed = client.seal("seal", b"secret")
    for key in keys:
        assert_signs(client, key)
    # Handles are given out again, so a key that was loaded must not be taken for the one now in its slot.
    for order in [keys[::-1], keys]:
        happen()
        for key in order:
            assert_signs(client, key)
    happen()
    assert_signs(client, client.create("new"))
    happen()
    assert client.unseal("seal", sealed) == b"secret"
    happen()
    assert client.status().get("problem") is None
    assert_nothing_leaked(tpm_daemon)


def test_a_tpm_that_goes_away_is_reported_and_used_again_when_it_returns(tpm_daemon):
    client = tpm_daemon.client
    key = client.create("key")
    tpm_daemon.tpm.power_off()
    with refused("BackendUnavailable"):
        client.sign("key", b"m")
    assert "cannot be reached" in client.status()["problem"]
    tpm_daemon.tpm.power_on()
    assert_signs(client, key)
    assert client.status().get("problem") is None


def test_two_hundred_keys_used_in_turn_leak_nothing(tpm_daemon):
    keys = [tpm_daemon.client.create(str(n)) for n in range(200)]
    for key in keys * 2:
        assert_signs(tpm_daemon.client, key)
    assert_nothing_leaked(tpm_daemon)


def test_a_thousand_failed_or_abandoned_calls_leak_nothing(tpm_daemon):
    client = tpm_daemon.client
    keys = [client.create(str(n)) for n in range(4)]
    client.create("seal", "aes256")
    client.create("mac", "hmacSha256")
    for n in range(450):
        with refused("UnsealFailed"):
            client.unseal("seal", b"\1" + bytes(60))
        with tpm_daemon.connect() as impatient:
            impatient.socket.sendall(frame("Sign", alias=keys[n % 4]["alias"], message=b"m"))
    tpm_daemon.wait_until_blocked()

    for code, method, parameters in [
        (Command.SIGN, "Sign", {"alias": "0", "message": b"m"}),
        (Command.CREATE, "CreateKey", {"alias": "never", "algorithm": "p256"}),
        (Command.SEQUENCE_UPDATE, "Sign", {"alias": "mac", "message": bytes(5000)}),
    ]:
        tpm_daemon.relay.fail(code, Response.FAILURE)
        for _ in range(34):
            with refused("BackendUnavailable"):
                client.call(method, **parameters)
        tpm_daemon.relay.restore()
    assert "never" not in client.aliases()
    assert_nothing_leaked(tpm_daemon)


@pytest.mark.parametrize("code", [Command.CREATE, Command.LOAD, Command.SIGN], ids=lambda code: code.name)
def test_a_daemon_killed_in_the_middle_of_a_command_leaks_nothing(tpm_daemon, code):
    key = tpm_daemon.client.create("key")
    tpm_daemon.restart()
    for _ in range(5):
        running = tpm_daemon.relay.hold(code, after_running=True)
        tpm_daemon.client.send("Sign", alias="key", message=b"m")
        tpm_daemon.client.send("CreateKey", alias="unfinished", algorithm="p256")
        running.wait()
        tpm_daemon.kill()
        running.release()
        tpm_daemon.start()
    assert list(map(as_unused, tpm_daemon.client.keys())) == [key]
    assert_signs(tpm_daemon.client, key)
    assert_nothing_leaked(tpm_daemon)


@pytest.mark.parametrize("code", [Command.LOAD, Command.SIGN], ids=lambda code: code.name)
def test_a_response_that_is_lost_is_made_up_for_and_leaks_nothing(tpm_daemon, code):
    keys = [tpm_daemon.client.create(str(n)) for n in range(5)]
    tpm_daemon.restart()
    for key in keys:
        rule = tpm_daemon.relay.lose_response(code)
        assert_signs(tpm_daemon.client, key)
        assert rule.hits == 1
    assert_nothing_leaked(tpm_daemon)


def test_a_response_changed_on_the_bus_never_reaches_the_caller(tpm_daemon):
    key = tpm_daemon.client.create("key")
    tpm_daemon.relay.rewrite(Command.SIGN, response=lambda data: data[:30] + bytes([data[30] ^ 1]) + data[31:])
    with refused("BackendUnavailable"):
        tpm_daemon.client.sign("key", b"m")
    tpm_daemon.relay.restore()
    assert_signs(tpm_daemon.client, key)


@pytest.mark.parametrize(
    "warning", [Response.RETRY, Response.YIELDED, Response.TESTING, Response.NV_RATE], ids=lambda code: code.name
)
def test_a_busy_tpm_is_asked_again_but_not_for_ever(tpm_daemon, warning):
    client, relay = tpm_daemon.client, tpm_daemon.relay
    rules = [relay.fail(code, warning, times=3) for code in (Command.CREATE, Command.LOAD, Command.SIGN)]
    key = client.create("key")
    assert_signs(client, key)
    assert [rule.hits for rule in rules] == [3, 3, 3]

    relay.fail(Command.SIGN, warning)
    with refused("BackendUnavailable"):
        client.sign("key", b"m")
    relay.restore()
    assert_signs(client, key)


def test_a_tpm_whose_nv_is_away_for_a_moment_is_waited_for(tpm_daemon):
    rule = tpm_daemon.relay.fail(Command.CREATE, Response.NV_UNAVAILABLE, times=3)
    assert_signs(tpm_daemon.client, tpm_daemon.client.create("key"))
    assert rule.hits == 3


def test_measurements_into_other_pcrs_during_a_use_do_not_stop_it(tpm_daemon):
    """A change of any PCR voids a policy session, and IMA extends PCR 10 whenever a new file is opened."""
    tpm_daemon.tpm.measure()
    key, relay = tpm_daemon.client.create("key", policy={"pcrs": [7]}), tpm_daemon.relay

    def measure(pcr, command):
        tpm_daemon.tpm.tool("pcrextend", f"{pcr}:sha256={'ab' * 32}")
        return relay.forward(command)

    rule = relay.intercept(Command.SIGN, lambda command: measure(10, command), times=4)
    with relay.recording() as exchanges:
        assert_signs(tpm_daemon.client, key)
    assert rule.hits == 4
    assert [exchange.code for exchange in exchanges].count(Command.LOAD) == 1

    relay.intercept(Command.SIGN, lambda command: measure(7, command), times=1)
    with refused("PlatformStateChanged"):
        tpm_daemon.client.sign("key", b"m")


def test_status_and_software_keys_are_served_while_a_command_stalls(tpm_daemon):
    client, waiting = tpm_daemon.client, tpm_daemon.connect()
    client.create("key")
    stalled = tpm_daemon.relay.hold(Command.SIGN)
    waiting.send("Sign", alias="key", message=b"m")
    stalled.wait()

    assert client.status()["backend"] == "tpm"
    assert_signs(client, client.create("fast", securityLevel="software"))
    client.delete("fast")
    assert client.aliases() == ["key"]
    stalled.release()
    assert "signature" in waiting.receive()


def test_status_answers_when_its_own_probe_stalls(tpm_daemon):
    probe = tpm_daemon.relay.hold()
    assert tpm_daemon.client.status()["backend"] == "tpm"
    probe.wait()
    probe.release()
    wait_for_recovery(tpm_daemon.client)


def test_a_chip_without_ciphers_or_free_nv_does_everything(new_daemon):
    daemon = new_daemon("tpm")
    relay = daemon.relay
    for code in [Command.ENCRYPT_DECRYPT, Command.ENCRYPT_DECRYPT_2]:
        relay.fail(code, Response.COMMAND_CODE)
    for code in [Command.NV_DEFINE_SPACE, Command.EVICT_CONTROL]:
        relay.fail(code, Response.NV_SPACE)
    relay.intercept(None, lambda data: failure(Response.KEY_SIZE) if AES_256_CFB in data else relay.forward(data))

    client = daemon.start().client
    assert_signs(client, client.create("sign"))
    assert client.create("seal", "aes256")["securityLevel"] == "tpm"
    sealed = client.seal("seal", b"secret")
    assert daemon.restart().client.unseal("seal", sealed) == b"secret"
    started = [exchange.command for exchange in relay.exchanges if exchange.code == Command.START_AUTH_SESSION]
    assert {command[-8:-2] for command in started} == {AES_128_CFB}


def test_status_reports_a_failing_tpm_while_the_worker_is_busy(tpm_daemon):
    client, other = tpm_daemon.client, tpm_daemon.connect()
    key = client.create("key")
    tpm_daemon.relay.fail(Command.SIGN, Response.FAILURE)
    with refused("BackendUnavailable"):
        client.sign("key", b"m")
    tpm_daemon.relay.restore()
    held = tpm_daemon.relay.hold(Command.SIGN)
    other.send("Sign", alias="key", message=b"m")
    held.wait()
    assert "The TPM failed" in client.status()["problem"]
    held.release()
    verify(key, b"m", decode(other.receive()["signature"]))
    assert "problem" not in client.status()
