"""Makes the README's picture: the prompt for a real `git fetch`, typed in xterm, as xfce4-notifyd shows it."""

import contextlib
import os
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path

from support.cgroups import CLONE_NEWNS, unshare
from support.daemon import Daemon
from support.desktop import Desktop
from support.programs import DEADLINE, run
from support.ssh_agent import Agent
from support.sshd import SSHServer

HOST: str = "git.example.org"
XFCE: str = f"/usr/lib/{sysconfig.get_config_var('MULTIARCH')}/xfce4"


def photograph(desktop: Desktop, target: Path) -> None:
    """Then it clicks Allow, which is the last button."""
    window = desktop.window("^xfce4-notifyd$")
    # Nothing says when the window has been drawn.
    time.sleep(1)
    options = ("-strip", "-colors", "64")
    run("import", "-window", window, *options, f"png:{target}", env=desktop.daemon.environment | desktop.variables)
    geometry = dict(line.split("=") for line in desktop.xdotool("getwindowgeometry", "--shell", window).split())
    x, y = int(geometry["WIDTH"]) - 50, int(geometry["HEIGHT"]) - 30
    desktop.xdotool("mousemove", "--window", window, x, y, "click", 1)


def pretend_git_user(folder: Path) -> None:
    """Only this process and its children see the account, which is another name for root."""
    accounts = folder / "passwd"
    accounts.write_text(Path("/etc/passwd").read_text() + f"git:*:0:0::{folder}:/bin/sh\n")
    unshare(CLONE_NEWNS)
    run("mount", "--make-rprivate", "/")
    run("mount", "--bind", accounts, "/etc/passwd")


def main(target: Path) -> None:
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="keystored-", dir="/tmp")))
        pretend_git_user(folder)
        daemon = stack.enter_context(contextlib.closing(Daemon(folder / "daemon", "file"))).start()
        daemon.ctl("create", "ssh/laptop", "--authenticate", "presence", "--valid-for", "5m")
        agent = stack.enter_context(contextlib.closing(Agent(daemon))).start()
        sshd = stack.enter_context(contextlib.closing(SSHServer(folder / "sshd")))
        sshd.authorize(agent.run("ssh-add", "-L").stdout)
        for path in [agent.known_hosts, sshd.known_hosts]:
            path.write_text(f"{HOST} {sshd.host_key.with_suffix('.pub').read_text()}")
        desktop = stack.enter_context(contextlib.closing(Desktop(daemon))).start()
        desktop.bus.serve("org.xfce.Xfconf", f"{XFCE}/xfconf/xfconfd", **desktop.variables)
        desktop.start_server(f"{XFCE}/notifyd/xfce4-notifyd")
        desktop.start_prompter()

        agent.run("git", "init", "--quiet", folder / "project")
        variables = {"GIT_SSH_COMMAND": f"{sshd.ssh} -o HostKeyAlias={HOST}"}
        command = ["xterm", "-iconic", "-e", "sh", "-c", f"git fetch git@{HOST}:$PWD '+refs/*:refs/*' && touch fetched"]
        environment = agent.environment | desktop.variables | variables
        terminal = subprocess.Popen(command, env=environment, cwd=folder / "project")
        stack.callback(terminal.kill)
        photograph(desktop, target)
        terminal.wait(DEADLINE)
        if not (folder / "project/fetched").exists():
            sys.exit("screenshot: the click did not approve the fetch")


if __name__ == "__main__":
    if len(sys.argv) != 2 or os.geteuid() != 0:
        sys.exit("usage, as root: screenshot.py FILE.png")
    main(Path(sys.argv[1]))
