"""Apps, services and sandboxes, as real processes in real cgroups and PID namespaces."""

import contextlib
import json
import os
import signal

import pytest

from support.cgroups import (
    CHAT,
    CLONE_NEWNS,
    DYNAMIC_UID,
    LIBC,
    MAIL,
    MAIL_OWNER,
    MANAGER,
    MS_PRIVATE,
    MS_REC,
    WEB,
    WEB_POLICY,
    unshare,
)
from support.client import USER, Client, connect, refused
from support.programs import DEADLINE, wait_until
from support.users import ALICE, BOB, CAROL, needs_root

pytestmark = needs_root


@pytest.mark.parametrize(
    ("cgroup", "uid", "sandboxed", "owner"),
    [
        (f"{MANAGER}/terminal.scope", ALICE, False, f"uid:{ALICE}"),
        (MAIL, ALICE, True, MAIL_OWNER),
        (f"{MAIL}/app-flatpak-org.example.Chat-2.scope", ALICE, True, MAIL_OWNER),
        (f"{MANAGER}/snap.firefox.firefox-0a1b.scope", ALICE, False, f"uid:{ALICE}/app:snap.firefox"),
        (WEB, 0, False, "unit:web.service"),
        ("a.slice/a-b.slice/web.service/workers", BOB, True, "unit:web.service"),
        (f"{MANAGER}/web.service", ALICE, False, f"uid:{ALICE}"),
        ("system.slice/other.service/web.service", BOB, False, f"uid:{BOB}"),
        ("system.slice/system-job.slice/job@1.service", DYNAMIC_UID, False, "unit:job@1.service"),
    ],
)
def test_the_kernel_names_the_owner(machine, cgroup, uid, sandboxed, owner):
    assert machine.start(WEB_POLICY).connect(cgroup, uid=uid, sandboxed=sandboxed).status()["owner"] == owner


def test_an_app_has_its_own_aliases(machine):
    machine.start()
    mail, chat, alice = machine.connect(MAIL), machine.connect(CHAT), machine.daemon.connect(ALICE)
    assert len({caller.create("key")["publicKey"] for caller in (mail, chat, alice)}) == 3
    alice.create("private")
    assert mail.aliases() == ["key"]
    for caller, owner in [(mail, f"uid:{ALICE}"), (chat, MAIL_OWNER), (machine.daemon.connect(BOB), MAIL_OWNER)]:
        with refused("PermissionDenied"):
            caller.keys(owner=owner)


def test_a_user_manages_an_apps_keys_and_cannot_use_them(machine):
    mail, alice = machine.start().connect(MAIL), machine.daemon.connect(ALICE)
    key = mail.create("key")
    assert alice.get("key", owner=MAIL_OWNER) == key
    with refused("PermissionDenied"):
        alice.sign("key", b"message", owner=MAIL_OWNER)
    with refused("KeyNotFound"):
        alice.sign("key", b"message")
    alice.delete("key", owner=MAIL_OWNER)
    assert mail.aliases() == []


def test_an_app_gets_a_quarter_of_its_users_share(machine):
    process = machine.start("[Keystore]\nMaxKeys=8\nMaxConnections=8\n").process(MAIL)
    first, second = machine.client_of(process), machine.client_of(process)
    first.create("1")
    second.create("2")
    with refused("LimitExceeded", limit=2):
        first.create("3")
    with refused("LimitExceeded", limit=2):
        machine.client_of(process).status()
    for other in [machine.connect(CHAT), machine.daemon.connect(ALICE)]:
        other.create("1")


def test_an_app_only_reads_its_users_lock_state(machine):
    mail = machine.start().connect(MAIL)
    watcher = machine.connect(MAIL).watch_state()
    assert watcher.receive() == {"locked": False}
    for method, parameters in {
        "Lock": {},
        "Unlock": {},
        "SetPasscode": {"passcode": b"long enough"},
        "AnswerPrompt": {"id": "1"},
        "ListEvents": {},
        "WatchPrompts": {"more": True},
    }.items():
        with refused("PermissionDenied"):
            machine.connect(MAIL).call(f"{USER}.{method}", **parameters)
    assert mail.state()["locked"] is False
    machine.daemon.connect(ALICE).lock()
    assert mail.state()["locked"] is True
    assert watcher.receive() == {"locked": True}


def test_a_unit_has_no_user_to_unlock_or_to_ask(machine):
    web = machine.start(WEB_POLICY).connect(WEB, uid=BOB)
    for policy in [{"accessibility": "whenUnlocked"}, {"authentication": {"methods": ["polkit"]}}]:
        with refused("Unsupported"):
            web.create("key", policy=policy)
    with refused("Unsupported"):
        web.state()
    web.create("key", policy={"maxUses": 1})


@pytest.mark.parametrize("cgroup", [WEB, MAIL])
def test_an_app_or_a_unit_of_uid_0_is_not_root(machine, cgroup):
    caller = machine.start(WEB_POLICY).connect(cgroup, uid=0)
    for owner in ["uid:0", f"uid:{BOB}"]:
        with refused("PermissionDenied"):
            caller.keys(owner=owner)


def test_services_that_get_the_same_dynamic_uid_share_no_keys(machine):
    machine.start().connect("system.slice/a.service", uid=DYNAMIC_UID).create("key")
    assert machine.connect("system.slice/b.service", uid=DYNAMIC_UID).aliases() == []
    assert machine.connect("system.slice/a.service", uid=DYNAMIC_UID + 1).aliases() == ["key"]


def test_a_section_sets_the_requirements_of_its_app_alone(machine):
    machine.start("[App mail]\nAppId=org.example.Mail\nRequireAccessibility=when-unlocked\n")
    mail = machine.connect(MAIL)
    with refused("PermissionDenied"):
        mail.create("key")
    mail.create("key", policy={"accessibility": "whenUnlocked"})
    machine.connect(CHAT).create("key")


@pytest.mark.parametrize("uid", [0, ALICE])
@pytest.mark.parametrize("cgroup", ["system.slice/other.service", f"{MANAGER}/box.scope/{MAIL}", f"box.scope/{WEB}"])
def test_an_unnamed_sandbox_is_refused(machine, cgroup, uid):
    with refused("PermissionDenied") as caught:
        machine.start(WEB_POLICY).connect(cgroup, uid=uid, sandboxed=True).status()
    assert "[App]" in caught.value.parameters["reason"]


def test_a_caller_that_has_exited_is_refused(machine):
    process = machine.start().process(MAIL)
    daemon = machine.daemon.process
    daemon.send_signal(signal.SIGSTOP)
    try:
        os.waitid(os.P_PID, daemon.pid, os.WSTOPPED)
        orphan = machine.client_of(process)
        process.close()
    finally:
        daemon.send_signal(signal.SIGCONT)
    with refused("PermissionDenied") as caught:
        orphan.status()
    assert "exited" in caught.value.parameters["reason"]


def test_a_caller_outside_the_daemons_pid_namespace_is_refused(new_daemon):
    daemon = new_daemon("file")
    command = daemon.command_line()
    daemon.command_line = lambda: ["unshare", "--pid", "--kill-child", "--mount-proc", *command]
    daemon.start(wait=False)
    wait_until(daemon.socket.exists, "keystored listens")
    with Client(connect(daemon.socket)) as client, refused("PermissionDenied") as caught:
        client.status()
    assert "PID namespace" in caught.value.parameters["reason"]


def test_a_daemon_with_another_namespaces_proc_does_not_start(new_daemon):
    daemon = new_daemon("file")
    command = daemon.command_line()
    daemon.command_line = lambda: ["unshare", "--pid", "--kill-child", *command]
    status, daemon.process = daemon.start(wait=False).process.wait(DEADLINE), None
    assert status == 1
    assert "another PID namespace" in daemon.log


@contextlib.contextmanager
def unprivileged(daemon, prepare):
    """Runs the daemon as CAROL, through a descriptor, because the program may lie where only root can look."""

    def become_carol():
        prepare()
        os.setgroups([])
        os.setresgid(CAROL, CAROL, CAROL)
        os.setresuid(CAROL, CAROL, CAROL)

    os.chown(daemon.folder, CAROL, CAROL)
    with daemon.executable.open("rb") as file:
        daemon.executable = f"/proc/self/fd/{file.fileno()}"
        daemon.start(wait=False, preexec_fn=become_carol, pass_fds=[file.fileno()])
    try:
        wait_until(daemon.socket.exists, "keystored listens")
        yield
    finally:
        daemon.stop()


def test_an_unprivileged_daemon_identifies_everyone(machine):
    with unprivileged(machine.daemon.set_policy(WEB_POLICY), machine.enter):
        assert machine.connect(MAIL, sandboxed=True).status()["owner"] == MAIL_OWNER
        assert machine.connect(WEB, uid=0).status()["owner"] == "unit:web.service"
        with refused("PermissionDenied"):
            machine.connect("box.scope", uid=0, sandboxed=True).status()


def test_a_caller_that_proc_hides_is_refused(new_daemon):
    def hide_processes():
        unshare(CLONE_NEWNS)
        assert LIBC.mount(None, b"/", None, MS_REC | MS_PRIVATE, None) == 0
        assert LIBC.mount(b"proc", b"/proc", b"proc", 0, b"hidepid=invisible") == 0

    daemon = new_daemon("file")
    with unprivileged(daemon, hide_processes), refused("PermissionDenied") as caught:
        daemon.connect(ALICE).status()
    assert "hidepid=" in caught.value.parameters["reason"]


def test_a_uid_that_the_daemons_user_namespace_lacks_is_refused(new_daemon):
    daemon = new_daemon("file")
    command = daemon.command_line()
    daemon.command_line = lambda: ["unshare", "--map-root-user", *command]
    with refused("PermissionDenied") as caught:
        daemon.start().connect(ALICE).status()
    assert "user namespace" in caught.value.parameters["reason"]


def test_policy_check_warns_that_a_new_section_hides_keys(machine):
    daemon, web = machine.daemon, machine.start().connect(WEB, uid=BOB)

    def warnings():
        result = daemon.ctl("policy", "check", daemon.policies, "--json", preexec_fn=machine.enter)
        return json.loads(result.stdout)["warnings"]

    daemon.client.create("unrelated")
    daemon.set_policy(WEB_POLICY)
    assert warnings() == []
    web.create("old")
    [warning] = warnings()
    assert f"[App web] hides the keys of uid:{BOB} " in warning

    daemon.process.send_signal(signal.SIGHUP)
    wait_until(lambda: web.status()["owner"] == "unit:web.service", "the reload reaches the open connection")
    assert web.aliases() == []
    assert daemon.client.aliases(owner=f"uid:{BOB}") == ["old"]
    web.create("new")
    assert warnings() == []
