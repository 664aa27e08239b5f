"""The daemon of a bed's package, run on the host behind the end-to-end tests' model of the resource manager."""

import contextlib
import tempfile
from pathlib import Path

from beds.host import run
from beds.trees import release
from support.daemon import Daemon


def play_on_model(script: Path, root: Path) -> tuple[str, list[tuple[bytes, bytes]]]:
    """What tpm-steps prints, and each command that reaches the chip with its response."""
    with (
        tempfile.TemporaryDirectory(prefix="keystored-") as folder,
        contextlib.closing(Daemon(Path(folder) / "daemon", "tpm", root / "usr/bin/keystored")) as daemon,
    ):
        daemon.manager.forgets_lost_sessions = release() != "bookworm"
        daemon.tpm.measure()
        # As in the virtual machine, the store is there already.
        daemon.start().stop()
        with daemon.manager.recording() as exchanges:
            printed = run(script, "bare", daemon.relay.socket, daemon.tpm.socket)
            printed += run(script, "daemon", daemon.relay.socket, daemon.start().socket)
    return printed, [(exchange.command, exchange.response) for exchange in exchanges]
