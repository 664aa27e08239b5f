"""The hardened unit on Debian's own kernel, with a TPM behind /dev/tpmrm0 and a real suspend. One boot serves all."""

import json
from pathlib import Path

import pytest

from beds.virtual_machine import play

VERIFIED = "Verified OK\n"


@pytest.fixture(scope="module")
def steps(kernel_root):
    return play(Path(__file__).with_name("tpm-and-suspend"), kernel_root)


def test_the_unit_picks_the_tpm_by_itself_and_signs_in_it(steps):
    status = json.loads(steps["status"])
    assert (status["backend"], status.get("problem")) == ("tpm", None), steps["journal"]
    assert steps["devices"] == "/dev/tpmrm0\n"
    assert json.loads(steps["create"])["securityLevel"] == "tpm"
    assert steps["sign"] == VERIFIED


def test_the_sandbox_lets_the_daemon_lock_its_memory(steps):
    """The container cannot show this, because systemd-nspawn itself forbids mlock."""
    assert "Listening" in steps["first-log"]
    assert "Cannot lock memory" not in steps["first-log"]
    assert int(steps["locked-kilobytes"]) > 0


def test_doctor_calls_app_isolation_best_effort_without_pidfds(steps):
    report = json.loads(steps["doctor"])
    [apps] = [check for check in report["checks"] if check["name"] == "apps"]
    assert apps["result"] == "note"
    assert "best effort" in apps["detail"]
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
