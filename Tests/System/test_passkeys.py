"""The passkey authenticator as a real hidraw device on Debian's kernel, with a TPM. One boot serves each scenario."""

import json
import shutil
from pathlib import Path

import pytest
from webauthn import verify_authentication_response, verify_registration_response

from beds import trees
from beds.virtual_machine import play

SCENARIOS = Path(__file__).with_name("passkeys")
DONE = "status 0\n"


def results(scenario, tree, **machine):
    with trees.installed_copy(tree) as root:
        shutil.copytree(SCENARIOS, root / "opt/passkeys")
        return play(SCENARIOS / scenario, root, **machine)


@pytest.fixture(scope="module")
def steps():
    return results("tools", trees.extended_tree("kernel", trees.KERNEL))


@pytest.fixture(scope="module")
def visits():
    return results("browsers", trees.extended_tree("browsers", trees.BROWSERS), gigabytes=4, seconds=1800)


def report(step):
    return json.loads(next(line for line in step.splitlines() if line.startswith("{")))


def verdict(step):
    return next(check for check in report(step)["checks"] if check["name"] == "passkeys")


def test_setup_starts_the_unit_once(steps):
    assert "enable keystored-passkeys.service" in steps["setup-alice"], steps["journal"]
    assert "dies with this machine" in steps["setup-alice"]
    assert {"name": "passkeys", "outcome": "unchanged"} in report(steps["setup-again"])["steps"]


def test_the_node_is_its_users_alone_whatever_other_rules_say_and_is_no_keyboard(steps):
    assert steps["permissions"] == "alice root 600\n"
    properties = dict(line.split("=", 1) for line in steps["properties"].splitlines())
    assert "ID_SECURITY_TOKEN" not in properties
    assert steps["inputs-after"] == steps["inputs-before"]


def test_libfido2_registers_and_logs_in(steps):
    assert "options: rk, up, uv" in steps["token"]
    assert (steps["cred"], steps["assert"]) == (DONE, DONE)
    assert steps["assert-resident"] == "YWxpY2U=\n" + DONE
    assert steps["prompts-alice"].splitlines()[1] == "sign Make a passkey for example.com as alice"


def test_nothing_that_verifies_comes_without_approval(steps):
    assert steps["assert-silent"].startswith("answered\nfido2-assert: fido_assert_verify: FIDO_ERR_INVALID_SIG")
    assert "FIDO_ERR_NOT_ALLOWED" in steps["denied"]
    assert "Authentication failure" in steps["pam-denied"]


def test_openssh_makes_a_key_and_signs_with_it_and_pam_u2f_takes_it(steps):
    assert 'Good "file" signature with ECDSA-SK key' in steps["ssh"]
    assert steps["pam"] == "pamtester: successfully authenticated\n" + DONE


def test_the_kernel_drops_nothing_of_the_longest_message_that_clients_are_told_of(steps):
    assert steps["longest"] == "20\n" + DONE


def test_a_client_that_is_killed_ends_its_prompt(steps):
    assert steps["prompt-ended"] == "0\n"


def test_a_second_user_cannot_open_the_device_and_has_one_of_their_own(steps):
    assert steps["at-seat"] == "bob\n" + "alice root 600\n" * 2
    assert "Permission denied" in steps["bob-opens"]
    assert "Permission denied" in steps["bob-uhid"]
    assert [line.split(":")[0] for line in steps["bob-lists"].splitlines()[:-1]] == steps["node-of-bob"].split()
    assert "FIDO_ERR_NO_CREDENTIALS" in steps["bob-asserts"]


def test_a_uid_gets_no_second_device_and_none_without_an_account(steps):
    assert "is your security key already" in steps["second-device"]
    assert steps["no-account"] == "b'\\x03' b''\n"


def test_the_device_comes_back_after_the_helper_restarts(steps):
    assert steps["after-restart"] == DONE


def test_doctor_examines_the_node(steps):
    assert verdict(steps["doctor"])["result"] == "ok"
    assert "snap cannot see it" in verdict(steps["doctor"])["detail"]
    assert "no device of yours" in verdict(steps["doctor-stopped"])["detail"]
    assert "not yours alone" in verdict(steps["doctor-shared"])["detail"]


@pytest.mark.long
@pytest.mark.parametrize("browser", ["chromium", "firefox-esr"])
def test_a_browser_registers_and_logs_in(visits, browser):
    print(visits[f"{browser}-version"], visits[f"{browser}-log"], visits["prompts-alice"])
    responses = json.loads(visits[browser])

    def judge(verify, step, **facts):
        page = {"expected_rp_id": "localhost", "expected_origin": "http://localhost:8000"}
        challenge = step.ljust(16).encode()
        assert "error" not in responses[step]
        return verify(
            credential=responses[step], expected_challenge=challenge, require_user_verification=True, **page, **facts
        )

    key = judge(verify_registration_response, "register").credential_public_key
    for step in ["with a name", "without a name", "second factor"]:
        judge(verify_authentication_response, step, credential_public_key=key, credential_current_sign_count=0)
    assert responses["without a name"]["response"]["userHandle"] == "YWxpY2U"
