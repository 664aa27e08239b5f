"""What a user of `devicebind` does: enrol at each level, log in, add and remove devices, keep several accounts."""

import contextlib
import os
import pwd
import subprocess

import pytest

from support.bus import Bus, Logind, Polkit, Reader
from support.devicebind import FAILED, NEW_PIN, NOT_FOUND, PIN, REFUSED, USAGE, WRONG_PIN
from support.endorsed import CERTIFICATE_INDEX, read_index
from support.gates import PASSCODE, WRONG
from support.programs import DEADLINE, end_process
from support.relying_party import EMAIL, PASSWORD
from support.terminal import Terminal
from support.users import needs_root

BOB = "bob@example.org"
BY_PASSCODE = ["enroll", "--verification", "platform", "--authenticate", "passcode"]


def test_a_pin_key_logs_in_steps_up_and_logs_out(device, site):
    assert device.level == "aal1"
    key_id = device.enroll("--name", "Work laptop")
    listed = site.keys[key_id]
    assert (listed["device_name"], listed["user_verification"]) == ("Work laptop", "pin")

    by_password = device.token
    device.call("step-up", pin=PIN)
    assert (site.level_of(by_password), device.level) == (None, "aal2")
    device.call("step-up", pin=PIN)

    raised = device.token
    device.assert_logs_in()
    assert site.level_of(raised) is None
    assert device.call("whoami")["identity"]["id"] == site.identity
    assert device.run("whoami").stdout.startswith(f"Signed in as {EMAIL} at aal2")

    token = device.run("token").stdout.strip()
    assert site.level_of(token) == "aal2"
    device.call("logout")
    assert site.level_of(token) is None
    for command in ["whoami", "token", "devices", "invite", "step-up"]:
        device.fails(REFUSED, "NotSignedIn", command)
    device.assert_logs_in()
    device.fails(FAILED, "AlreadyEnrolled", "enroll", pin=NEW_PIN)
    assert (list(site.keys), device.roles) == ([key_id], ["pin", "session", "sign"])


def test_a_key_that_verifies_nothing_only_steps_up(device, site):
    key_id = device.call("enroll", "--verification", "none")["client_key_id"]
    assert site.keys[key_id]["user_verification"] == "none"
    device.fails(REFUSED, "StepUpOnly", "login")
    device.fails(FAILED, "NoPin", "rotate", new_pin=NEW_PIN)
    device.call("step-up")
    assert (device.level, device.roles) == ("aal2", ["session", "sign"])


def test_a_platform_key_asks_at_each_use_and_by_default_only_steps_up(device, site):
    device.daemon.client.set_passcode(PASSCODE)
    key_id = device.call(*BY_PASSCODE, passcode=PASSCODE)["client_key_id"]
    assert site.keys[key_id]["user_verification"] == "platform"
    device.fails(REFUSED, "KeyRefused", "login", passcode=PASSCODE)
    device.fails(REFUSED, "WrongPasscode", "step-up", passcode=WRONG)
    assert device.level == "aal1"
    device.call("step-up", passcode=PASSCODE)
    assert device.level == "aal2"
    device.fails(REFUSED, "AuthenticationRequired", "step-up")


@needs_root
def test_a_finger_logs_in_where_the_server_opts_in(new_site, new_endorsed, new_device):
    class OwnReader(Reader):
        USER = pwd.getpwuid(os.geteuid())

    daemon = new_endorsed()
    with contextlib.closing(Bus(daemon.folder / "bus")) as bus:
        daemon.bus_address = bus.start().address
        Logind(bus).log_in(OwnReader.USER.pw_uid, OwnReader.USER.pw_name)
        Polkit(bus).allow(*Reader.ACTIONS)
        reader = OwnReader(bus)
        reader.enrol("index")
        reader.serve_digests(daemon.prints_socket)
        device = new_device(new_site(linux_platform_first_factor=True), daemon.start()).sign_in()
        for command in [["enroll", "--verification", "platform"], ["login"]]:
            with Terminal(device, *command, name="devicebind") as terminal:
                terminal.expect(device.site.url.encode())
                reader.touch("index")
                assert terminal.finish() == 0, terminal.screen
            reader.wait_until_free()
        assert device.level == "aal2"
        assert daemon.client.get(device.state["key"]["alias"])["policy"]["authentication"]["methods"] == ["fingerprint"]


def test_with_first_factor_off_no_pin_is_asked_for_a_login(new_site, new_device):
    device = new_device(new_site(first_factor=False)).sign_in()
    device.enroll()
    with Terminal(device, "login", name="devicebind") as terminal:
        assert terminal.finish() == REFUSED
        assert b"only as a second factor" in terminal.screen
        assert b"PIN" not in terminal.screen
    device.call("change-pin", pin=PIN, new_pin=NEW_PIN)
    device.sign_in().call("step-up", pin=NEW_PIN)
    assert device.level == "aal2"


def test_secrets_are_typed_without_echo(new_device, site):
    device = new_device(site)
    for command, answers in [
        (["--server", site.url, "signin", EMAIL], [(f"Password at {site.url}: ", PASSWORD)]),
        (["enroll"], [("New PIN: ", PIN), ("again: ", PIN)]),
        (["login"], [("PIN: ", PIN)]),
    ]:
        with Terminal(device, *command, name="devicebind") as terminal:
            for question, answer in answers:
                terminal.answer(question.encode(), f"{answer}\n".encode())
            assert terminal.finish() == 0, terminal.screen
            assert answer.encode() not in terminal.screen
    assert device.level == "aal2"
    assert "--pin-file" in device.fails(USAGE, "Usage", "login").words


def test_a_second_device_needs_an_invitation_and_can_remove_the_first(bound, site, new_device):
    second = new_device(site).sign_in()
    second.fails(REFUSED, "SecondFactorRequired", "enroll", pin=NEW_PIN)
    second.fails(REFUSED, "SecondFactorRequired", "remove", bound.key_id)
    second.fails(REFUSED, "SecondFactorRequired", "invite")
    assert (list(site.keys), second.roles) == ([bound.key_id], ["session"])

    bound.assert_logs_in()
    code = bound.run("invite").stdout.strip()
    second.sign_in(invitation=code).enroll("--name", "Spare", pin=NEW_PIN)
    second.fails(REFUSED, "WrongInvitation", "signin", EMAIL, password=PASSWORD, invitation=code)
    second.assert_logs_in(NEW_PIN)
    here = {each["client_key_id"]: each["this_device"] for each in second.call("devices")["devices"]}
    assert here == {bound.key_id: False, second.key_id: True}
    assert "Spare" in bound.run("devices").stdout

    second.fails(NOT_FOUND, "UnknownDevice", "remove", "0" * 64)
    second.call("remove", f" {bound.key_id.upper()} ")
    assert list(site.keys) == [second.key_id]
    bound.fails(REFUSED, "NotSignedIn", "whoami")
    assert bound.attempt("login", pin=PIN).status == REFUSED

    bound.sign_in(invitation=second.call("invite")["code"]).enroll()
    bound.assert_logs_in()
    assert (set(site.keys), bound.roles) == ({bound.key_id, second.key_id}, ["pin", "session", "sign"])


def test_removing_its_own_key_or_forgetting_leaves_a_device_no_key(bound, site):
    bound.assert_logs_in()
    with Terminal(bound, "remove", bound.key_id, name="devicebind") as terminal:
        terminal.answer(b"Type 'remove'", b"no\n")
        assert (terminal.finish(), list(site.keys)) == (1, [bound.key_id])
    bound.call("remove", bound.key_id)
    assert (site.keys, bound.roles) == ({}, [])
    bound.fails(NOT_FOUND, "NotEnrolled", "login", pin=PIN)

    key_id = bound.sign_in().enroll()
    bound.fails(USAGE, "Usage", "forget")
    assert bound.roles == ["pin", "session", "sign"]
    bound.call("forget", "--yes")
    assert (list(site.keys), bound.roles, bound.stored_files()) == ([key_id], [], {})


def test_a_command_does_what_it_reports_and_takes_no_option_in_vain(device, site):
    elsewhere, pin = site.server.url, ["--pinned-key", "sha256//" + "A" * 43 + "="]
    token = device.token
    for words in ["--server", elsewhere, "logout"], ["--server", elsewhere, "forget", "--yes"], [*pin, "token"]:
        assert site.url in device.fails(USAGE, "InvalidArgument", *words).words
    device.fails(USAGE, "Usage", "enroll", pin=PIN, passcode=PASSCODE)
    device.enroll()
    assert site.level_of(token) == "aal1"
    assert [device.call("logout") for _ in range(2)] == [{"ended": True}, {"ended": False}]
    assert "no session" in device.run("logout").stdout
    device.account = "misspelt"
    device.fails(USAGE, "NoServer", "--server", site.url, "forget", "--yes")


def test_accounts_share_a_device_and_enrol_at_once(new_device, site):
    device = new_device(site)
    accounts = {"alice": (EMAIL, site.identity, PIN), "bob": (BOB, site.server.add_identity(BOB), NEW_PIN)}
    commands = []
    for device.account, (email, _, pin) in accounts.items():
        commands.append(device.sign_in(email=email).command_line("enroll", pin=pin))
    with contextlib.ExitStack() as stack:
        running = [subprocess.Popen(words, env=device.environment, stdin=subprocess.DEVNULL) for words in commands]
        for process in running:
            stack.callback(end_process, process)
        assert [process.wait(DEADLINE) for process in running] == [0, 0]

    for device.account, (_, identity, pin) in accounts.items():
        assert device.call("login", pin=pin)["identity"]["id"] == identity
        assert list(site.server.keys(identity)) == [device.key_id]
    device.fails(REFUSED, "WrongPin", "login", pin=WRONG_PIN)
    device.call("forget", "--yes")
    device.account = "Alice"
    device.assert_logs_in()
    assert device.roles == ["pin", "session", "sign"]


def test_an_account_with_a_key_keeps_its_identity_and_server(bound, site, new_site):
    site.server.add_identity(BOB)
    other, before = new_site(), bound.stored_files()
    bound.fails(REFUSED, "WrongPassword", "signin", EMAIL, password="not the password")
    bound.fails(REFUSED, "OtherIdentity", "signin", BOB, password=PASSWORD)
    bound.fails(FAILED, "OtherServer", "--server", other.url, "login", pin=PIN)
    assert (other.proxy.requests, bound.stored_files(), bound.level) == ([], before, "aal1")


@pytest.mark.parametrize("account", ["../outside", ".hidden", "a b", ""])
def test_an_accounts_name_is_no_path(new_device, site, file_daemon, account):
    device = new_device(site, file_daemon)
    device.account = account
    assert device.attempt("--server", site.url, "signin", EMAIL, password=PASSWORD).status == USAGE
    assert not (device.folder / ".local").exists()


def test_a_chip_without_a_certificate_enrols_with_one_from_a_file(new_endorsed, new_device, site):
    daemon = new_endorsed()
    certificate = daemon.folder / "ek.der"
    certificate.write_bytes(read_index(daemon.tpm, CERTIFICATE_INDEX["rsa"]))
    for kind in ["rsa", "p384"]:
        daemon.tpm.tool("nvundefine", "-C", "p", CERTIFICATE_INDEX[kind])
    device = new_device(site, daemon.start()).sign_in()
    assert "--ek-certificate" in device.fails(FAILED, "NoEndorsementCertificate", "enroll", pin=PIN).words
    assert device.roles == ["session"]
    device.enroll("--ek-certificate", certificate)
    device.assert_logs_in()


def test_the_example_gets_from_nothing_to_a_pin_login(new_device, site):
    device = new_device(site)

    def run_example(*answers):
        with Terminal(device, site.url, EMAIL, name="pin-login") as terminal:
            for question, answer in answers:
                terminal.answer(question.encode(), f"{answer}\n".encode())
            return terminal.finish(), terminal.screen.decode().splitlines()[-1]

    assert run_example(("Password: ", PASSWORD), ("New PIN: ", PIN), ("PIN: ", PIN)) == (0, "Signed in at aal2.")
    status, line = run_example(("PIN: ", WRONG_PIN))
    assert (status, line[:9]) == (1, "wrong PIN")
    assert run_example(("PIN: ", PIN)) == (0, "Signed in at aal2.")
    device.account = "pin-login"
    assert (device.level, list(site.keys)) == ("aal2", [device.key_id])
