"""A leased vault's states, what moves it between them, and its offline window."""

import datetime

from support import devicebind
from support.devicebind import FAILED, NOT_FOUND, REFUSED, UNREACHABLE, USAGE
from support.proxy import Reply
from support.terminal import Terminal
from support.vault import (
    CHECK_IN,
    FIELD,
    NEW_PASSWORD,
    PASSWORD,
    PIN,
    RECORD,
    WRONG_PIN,
    add_account,
    make_stale,
    set_offline,
    shorten_lease,
)

HOUR = 3600


def test_only_a_connected_sign_in_at_aal2_enrols(new_vault, device, site):
    vault = new_vault(device.daemon)
    init = vault.leasing(device)
    vault.fails(NOT_FOUND, "NotEnrolled", *init, password=PASSWORD)
    device.call("enroll", "--verification", "none")
    vault.fails(REFUSED, "SecondFactorRequired", *init, password=PASSWORD)
    device.call("step-up")
    with site.proxy.intercepting(lambda _: b"", CHECK_IN):
        assert vault.attempt(*init, password=PASSWORD).status == UNREACHABLE
    site.server.stop()
    with site.proxy.intercepting(lambda _: b""):
        assert vault.attempt(*init, password=PASSWORD).status == UNREACHABLE
        vault.refuses("NotEnrolled", status=NOT_FOUND, password=PASSWORD)
        vault.fails(NOT_FOUND, "NotEnrolled", "check-in")
    assert (vault.state, vault.aliases, vault.stored_files()) == ("unenrolled", set(), {})

    site.server.start()
    vault.call(*init, password=PASSWORD)
    status = vault.status()
    assert (status["state"], status["account"], status["passwordKind"]) == ("locked", "default", "password")
    assert 71 * HOUR < status["leaseSecondsLeft"] <= 72 * HOUR
    assert status["factors"] == [
        {"factor": "password", "securityLevel": "tpm", "enforcedBy": "tpm", "attemptsLeft": 10}
    ]
    vault.fails(FAILED, "AlreadyEnrolled", *init, password=PASSWORD)


def test_a_sign_in_without_a_password_sets_an_app_passcode_of_ten_characters(new_vault, bound):
    bound.call("login", pin=devicebind.PIN)
    vault = new_vault(bound.daemon)
    vault.fails(USAGE, "UnacceptableSecret", *vault.leasing(bound), password="é" * 9)
    vault.call(*vault.leasing(bound), password="é" * 10)
    assert vault.status()["passwordKind"] == "appPasscode"
    vault.fails(USAGE, "UnacceptableSecret", "change-password", password="é" * 10, new_password="é" * 9)


def test_a_factor_unlocks_and_three_things_lock(leased_vault, site):
    vault = leased_vault
    vault.refuses("WrongSecret", pin=WRONG_PIN)
    assert vault.call("check-in")["state"] == "locked"

    with vault.shell() as shell:
        vault.call("check-in")
        vault.call("factor", "remove", "pin")
        shell.assert_reads()
        shell.process.stdin.write(b"lock\n")
        shell.assert_ends("", status=0)
    assert vault.add_pin().state == "locked"

    with vault.shell() as shell:
        vault.daemon.client.lock()
        shell.assert_ends("has locked")
    vault.refuses("DeviceLocked")
    assert (vault.state, vault.factors["pin"]) == ("locked", 3)
    vault.daemon.client.unlock()

    set_offline(site, idle_timeout="1s")
    vault.call("check-in")
    with vault.shell("--idle-timeout", "1h") as shell:
        shell.assert_ends("has locked")
    assert vault.state == "locked"


def test_an_unlock_renews_nothing_and_only_the_app_says_what_is_synchronised(leased_vault, device, site):
    vault = leased_vault
    vault.edit_header(checked=0)
    before = vault.status()
    with site.proxy.recording() as requests:
        vault.assert_opens()
    assert all(request.route == CHECK_IN and not request.json.get("signature") for request in requests)
    after = vault.status()
    assert after["leaseSecondsLeft"] <= before["leaseSecondsLeft"]
    assert (after["lastChecked"], after.get("lastSynchronised")) == (before["lastChecked"], None)

    device.call("logout")
    after = vault.call("check-in")
    assert after["lastChecked"] > before["lastChecked"]
    assert after.get("lastSynchronised") is None
    device.fails(REFUSED, "NotSignedIn", "whoami")
    vault.run("shell", input="synchronised\n", pin=PIN)
    assert vault.status()["lastSynchronised"] >= after["lastChecked"]


def test_the_end_of_the_lease_closes_an_open_vault_until_a_check_in(leased_vault, site):
    vault = leased_vault
    with vault.shell() as shell:
        shell.assert_reads()
        shorten_lease(vault, site)
        shell.assert_ends("window has ended")
    assert (vault.state, vault.status()["leaseSecondsLeft"]) == ("stale", 0)
    vault.refuses("Stale")
    with site.proxy.intercepting(lambda _: b""):
        assert vault.attempt("check-in").status == UNREACHABLE
        assert vault.state == "stale"
    assert vault.call("check-in")["state"] == "locked"
    vault.assert_opens()


def test_a_stale_vault_asks_for_nothing_and_runs_no_kdf(leased_vault, site):
    vault, get = leased_vault, ["get", RECORD, FIELD]

    def on_a_terminal():
        return Terminal(vault, "--dir", vault.path, *get, name="devicevault")

    assert vault.stretches(*get, password=PASSWORD)
    with on_a_terminal() as terminal:
        terminal.answer(b"assword", f"{PASSWORD}\r".encode())
        assert terminal.finish() == 0

    make_stale(vault, site)
    with on_a_terminal() as terminal:
        assert terminal.finish() == REFUSED
        assert b"Reconnect" in terminal.screen
        assert b"assword" not in terminal.screen
    for command, more in [
        (get, {}),
        (["rekey"], {}),
        (["change-password"], {"new_password": NEW_PASSWORD}),
        (["factor", "add", "pin"], {"new_pin": PIN}),
    ]:
        vault.fails(REFUSED, "Stale", *command, password=PASSWORD, **more)
        assert not vault.stretches(*command, password=PASSWORD, **more), command
    vault.refuses("Stale", pin=WRONG_PIN)
    assert vault.factors == {"password": 10, "pin": 3}

    vault.call("logout", "--yes")
    assert (vault.state, vault.aliases) == ("unenrolled", set())


def test_no_time_zone_restart_or_edit_of_the_folder_moves_the_window(leased_vault, site):
    vault = leased_vault
    zones = ["AAA-14", "BBB+12"]
    set_offline(site, window="1h")
    checked = vault.call("check-in")["lastChecked"]
    age = datetime.datetime.now(datetime.UTC) - datetime.datetime.fromisoformat(checked)
    assert abs(age.total_seconds()) < HOUR / 2
    for zone in zones:
        vault.environment["TZ"] = vault.daemon.variables["TZ"] = zone
        vault.daemon.stop()
        vault.daemon.tpm.reboot()
        vault.daemon.start()
        status = vault.status()
        assert HOUR / 2 < status["leaseSecondsLeft"] <= HOUR
        assert status["lastChecked"] == checked
        vault.assert_opens()

    fresh = vault.stored_files()
    make_stale(vault, site)
    for zone in zones:
        vault.environment["TZ"] = vault.daemon.variables["TZ"] = zone
        vault.daemon.restart()
        vault.restore(fresh).refuses("Stale")
    # Taken for a local vault, it skips its own check, and the daemon refuses.
    vault.edit_header(source=None)
    vault.refuses("Stale")


def test_a_replayed_lease_or_another_accounts_renews_nothing(leased_vault, new_vault, device, site):
    vault, other = leased_vault, new_vault(device.daemon).init_leased(add_account(device))
    leases = [each.header["source"]["lease"] for each in (vault, other)]
    make_stale(vault, site)
    assert other.call("check-in")["state"] == "locked"
    for lease in leases:
        with site.proxy.intercepting(lambda _, lease=lease: Reply.of(200, {"lease": lease}), CHECK_IN):
            vault.fails(FAILED, "UntrustedAnswer", "check-in")
        vault.refuses("Stale")
    vault.edit_header(source=other.header["source"])
    assert vault.state == "stale"
    vault.refuses("Stale")


def test_no_lease_reaches_past_the_greatest_age_of_a_sign_in(leased_vault, device, site):
    set_offline(site, max_sign_in_age="10h")
    site.server.sql("UPDATE keys SET last_login = last_login - ?", 9 * HOUR)
    assert 0 < leased_vault.call("check-in")["leaseSecondsLeft"] <= HOUR
    site.server.sql("UPDATE keys SET last_login = last_login - ?", HOUR)
    assert "step-up" in leased_vault.fails(REFUSED, "SignInTooOld", "check-in").words
    device.sign_in().call("step-up")
    assert leased_vault.call("check-in")["leaseSecondsLeft"] > 9 * HOUR


def test_a_check_in_applies_the_policy(leased_vault, site):
    vault = leased_vault
    set_offline(site, version=2, pin_attempts=5)
    assert vault.call("check-in")["policyVersion"] == 2
    assert vault.factors["pin"] == 3
    assert vault.add_pin().factors["pin"] == 5

    with_pin = vault.stored_files()
    set_offline(site, version=3, factors=["password"])
    vault.call("check-in")
    assert (vault.state, vault.factors) == ("locked", {"password": 10})
    vault.fails(REFUSED, "FactorNotAllowed", "factor", "add", "pin", password=PASSWORD, new_pin=PIN)
    vault.restore(with_pin).refuses("NoSuchFactor")
