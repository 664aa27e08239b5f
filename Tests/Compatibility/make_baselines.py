"""Records each interface as it is now, so that a commit shows what it changes."""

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
    recorded = interfaces.recorded(name)
    print(f"{name}: {len(lines - recorded)} new, {len(recorded - lines)} gone, {len(lines)} in all")
    (interfaces.BASELINES / f"{name}.txt").write_text("".join(f"{line}\n" for line in sorted(lines)))
