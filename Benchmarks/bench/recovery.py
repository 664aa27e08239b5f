"""What recovery copies cost each write, and how a new code, an export and a restore grow with a user's secrets."""

import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path

from support.daemon import Daemon

from .bed import Bed
from .figures import Figure, Row, interleave

MANY: int = 10_000
CALLS_IN_ROUND: int = 200
PASSCODE: bytes = b"open sesame"
ATTRIBUTES: dict[str, str] = {"xdg:schema": "org.freedesktop.Secret.Generic", "user": "me"}


def _seconds(work: Callable[[], object]) -> float:
    start: float = time.perf_counter()
    work()
    return time.perf_counter() - start


def _filled(bed: Bed, count: int, has_code: bool = True) -> Daemon:
    """On a TPM, whose guard costs far less than Argon2id and so hides none of the time."""
    daemon: Daemon = bed.daemon("tpm").start()
    if has_code:
        daemon.client.set_passcode(PASSCODE)
    for number in range(count):
        daemon.client.set_secret(str(number), b"a password", attributes=ATTRIBUTES | {"service": str(number)})
    return daemon


def _store(daemon: Daemon) -> float:
    def once() -> float:
        taken: float = _seconds(
            lambda: daemon.client.set_secret("new", b"a password", attributes=ATTRIBUTES | {"service": "new"})
        )
        daemon.client.delete_secret("new")
        return taken * 1000

    return statistics.median(once() for _ in range(CALLS_IN_ROUND))


def _move(bed: Bed, daemon: Daemon, count: int) -> dict[str, float]:
    """The seconds of each command that takes a user's secrets to an empty store."""
    code: Path = bed.path("code")
    kit: Path = bed.path("kit")
    new: Daemon = _filled(bed, 0)
    taken: dict[str, float] = {
        "new-code": _seconds(
            lambda: daemon.ctl("recovery", "new-code", "--passcode-file", "-", "-o", code, input=PASSCODE)
        ),
        "export": _seconds(lambda: daemon.ctl("recovery", "export", kit)),
    }
    start: float = time.perf_counter()
    report: bytes = new.ctl("recovery", "restore", kit, "--recovery-code-file", code, "--json").stdout
    taken["restore"] = time.perf_counter() - start
    assert len(json.loads(report)["restored"]) == count
    new.stop()
    return taken


def copies(bed: Bed) -> list[Row]:
    many: int = bed.size(MANY)
    large: Daemon = _filled(bed, many)
    small: Daemon = _filled(bed, many // 10)
    plain: Daemon = _filled(bed, many, has_code=False)
    stores: dict[str, list[float]] = interleave(
        bed.rounds, {"copied": lambda: _store(large), "plain": lambda: _store(plain)}
    )
    moves: dict[str, list[dict[str, float]]] = interleave(
        min(bed.rounds, 3), {"large": lambda: _move(bed, large, many), "small": lambda: _move(bed, small, many // 10)}
    )
    return [
        Row(
            f"`SetSecret` with a recovery copy, among {many:,} secrets",
            Figure("keystored", stores["copied"], "ms"),
            Figure("without a recovery code", stores["plain"], "ms"),
            at_most=1.5,
        ),
        *(
            Row(
                f"`recovery {command}`, {many:,} secrets",
                Figure("keystored", [each[command] for each in moves["large"]], "s"),
                Figure(f"{many // 10:,} secrets", [each[command] for each in moves["small"]], "s"),
                at_most=12,
            )
            for command in ("new-code", "export", "restore")
        ),
    ]
