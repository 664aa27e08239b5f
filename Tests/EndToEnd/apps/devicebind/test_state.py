"""An account's state folder and keys: what they give away, and what is said when they are locked, lost or damaged."""

import fcntl
import json
import shutil
import stat

import pytest

from support.client import decode, encode
from support.devicebind import FAILED, NEW_PIN, NOT_FOUND, PIN, REFUSED, UNREACHABLE
from support.gates import PASSCODE
from support.memory import found_in
from support.relying_party import PASSWORD


def test_the_folder_is_private_and_holds_no_secret(bound):
    key, secret = bound.open_secret()
    known = {"token": bound.token.encode(), "key": key, "secret": secret, "inner layer": bound.inner_layer()}
    known |= {f"{name} in hex": value.hex().encode() for name, value in known.items()}
    assert list(bound.stored_files()) == ["default.json"]
    text = bound.state_file.read_bytes()
    sealed = [decode(bound.state["session"]), decode(bound.state["key"]["pin"]["sealed"])]
    assert found_in([text, *sealed], known | {"id": bound.key_id.encode()}) == {"id"}
    assert PASSWORD.encode() not in text
    assert [stat.S_IMODE(path.stat().st_mode) for path in [bound.state_folder, bound.state_file]] == [0o700, 0o600]


def test_the_whole_disk_is_useless_on_another_tpm(bound, site, new_endorsed, new_device):
    assert bound.daemon.stop() == 0
    copy = new_device(site, new_endorsed(serial=2).start())
    shutil.copytree(bound.state_folder, copy.state_folder)

    def errors():
        with site.proxy.recording() as requests:
            failures = [
                copy.attempt("login", pin=PIN),
                copy.attempt("token"),
                copy.attempt("rotate", new_pin=NEW_PIN),
                copy.attempt("change-pin", "--offline", pin=PIN, new_pin=NEW_PIN),
            ]
        assert requests == []
        return [failure and failure.name for failure in failures]

    assert errors() == ["KeyLost", "NotSignedIn", "KeyLost", "KeyLost"]
    copy.sign_in().fails(REFUSED, "SecondFactorRequired", "enroll", pin=PIN)

    assert copy.daemon.stop() == 0
    copy.daemon.restore(bound.daemon.stored_files()).start()
    shutil.copy(bound.state_file, copy.state_file)
    assert errors() == ["BackendUnavailable"] * 4

    bound.daemon.start()
    bound.assert_logs_in()


def test_a_locked_device_says_unlock_and_spends_no_try(bound, site):
    bound.daemon.client.set_passcode(PASSCODE)
    bound.daemon.client.lock()
    before = bound.stored_files()
    with site.proxy.recording() as requests:
        for command in ["login", "step-up", "token"]:
            bound.fails(REFUSED, "DeviceLocked", command)
        assert "unlock" in bound.run("login", pin=PIN, check=False).stderr
    assert (requests, bound.stored_files()) == ([], before)
    bound.daemon.client.unlock(PASSCODE)
    bound.assert_logs_in()


def test_a_stopped_keystore_is_no_lost_key(bound):
    before = bound.stored_files()
    assert bound.daemon.stop() == 0
    assert bound.attempt("login", pin=PIN).status == UNREACHABLE
    assert bound.stored_files() == before
    bound.daemon.start()
    bound.assert_logs_in()


def assert_says_enrol_again(device):
    with device.site.proxy.recording() as requests:
        words = device.fails(NOT_FOUND, "KeyLost", "login", pin=PIN).words
    assert "enrol again" in words and "PIN" not in words
    assert requests == []


def test_a_damaged_blob_says_enrol_again_and_never_wrong_pin(bound):
    whole = bound.state
    blob = whole["key"]["pin"]

    def flipped(name):
        data = decode(blob[name])
        return blob | {name: encode(data[:-1] + bytes([data[-1] ^ 1]))}

    for damaged in [None, blob | {"sealed": None}, blob | {"passes": 1}, *map(flipped, ["sealed", "salt", "iv"])]:
        bound.state_file.write_text(json.dumps(whole | {"key": whole["key"] | {"pin": damaged}}))
        assert_says_enrol_again(bound)
    assert bound.enroll(pin=NEW_PIN) == whole["key"]["id"]
    bound.assert_logs_in(NEW_PIN)


@pytest.mark.parametrize("role", ["pin", "sign"])
def test_a_missing_key_says_enrol_again_and_that_works(bound, site, role):
    key = bound.state["key"]
    bound.daemon.client.delete(key["pin"]["alias"] if role == "pin" else key["alias"])
    assert_says_enrol_again(bound)
    if role == "sign":
        bound.sign_in(invitation=site.server.invite(site.identity))
    bound.enroll(pin=NEW_PIN)
    bound.assert_logs_in(NEW_PIN)
    assert bound.roles == ["pin", "session", "sign"]


def test_an_unreadable_file_is_named_and_nothing_is_deleted(bound):
    whole, text = bound.state, bound.state_file.read_bytes()
    bound.daemon.client.create("another/program")
    aliases = bound.daemon.client.aliases()
    edits = [{"version": 0}, {"aliases": [*whole["aliases"], "another/program"]}]
    for damaged in [b"", text[:-20], b"\xff" * 100, *(json.dumps(whole | edit).encode() for edit in edits)]:
        bound.state_file.write_bytes(damaged)
        assert str(bound.state_file) in bound.fails(FAILED, "DamagedState", "login", pin=PIN).words
        assert (bound.state_file.read_bytes(), bound.daemon.client.aliases()) == (damaged, aliases)
    bound.state_file.write_bytes(b"\xef\xbb\xbf" + json.dumps(whole, indent=2).replace("\n", "\r\n").encode())
    bound.assert_logs_in()


def test_a_newer_releases_file_is_not_called_damaged_and_is_left_alone(bound):
    newer = json.dumps(bound.state | {"version": 2, "aliases": {"of": "another shape"}})
    aliases = bound.daemon.client.aliases()
    bound.state_file.write_text(newer)
    for command in [["whoami"], ["forget", "--yes"]]:
        words = bound.fails(FAILED, "NewerFormat", *command).words
        assert f"{bound.state_file} has format 2" in words
        assert "aside" not in words
        assert (bound.state_file.read_text(), bound.daemon.client.aliases()) == (newer, aliases)


def test_editing_the_servers_address_sends_the_token_nowhere(device, new_site):
    other = new_site()
    device.state_file.write_text(json.dumps(device.state | {"server": {"url": other.url}}))
    device.fails(REFUSED, "NotSignedIn", "whoami")
    assert other.proxy.requests == []


def test_an_account_in_use_is_left_alone(new_device, site, file_daemon):
    device = new_device(site, file_daemon).sign_in()
    with open(device.state_file.with_suffix(".lock")) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        device.fails(FAILED, "Busy", "logout")
    assert device.level == "aal1"
