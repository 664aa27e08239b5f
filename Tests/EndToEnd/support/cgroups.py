"""Callers in cgroups and PID namespaces of their own, as apps and services are."""

import contextlib
import ctypes
import os
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from .client import Client
from .users import ALICE, User

CLONE_NEWNS, CLONE_NEWCGROUP, CLONE_NEWPID = 0x00020000, 0x02000000, 0x20000000
MS_REC, MS_PRIVATE = 0x4000, 0x40000
DYNAMIC_UID = 61999
MANAGER = f"user.slice/user-{ALICE}.slice/user@{ALICE}.service/app.slice"
MAIL = f"{MANAGER}/app-flatpak-org.example.Mail-1.scope"
CHAT = f"{MANAGER}/app-flatpak-org.example.Chat-2.scope"
MAIL_OWNER = f"uid:{ALICE}/app:org.example.Mail"
WEB = "system.slice/web.service"
WEB_POLICY = "[App web]\nUnit=web.service\n"
LIBC = ctypes.CDLL(None, use_errno=True)


def unshare(flags):
    if LIBC.unshare(flags) != 0:
        raise OSError(ctypes.get_errno(), "unshare")


def own_cgroup():
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    writable = [mount[1] for mount in mounts if mount[2] == "cgroup2" and mount[3].startswith("rw")]
    if not writable:
        pytest.skip("no writable cgroup2 is mounted")
    return Path(writable[0] + Path("/proc/self/cgroup").read_text().rpartition("0::")[2].strip())


class Process(User):
    def move_to(self, cgroup):
        cgroup.mkdir(parents=True, exist_ok=True)
        (cgroup / "cgroup.procs").write_text(str(self._process.pid))

    @classmethod
    def in_pid_namespace(cls, uid):
        """The namespace is for the children of one thread, which ends here."""

        def start():
            unshare(CLONE_NEWPID)
            return cls(uid)

        with ThreadPoolExecutor(1) as thread:
            return thread.submit(start).result()


class Machine:
    """A cgroup below the test's own, which the daemon and keystorectl take for the top of the tree."""

    def __init__(self, daemon, top, cleanup):
        self.daemon, self.top, self._cleanup = daemon, top, cleanup

    def enter(self):
        (self.top / "cgroup.procs").write_text("0")
        unshare(CLONE_NEWCGROUP)

    def start(self, policy=""):
        self.daemon.set_policy(policy).start(preexec_fn=self.enter)
        self._cleanup.callback(self.daemon.stop)
        return self

    def process(self, cgroup, uid=ALICE, sandboxed=False):
        process = Process.in_pid_namespace(uid) if sandboxed else Process(uid)
        self._cleanup.callback(process.close)
        process.move_to(self.top / cgroup)
        return process

    def client_of(self, process):
        return self._cleanup.enter_context(Client(process.connect(self.daemon.socket)))

    def connect(self, cgroup, **options):
        return self.client_of(self.process(cgroup, **options))


def remove_cgroups(top):
    for folder, _, _ in os.walk(top, topdown=False):
        Path(folder).rmdir()


@contextlib.contextmanager
def new_machine(new_daemon):
    with contextlib.ExitStack() as cleanup:
        top = Path(tempfile.mkdtemp(prefix="keystored-", dir=own_cgroup()))
        cleanup.callback(remove_cgroups, top)
        yield Machine(new_daemon("file"), top, cleanup)
