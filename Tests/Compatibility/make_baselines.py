"""Adds what is new in each interface to its baseline. It drops no line, so it cannot hide a break."""

import contextlib
import tempfile
from pathlib import Path

from support import interfaces
from support.daemon import Daemon
from support.relying_party import Server, configuration

with (
    contextlib.redirect_stdout(None),
    tempfile.TemporaryDirectory(prefix="keystored-", dir="/tmp") as folder,
    contextlib.closing(Daemon(Path(folder) / "daemon", "file")) as daemon,
    contextlib.closing(Server(Path(folder) / "server", configuration())) as server,
):
    present = {
        "swift": interfaces.swift_api(),
        "varlink": interfaces.varlink(interfaces.varlink_descriptions(daemon.start().client)),
        "commands": interfaces.commands(),
        "routes": interfaces.routes(server.start()),
    }
for name, lines in present.items():
    interfaces.assert_nothing_lost(interfaces.recorded(name), lines)
for name, lines in present.items():
    print(f"{name}: {len(lines - interfaces.recorded(name))} new, {len(lines)} in all")
    (interfaces.BASELINES / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
