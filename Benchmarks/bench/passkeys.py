"""Finding one site's passkey among many."""

import contextlib
import time
from functools import partial

from fido2 import cbor

from support.daemon import Daemon
from support.gates import BY_PASSCODE, WHEN_UNLOCKED
from support.passkeys import CBOR, HASH, Authenticator, Connection, descriptors

from .bed import Bed
from .figures import Figure, Row, interleave

PROBES: int = 200


def _serving(bed: Bed, count: int) -> tuple[Connection, bytes]:
    """An authenticator with a passkey for each of `count` sites, and a probe for the one in the middle."""
    daemon: Daemon = bed.daemon().start()
    authenticator = bed.cleanup.enter_context(contextlib.closing(Authenticator(daemon))).start()
    ids: list[str] = [
        daemon.client.create(
            f"passkeys/{number}.example/0",
            policy=BY_PASSCODE | WHEN_UNLOCKED,
            attributes={"site": f"{number}.example", "user.id": "01", "user.name": "alice", "discoverable": "yes"},
        )["id"]
        for number in range(count)
    ]
    probe = {1: f"{count // 2}.example", 2: HASH, 3: descriptors(bytes.fromhex(ids[count // 2])), 5: {"up": False}}
    return authenticator.connect(), b"\x02" + cbor.encode(probe)


def _milliseconds(connection: Connection, probe: bytes) -> float:
    channel: int = connection.open_channel()
    start: float = time.monotonic()
    for _ in range(PROBES):
        connection.send(channel, CBOR, probe)
        assert connection.receive()[2][0] == 0
    return (time.monotonic() - start) * 1000 / PROBES


def finding(bed: Bed) -> list[Row]:
    count: int = bed.size(10_000)
    stores = {"keystored": _serving(bed, count), "10 passkeys": _serving(bed, 10)}
    times = interleave(bed.rounds * 3, {name: partial(_milliseconds, *store) for name, store in stores.items()})
    many, few = (Figure(name, values, "ms") for name, values in times.items())
    return [Row(f"Finding a site's passkey among {count:,}", many, few, at_most=1.2)]
