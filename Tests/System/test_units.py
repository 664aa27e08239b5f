"""The units under a real systemd: their sandboxes, the daemon's life, the journal and the prints helper."""

import json
import re

import pytest

from beds.host import wait_until

SERVICE = "keystored.service"
AUDIT_ID = "c6c5d8e017bc4bdfb2ffbe3d36aabbaa"


@pytest.fixture
def drop_in(machine):
    """Changes the service's settings for one test."""
    path = f"/run/systemd/system/{SERVICE}.d/test.conf"
    restart = f"systemctl daemon-reload; systemctl reset-failed; systemctl restart {SERVICE}"

    def apply(settings):
        machine.write(path, f"[Service]\n{settings}\n")
        machine.run(restart)

    yield apply
    machine.run(f"rm {path}; {restart}")


def wait_for_successor(machine, pid):
    def has_one():
        return machine.show(SERVICE, "MainPID") not in (pid, "0") and machine.show(SERVICE, "ActiveState") == "active"

    wait_until(has_one, "systemd has started another daemon")


@pytest.mark.parametrize(
    "unit", [SERVICE, "keystored-prints.service", "keystored-uhid.service", "keystored-credentials.service"]
)
def test_systemd_rates_the_sandbox_as_tight(machine, record_testsuite_property, unit):
    exposure, report = machine.exposure(unit)
    record_testsuite_property(f"exposure of {unit}", exposure)
    assert exposure <= 1.0, report


def test_systemd_finds_no_fault_in_any_unit(machine, alice):
    files = machine.run("dpkg --listfiles keystored").splitlines()
    alice.start_manager()
    for scope, runner in [("system", machine), ("user", alice)]:
        units = [path for path in files if re.search(rf"/systemd/{scope}/[^/]+$", path)]
        assert units
        assert runner.run(f"systemd-analyze --{scope} --man=no verify {' '.join(units)} 2>&1") == ""


def test_the_daemon_runs_without_privileges_or_network(machine):
    machine.run(f"systemctl start {SERVICE}")
    pid = machine.show(SERVICE, "MainPID")
    status = dict(line.split(":\t") for line in machine.run(f"grep -P ':\\t.' /proc/{pid}/status").splitlines())
    assert set(status["Uid"].split()) == {machine.run("id -u keystored")}
    assert (int(status["CapBnd"], 16), status["NoNewPrivs"]) == (0, "1")
    assert machine.run(f"readlink /proc/{pid}/ns/net") != machine.run("readlink /proc/1/ns/net")


def test_a_start_succeeds_only_once_the_daemon_says_that_it_is_ready(machine):
    assert machine.show(SERVICE, "Type") == "notify"
    machine.write("/etc/keystored/policies/50-test.conf", "[Keystore]\nMaxKey=1\n")
    try:
        assert machine.attempt(f"systemctl restart {SERVICE}").returncode != 0
    finally:
        machine.run("rm /etc/keystored/policies/50-test.conf")
    wait_until(lambda: machine.show(SERVICE, "SubState") == "running", "the mended policy has brought it back")


def test_the_watchdog_is_fed_and_replaces_a_daemon_that_hangs(machine, alice, drop_in):
    alice.create("key")
    assert machine.show(SERVICE, "WatchdogUSec") not in ("0", "infinity")
    drop_in("WatchdogSec=4s")
    pid, meals = machine.show(SERVICE, "MainPID"), set()
    wait_until(lambda: meals.add(machine.show(SERVICE, "WatchdogTimestampMonotonic")) or len(meals) > 3, "it is fed")
    assert machine.show(SERVICE, "MainPID") == pid

    machine.run(f"kill -STOP {pid}")
    wait_for_successor(machine, pid)
    alice.assert_signs("key")


def test_a_killed_daemon_comes_back_with_no_caller(machine, alice):
    alice.create("key")
    pid = machine.show(SERVICE, "MainPID")
    machine.run(f"systemctl reset-failed; kill -KILL {pid}")
    wait_for_successor(machine, pid)
    alice.assert_signs("key")


def test_a_reload_applies_a_good_policy_and_fails_on_a_faulty_one(machine, alice):
    policy = "/etc/keystored/policies/50-test.conf"
    alice.create("first")
    pid = machine.show(SERVICE, "MainPID")
    try:
        machine.write(policy, "[Keystore]\nMaxKeys=1\n")
        machine.run(f"systemctl reload {SERVICE}")
        wait_until(lambda: "Reloaded the policy" in machine.run(f"journalctl _PID={pid}"), "it has reloaded")
        assert alice.refusal("create second") == "LimitExceeded"

        machine.write(policy, "[Keystore]\nMaxKey=2\n")
        assert machine.attempt(f"systemctl reload {SERVICE}").returncode != 0
        assert alice.refusal("create second") == "LimitExceeded"
        assert machine.show(SERVICE, "MainPID") == pid
    finally:
        machine.run(f"rm {policy}; systemctl reset-failed; systemctl restart {SERVICE}")


def test_audit_events_are_structured_journal_entries(machine, alice):
    alice.create("old", "--not-after 2001-01-01T00:00:00Z")
    assert alice.refusal("sign old old.pem") == "KeyNotValidNow"

    query = f"journalctl --sync; journalctl --output=json MESSAGE_ID={AUDIT_ID} KEYSTORED_OWNER=uid:{alice.uid}"
    entries = [json.loads(line) for line in machine.run(query).splitlines()]
    fields = ["_SYSTEMD_UNIT", "KEYSTORED_OPERATION", "KEYSTORED_ALIAS", "KEYSTORED_OUTCOME"]
    assert [[entry[field] for field in fields] for entry in entries] == [
        [SERVICE, "create", "old", "ok"],
        [SERVICE, "sign", "old", "KeyNotValidNow"],
    ]


def test_the_prints_helper_sees_an_enrolment_from_inside_its_sandbox(machine, alice):
    """The files are laid out and protected as fprintd's are."""
    folder = f"/var/lib/fprint/{alice.name}/virtual_device/0"
    machine.run(f"umask 077; mkdir -p {folder}; echo right index >{folder}/7")
    alice.create("key", "--authenticate fingerprint")
    assert machine.show("keystored-prints.service", "ActiveState") == "active"
    assert alice.refusal("sign key key.pem") == "AuthenticationRequired"

    machine.run(f"umask 077; echo left thumb >{folder}/1")
    assert alice.refusal("sign key key.pem") == "KeyInvalidated"
    assert machine.run("stat -c '%U %a' /run/keystored/prints") == "keystored 600"
