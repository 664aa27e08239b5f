"""Policy files, as the daemon obeys them and as `keystorectl policy check` judges them."""

import json
import os
import signal

import pytest

from support.client import VarlinkError, refused
from support.programs import run, wait_until
from support.users import ALICE, BOB, needs_root

FAULTY = "[Keystore]\nMaxKey=5\nBackend=tmp\n"


def settings(*lines):
    return "\n".join(["[Keystore]", *lines, ""])


def succeeds(call, *arguments):
    try:
        call(*arguments)
    except VarlinkError:
        return False
    return True


def reload(daemon, text):
    daemon.set_policy(text).process.send_signal(signal.SIGHUP)


def failed_start(daemon):
    result = run(*daemon.command_line(), env=daemon.environment, check=False, text=True)
    assert result.returncode == 1
    assert not daemon.socket.exists()
    assert not daemon.database.exists()
    return result.stderr


@pytest.fixture
def stopped(new_daemon):
    return new_daemon("file")


def test_sighup_brings_a_new_limit_into_force(stopped):
    client = stopped.set_policy(settings("MaxKeys=1")).start().client
    client.create("1")
    with refused("LimitExceeded", limit=1):
        client.create("2")
    reload(stopped, settings("MaxKeys=2"))
    wait_until(lambda: succeeds(client.create, "2"), "the new limit holds")
    with refused("LimitExceeded", limit=2):
        client.create("3")


def test_a_faulty_reload_keeps_the_whole_old_policy(stopped):
    client = stopped.set_policy(settings("MaxKeys=1")).start().client
    reload(stopped, settings("MaxKeys=9", "Backend=tmp"))
    wait_until(lambda: "50-test.conf:3" in stopped.log, "the daemon logs the fault")
    client.create("1")
    with refused("LimitExceeded", limit=1):
        client.create("2")


def test_a_faulty_policy_stops_the_start(stopped):
    message = failed_start(stopped.set_policy(FAULTY))
    for words in ["50-test.conf:2", "Did you mean 'MaxKeys'?", "50-test.conf:3", "Did you mean 'tpm'?"]:
        assert words in message


def test_a_missing_policy_folder_stops_the_start(stopped):
    stopped.policies.rmdir()
    assert str(stopped.policies) in failed_start(stopped)


@needs_root
def test_max_connections_holds_for_each_uid(stopped):
    stopped.set_policy(settings("MaxConnections=2")).start()
    for _ in range(2):
        stopped.connect(ALICE).status()
    with refused("LimitExceeded", limit=2):
        stopped.connect(ALICE).status()
    assert stopped.connect(BOB).status()["owner"] == f"uid:{BOB}"


@needs_root
def test_allow_groups_admits_members_and_root_and_reaches_open_connections(stopped):
    alice = stopped.set_policy(settings(f"AllowGroups={ALICE}")).start().connect(ALICE)
    alice.create("key")
    with refused("PermissionDenied") as caught:
        stopped.connect(BOB).status()
    assert "AllowGroups=" in caught.value.parameters["reason"]
    reload(stopped, settings(f"AllowGroups={BOB}"))
    wait_until(lambda: not succeeds(alice.sign, "key", b"message"), "the open connection is shut out")
    assert stopped.connect(BOB).aliases() == stopped.client.aliases() == []


@needs_root
@pytest.mark.parametrize(("groups", "status"), [([7], 3), ([7, 5000], 0), (list(range(4000, 5001)), 0)])
def test_a_supplementary_group_admits(stopped, groups, status):
    stopped.set_policy(settings("AllowGroups=5000")).start()
    # The program may lie where only root can look, so it is run through a descriptor.
    with stopped.executable.with_name("keystorectl").open("rb") as file:
        options = {"user": ALICE, "group": ALICE, "extra_groups": groups, "pass_fds": [file.fileno()]}
        result = run(f"/proc/self/fd/{file.fileno()}", "list", env=stopped.environment, check=False, **options)
    assert result.returncode == status, result.stderr


def test_a_required_security_level_refuses_weaker_keys(new_daemon):
    client = new_daemon("tpm").set_policy(settings("RequireSecurityLevel=tpm")).start().client
    with refused("PermissionDenied") as caught:
        client.create("key", securityLevel="software")
    assert "policy" in caught.value.parameters["reason"]
    assert client.create("key")["securityLevel"] == "tpm"


def test_a_required_accessibility_is_a_floor_for_new_keys_only(stopped):
    stopped.start().client.create("old", policy={"accessibility": "always"})
    client = stopped.set_policy(settings("RequireAccessibility=after-first-unlock")).restart().client
    with refused("PermissionDenied"):
        client.create("key", policy={"accessibility": "always"})
    assert client.create("default")["policy"]["accessibility"] == "afterFirstUnlock"
    for accessibility in ["afterFirstUnlock", "whenUnlocked"]:
        client.create(accessibility, policy={"accessibility": accessibility})
    assert client.sign("old", b"message")


@needs_root
@pytest.mark.parametrize(
    ("required", "accepted"),
    [("no", ["", "passcode", "passcode polkit"]), ("yes", ["passcode", "passcode polkit"]), ("passcode", ["passcode"])],
)
def test_required_authentication_limits_a_keys_methods(stopped, required, accepted):
    client = stopped.set_policy(settings(f"RequireAuthentication={required}")).start().connect(ALICE)
    client.set_passcode(b"long enough")
    for methods in ["", "passcode", "passcode polkit"]:
        policy = {"authentication": {"methods": methods.split()}} if methods else None
        if methods in accepted:
            client.create(f"by {methods}", policy=policy)
        else:
            with refused("PermissionDenied"):
                client.create("refused", policy=policy)


@pytest.mark.parametrize(
    ("flag", "setting", "chosen"), [(None, "file", "file"), (None, "", "tpm"), ("tpm", "file", "tpm")]
)
def test_the_backend_setting_holds_unless_the_command_line_names_one(new_daemon, flag, setting, chosen):
    daemon = new_daemon("tpm").set_policy(settings(f"Backend={setting}"))
    command = daemon.command_line()
    position = command.index("--backend")
    command[position : position + 2] = ["--backend", flag] if flag else []
    daemon.command_line = lambda: command
    assert daemon.start().client.status()["backend"] == chosen


def test_check_lists_every_fault_and_exits_1(stopped):
    path = stopped.set_policy(FAULTY).policies / "50-test.conf"
    result = stopped.ctl("policy", "check", stopped.policies, check=False, text=True)
    assert (result.returncode, result.stdout) == (1, "")
    assert [line.partition(": ")[0] for line in result.stderr.splitlines()] == [f"{path}:2", f"{path}:3"]

    result = stopped.ctl("policy", "check", stopped.policies, "--json", check=False)
    faults = json.loads(result.stderr)["parameters"]["faults"]
    assert (result.returncode, [(fault["file"], fault["line"]) for fault in faults]) == (
        1,
        [(str(path), 2), (str(path), 3)],
    )


def test_check_shows_what_the_files_add_up_to(stopped):
    stopped.set_policy(settings("MaxKeys=5", "MaxConnections=6"))
    (stopped.policies / "60-later.conf").write_text(settings("MaxKeys=7"))
    (stopped.policies / "70-masked.conf").symlink_to(os.devnull)
    report = json.loads(stopped.ctl("policy", "check", stopped.policies, "--json").stdout)
    assert report["files"] == [str(stopped.policies / name) for name in ["50-test.conf", "60-later.conf"]]
    assert report["sections"]["Keystore"].items() >= {"MaxKeys": "7", "MaxConnections": "6"}.items()
    assert report["warnings"] == []


def test_check_says_when_it_cannot_ask_the_daemon(stopped):
    stopped.set_policy("[App web]\nUnit=web.service\n")
    text = stopped.ctl("policy", "check", stopped.policies, text=True).stdout
    assert "Not checked whether [App web] hides keys" in text
    assert str(stopped.socket) in text


def test_check_warns_of_keys_that_a_stopped_service_may_lose(stopped):
    stopped.start().client.create("key")
    stopped.set_policy("[App web]\nUnit=no-such-web.service\n")
    text = stopped.ctl("policy", "check", stopped.policies, text=True).stdout
    assert "[App web] may hide keys" in text
    assert f"--owner uid:{os.geteuid()}" in text
