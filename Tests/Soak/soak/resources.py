"""What the daemon holds while it has no client."""

import os
import re
import time
from pathlib import Path

from support.daemon import Daemon
from support.judges import assert_signs

from .tally import Promise
from .world import World

MEMORY = "memory, KiB"
# The seconds for which the daemon keeps a refused connection open.
LINGER = 2


def _status(process: Path, name: str) -> int:
    return int(re.findall(rf"^{name}:\s+(\d+)", (process / "status").read_text(), re.MULTILINE)[0])


def wait_for_rest(daemon: Daemon) -> Path:
    """Abandoned calls run on for a while, and some wait for the chip with every thread asleep."""
    process = Path(f"/proc/{daemon.process.pid}")
    readings: list[int] = []
    while len(readings) < 5 or len(set(readings[-5:])) > 1:
        time.sleep(0.1)
        daemon.wait_until_blocked()
        readings.append(_status(process, "Threads"))
    return process


def measure(world: World) -> dict[str, int]:
    daemon, tpm = world.daemon, world.daemon.tpm
    time.sleep(LINGER)
    # Which keys are loaded depends on the last calls, so these are always the same.
    for account in world.accounts:
        with daemon.connect(account.uid) as client:
            assert_signs(client, account.ledger["plain/tpm"])
    process = wait_for_rest(daemon)
    return {
        MEMORY: _status(process, "RssAnon") + _status(process, "VmSwap"),
        "descriptors": len(os.listdir(process / "fd")),
        "threads": _status(process, "Threads"),
        "TPM objects": daemon.manager.objects + len(tpm.handles("transient") + tpm.handles("persistent")),
        "TPM sessions": len(tpm.handles("loaded-session") + tpm.handles("saved-session")),
        "NV indices": len(tpm.indices()),
    }


def compare(world: World, seconds: float, start: dict[str, int], end: dict[str, int]) -> None:
    # The heap keeps the size of its busiest moment, which takes a minute to settle. Nothing else may grow at all.
    slack = {MEMORY: 4096 if seconds >= 300 else 8192}
    for name in start:
        is_flat = end[name] <= start[name] + slack.get(name, 0)
        world.tally.check(Promise.FLAT, is_flat, f"{name}: from {start[name]} to {end[name]}")
    # NV memory outlasts kills and power cuts, so here the whole run counts.
    needed = sum(account.has_passcode for account in world.accounts)
    world.tally.check(Promise.FLAT, end["NV indices"] == needed, f"{end['NV indices']} NV indices for {needed} guards")
