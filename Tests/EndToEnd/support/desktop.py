"""A private desktop: Xvfb, a session bus, dunst on both, and a prompter that runs there as its unit would run it."""

import contextlib
import os
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from .bus import Bus
from .programs import DEADLINE, end_process, program, run, wait_until

NOTIFICATIONS: tuple[str, str, str] = (
    "org.freedesktop.Notifications",
    "/org/freedesktop/Notifications",
    "org.freedesktop.Notifications",
)

# dunst has no buttons. It offers a notification's actions in a menu, for which a script stands in.
_DUNSTRC: str = """
[global]
markup = {markup}
font = DejaVu Sans 10
width = 480
dmenu = /usr/bin/grep -m 1 -F -f {folder}/choice
mouse_left_click = do_action
mouse_right_click = close_current
[record]
summary = *
script = {folder}/record
"""
_RECORD: str = """#!/bin/sh
printf '%s\\0%s\\0%s\\0' "$DUNST_ID" "$2" "$3" >>"$(dirname "$0")/notified"
"""


@dataclass
class Notification:
    id: int
    title: str
    body: str


class Desktop:
    """Made stopped. With a `uid`, keystorectl runs as that user."""

    def __init__(self, daemon: Any, uid: int | None = None) -> None:
        self.daemon: Any = daemon
        self.uid: int | None = uid
        self.folder: Path = daemon.folder / "desktop"
        self.bus: Bus = Bus(self.folder)
        self.display: str = ""
        self.server: subprocess.Popen[bytes] | None = None
        self._seen: int = 0
        self._cleanup: contextlib.ExitStack = contextlib.ExitStack()

    def start(self) -> "Desktop":
        # Xvfb picks a free number. Only holders of the cookie can connect.
        authority = self.folder / "Xauthority"
        fields = [b"", b"", b"MIT-MAGIC-COOKIE-1", os.urandom(16)]
        authority.touch(mode=0o600)
        os.chown(authority, -1 if self.uid is None else self.uid, -1)
        authority.write_bytes(b"\xff\xff" + b"".join(len(field).to_bytes(2, "big") + field for field in fields))
        options = ("-displayfd", "1", "-auth", str(authority), "-nolisten", "tcp", "-noreset")
        screen = subprocess.Popen(["Xvfb", *options, "-screen", "0", "900x600x24"], stdout=subprocess.PIPE)
        self._cleanup.enter_context(screen)
        self._cleanup.callback(screen.terminate)
        assert screen.stdout
        self.display = f":{int(screen.stdout.readline())}"
        self._cleanup.callback(self.bus.close)
        self.bus.start()
        return self

    def close(self) -> None:
        self._cleanup.close()
        print(self.log, end="")

    @property
    def variables(self) -> dict[str, str]:
        return {
            "DISPLAY": self.display,
            "XAUTHORITY": str(self.folder / "Xauthority"),
            "DBUS_SESSION_BUS_ADDRESS": self.bus.address,
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "NO_AT_BRIDGE": "1",
        }

    @property
    def log(self) -> str:
        """What its prompters have said."""
        path = self.folder / "log"
        return path.read_text() if path.exists() else ""

    def keystorectl(self, *arguments: Any, **variables: str) -> "subprocess.Popen[bytes]":
        """Starts it with no terminal and no way to gain privileges."""
        # The build folder may be closed to other users, so the program is run by a descriptor.
        link = self.folder / "keystorectl"
        user = [] if self.uid is None else [f"--reuid={self.uid}", f"--regid={self.uid}", "--clear-groups"]
        with open(program("keystorectl"), "rb") as binary, open(self.folder / "log", "ab") as log:
            link.unlink(missing_ok=True)
            link.symlink_to(f"/proc/self/fd/{binary.fileno()}")
            process = subprocess.Popen(
                ["setpriv", "--no-new-privs", *user, link, *arguments],
                env=self.daemon.environment | self.variables | variables,
                pass_fds=[binary.fileno()],
                stdin=subprocess.DEVNULL,
                stderr=log,
                start_new_session=True,
            )
        self._cleanup.callback(_stop, process)
        wait_until(lambda: Path(f"/proc/{process.pid}/comm").read_text() == "keystorectl\n", "keystorectl has started")
        return process

    def start_prompter(self, *options: str, **variables: str) -> "subprocess.Popen[bytes]":
        before = self.log.count("waiting for prompts")
        process = self.keystorectl("prompter", *options, **variables)
        wait_until(lambda: self.log.count("waiting for prompts") > before or process.poll(), "the prompter watches")
        assert process.poll() is None, self.log
        return process

    def xdotool(self, *words: Any, check: bool = True) -> str:
        return run("xdotool", *words, env={"PATH": os.environ["PATH"]} | self.variables, text=True, check=check).stdout

    # Notifications

    def start_dunst(self, markup: str = "full") -> None:
        (self.folder / "dunstrc").write_text(_DUNSTRC.format(folder=self.folder, markup=markup))
        (self.folder / "record").write_text(_RECORD)
        (self.folder / "record").chmod(0o755)
        (self.folder / "notified").touch()
        self.start_server("dunst", "-config", self.folder / "dunstrc")

    def start_server(self, *command: Any) -> None:
        self.server = self.bus.serve(NOTIFICATIONS[0], *command, **self.variables)

    def stop_server(self) -> None:
        end_process(self.server)
        wait_until(lambda: not self.bus.has(NOTIFICATIONS[0]), "the notification server has left the bus")

    @property
    def notifications(self) -> list[Notification]:
        """All that dunst has shown, a changed one once more."""
        fields = (self.folder / "notified").read_text().split("\0")
        return [Notification(int(id), title, body) for id, title, body in zip(*[iter(fields)] * 3, strict=False)]

    def next_notification(self) -> Notification:
        self._seen += 1
        return wait_until(lambda: self.notifications[self._seen - 1 :], "dunst shows a notification")[0]

    def wait_until_showing(self, count: int) -> None:
        words = ("org.freedesktop.DBus.Properties", "Get", "ss", "org.dunstproject.cmd0", "displayedLength")
        wait_until(lambda: self.bus.call(*NOTIFICATIONS[:2], *words)[0]["data"] == count, f"dunst shows {count}")

    def choose(self, notification: Notification, label: str) -> None:
        """Picks one of its actions from dunst's menu."""
        (self.folder / "choice").write_text(f"#{label} ({notification.title}) [{notification.id},\n")
        self.bus.call(*NOTIFICATIONS[:2], "org.dunstproject.cmd0", "ContextMenuCall")

    def click_notification(self, button: int) -> None:
        """On the topmost one. Button 1 is a click on its body, and button 3 dismisses it."""
        self.xdotool("mousemove", "--window", self.window("Dunst"), 20, 20, "click", button)

    # Windows

    def windows(self, title: str) -> list[str]:
        return self.xdotool("search", "--onlyvisible", "--name", title, check=False).split()

    def window(self, title: str) -> str:
        return wait_until(lambda: self.windows(title), f"the window '{title}' opens")[0]

    def press(self, title: str, *keys: str, typing: str = "") -> None:
        """Types into a dialog, and then presses keys."""
        window = self.window(title)
        # With no window manager, nothing else gives it the keyboard.
        self.xdotool("mousemove", "--window", window, 5, 5, "windowfocus", "--sync", window)
        if typing:
            self.xdotool("type", typing)
        self.xdotool("key", *keys)


def _stop(process: "subprocess.Popen[bytes]") -> None:
    """A prompter that is asked to stop also closes its dialog."""
    process.send_signal(signal.SIGTERM)
    process.wait(DEADLINE)


@pytest.fixture
def desktop(file_daemon: Any) -> Any:
    with contextlib.closing(Desktop(file_daemon)) as made:
        yield made.start()
