"""The hardened unit on Debian's own kernel, with a TPM behind /dev/tpmrm0 and a real suspend. One boot serves all."""

import json
import shutil
from pathlib import Path

import pytest

from beds.modelled import play_on_model
from beds.trees import release
from beds.virtual_machine import chip_traffic, play

VERIFIED = "Verified OK\n"
TPM_STEPS = Path(__file__).with_name("tpm-steps")


@pytest.fixture(scope="module")
def steps(kernel_root):
    shutil.copy(TPM_STEPS, kernel_root / "root")
    return play(Path(__file__).with_name("tpm-and-suspend"), kernel_root)


@pytest.fixture(scope="module")
def modelled(kernel_root):
    return play_on_model(TPM_STEPS, kernel_root)


def by_step(traffic):
    """The codes of the commands and responses between the marks of tpm-steps."""
    found, name = {}, ""
    for command, response in traffic:
        if command[12:17] == b"step:":
            if name := command[17:].decode():
                found[name] = []
        elif name:
            found[name].append(f"{command[8:10].hex()}->{response[8:10].hex()}")
    return found


def test_the_unit_picks_the_tpm_by_itself_and_signs_in_it(steps):
    status = json.loads(steps["status"])
    assert (status["backend"], status.get("problem")) == ("tpm", None), steps["journal"]
    assert steps["devices"] == "/dev/tpmrm0\n"
    assert json.loads(steps["create"])["securityLevel"] == "tpm"
    assert steps["sign"] == VERIFIED


def test_the_model_of_the_resource_manager_answers_as_the_kernel_does(steps, modelled):
    printed, _ = modelled
    assert printed == steps["tpm-steps"]
    assert "1ff: b0143" in printed
    assert "17b: I/O error" in printed


def test_the_model_sends_the_chip_what_the_kernel_sends(steps, modelled, kernel_root):
    _, traffic = modelled
    model, kernel = by_step(traffic), by_step(chip_traffic(kernel_root))
    assert kernel.get("unlock"), steps["tpm-steps"]
    assert model.keys() == kernel.keys()
    for name in kernel:
        assert model[name] == kernel[name], name


def test_an_idle_daemon_holds_no_session(steps):
    assert steps["idle-sessions"].split() == ["0", "0"]


def test_doctor_finds_that_the_chip_does_all_that_is_asked_of_it(steps):
    assert steps["doctor-chip-status"] == "0\n", steps["doctor-chip"]
    assert json.loads(steps["doctor-chip"])["healthy"]


def test_the_sandbox_lets_the_daemon_lock_its_memory(steps):
    """The container cannot show this, because systemd-nspawn itself forbids mlock."""
    assert "Listening" in steps["first-log"]
    assert "Cannot lock memory" not in steps["first-log"]
    assert int(steps["locked-kilobytes"]) > 0


def test_doctor_calls_app_isolation_best_effort_only_without_pidfds(steps):
    """Debian 12's kernel lacks SO_PEERPIDFD, and Debian 13's has it."""
    report = json.loads(steps["doctor"])
    [apps] = [check for check in report["checks"] if check["name"] == "apps"]
    expected = ("note", True) if release() == "bookworm" else ("ok", False)
    assert (apps["result"], "best effort" in apps["detail"]) == expected
    assert report["healthy"]


def test_the_tpm_counts_wrong_passcodes_across_a_rolled_back_disk(steps):
    assert "attempts left: 10, counted by the TPM" in steps["counted-by"], steps["set-passcode"]
    assert json.loads(steps["first-guess"])["parameters"] == {"attemptsLeft": 9}
    assert json.loads(steps["guess-after-rollback"])["parameters"] == {"attemptsLeft": 8}
    assert json.loads(steps["unlock"]) == {}


def test_a_suspend_locks_and_the_keys_work_again_once_unlocked(steps):
    assert steps["sign-before-suspend"] == VERIFIED
    assert "keystored" in steps["inhibitors"], steps["journal"]
    assert steps["suspends"] == "1\n", steps["journal"]
    before, after = steps["daemons"].split()
    assert before == after, "a restart would have locked the user too"

    assert json.loads(steps["sign-after-suspend"])["error"] == "io.keystored.Keys.DeviceLocked"
    assert steps["sign-ungated-after-suspend"] == VERIFIED
    assert json.loads(steps["unlock-after-suspend"]) == {}
    assert steps["sign-after-unlock"] == VERIFIED
