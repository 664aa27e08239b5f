"""A Debian system booted by systemd-nspawn, with its own systemd, bus, logind, PAM and polkit, and no network."""

import contextlib
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from beds.host import DEADLINE, BedError, require, run, wait_until
from beds.terminal import PROLOGUE, Terminal

# The private /run keeps nspawn from the host's bus and machine registry. The cgroup2 mount gives the container a
# unified hierarchy whatever the host has. Without the bpf call, DeviceAllow= is silently not enforced.
BOOT = """
echo $$ >"$1/cgroup.procs"
exec unshare --mount --propagation private sh -ec '
    mount -t tmpfs tmpfs /run
    mount -t cgroup2 cgroup2 /sys/fs/cgroup
    exec setpriv --pdeathsig TERM env SYSTEMD_NSPAWN_UNIFIED_HIERARCHY=1 systemd-nspawn --boot --directory "$1" \\
        --machine keystored-test --register=no --keep-unit --private-network --link-journal=no --system-call-filter=bpf
' sh "$2"
"""


def own_cgroup() -> Path:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    roots = [fields[1] for fields in mounts if fields[2] == "cgroup2"]
    paths = [line[3:] for line in Path("/proc/self/cgroup").read_text().splitlines() if line.startswith("0::")]
    if not roots or not paths:
        raise BedError("The container needs a cgroup2 hierarchy, and none is mounted.")
    return Path(roots[0] + paths[0])


@contextlib.contextmanager
def child_cgroup() -> Iterator[Path]:
    try:
        cgroup = Path(tempfile.mkdtemp(prefix="keystored-test-", dir=own_cgroup()))
    except OSError as error:
        raise BedError(f"The container needs a cgroup of its own: {error}") from error
    cgroup.chmod(0o755)
    try:
        yield cgroup
    finally:
        (cgroup / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (cgroup / "cgroup.events").read_text(), f"{cgroup} is empty")
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


class Container:
    """Every command is a transient service, so that its cgroup is one that the container's systemd knows."""

    def __init__(self, init: int):
        self.root = f"/proc/{init}/root"
        self.enter = ["nsenter", f"--target={init}", "--all"]

    def service(self, script: str, *options: str) -> list[str]:
        start = ["systemd-run", "--quiet", "--wait", "--collect", "--setenv=LC_ALL=C.UTF-8", *options]
        return [*self.enter, *start, "bash", "-euo", "pipefail", "-c", script.replace("$", "$$")]

    def attempt(self, script: str, *options: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        """Runs a shell script, as root unless systemd-run's `options` say otherwise."""
        command = self.service(script, "--pipe", *options)
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=DEADLINE, check=False)

    def run(self, script: str, *options: str, stdin: str = "") -> str:
        done = self.attempt(script, *options, stdin=stdin)
        assert done.returncode == 0, f"`{script}` exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done.stdout.strip()

    def terminal(self, script: str, *options: str) -> Terminal:
        return Terminal(self.service(f"{PROLOGUE}; {script}", "--pty", "--setenv=TERM=dumb", *options), self.root)

    def write(self, path: str, text: str) -> None:
        self.run(f"install -D --mode=644 /dev/null {shlex.quote(path)} && cat >{shlex.quote(path)}", stdin=text)

    def show(self, unit: str, name: str) -> str:
        return self.run(f"systemctl show --value --property={name} {unit}")

    def exposure(self, unit: str) -> tuple[float, str]:
        """How systemd rates a unit's sandbox, from 0 (closed) to 10, and its report."""
        report = self.run(f"systemd-analyze security {unit}")
        [level] = re.findall(rf"Overall exposure level for {unit}: (\S+)", report)
        return float(level), report


@contextlib.contextmanager
def booted(root: Path) -> Iterator[Container]:
    require("systemd-nspawn", "nsenter", "unshare", "setpriv", "mount")
    console = root.with_suffix(".console")
    with child_cgroup() as cgroup, console.open("w") as output:
        command = ["sh", "-ec", BOOT, "sh", cgroup, root]
        nspawn = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)

        def init_that_listens() -> int | None:
            if nspawn.poll() is not None:
                raise BedError(f"systemd-nspawn exited with {nspawn.returncode}:\n{console.read_text()}")
            with contextlib.suppress(OSError):
                for pid in Path(f"/proc/{nspawn.pid}/task/{nspawn.pid}/children").read_text().split():
                    # Until it has become systemd, the child may still see the host's /run.
                    is_init = Path(f"/proc/{pid}/comm").read_text() == "systemd\n"
                    if is_init and Path(f"/proc/{pid}/root/run/dbus/system_bus_socket").exists():
                        return int(pid)
            return None

        try:
            container = Container(wait_until(init_that_listens, "the container's bus listens"))
            run(*container.enter, "systemctl", "start", "multi-user.target")
            yield container
        finally:
            # The tree is thrown away, so nothing is gained by an orderly shutdown. The cgroup's end takes the rest.
            nspawn.kill()
            nspawn.wait()
