"""How many commands reach the chip behind the resource manager. On a real chip they are nearly all of the time."""

import itertools
import time
from collections.abc import Callable, Iterator

from support.client import Client
from support.daemon import Daemon
from support.gates import PASSCODE, PIN, create_with_pin

from . import peers
from .bed import Bed
from .drivers import Clients
from .figures import Figure, Row

# More than a connection can hold.
KEYS: int = 8


def _counted(daemon: Daemon, work: Callable[[], object]) -> int:
    with daemon.manager.recording() as commands:
        work()
        # The daemon may still flush after its reply.
        time.sleep(0.1)
    return len(commands)


def _steady(bed: Bed, daemon: Daemon, request: Callable[[], object], times: int = KEYS) -> Figure:
    """The mean of each round of requests, after a round that settles the daemon."""
    totals: list[int] = [_counted(daemon, lambda: [request() for _ in range(times)]) for _ in range(1 + bed.rounds)]
    return Figure("keystored", [total / times for total in totals[1:]], "")


def _of_tpm2_pkcs11(bed: Bed, daemon: Daemon) -> tuple[Figure, Figure]:
    """For a new process's first signature, and for each later one."""
    token: dict[str, str] = peers.tpm2_pkcs11(bed, daemon.tcti)
    first: list[float] = []
    later: list[float] = []
    for _ in range(bed.rounds):
        with (
            daemon.manager.recording() as commands,
            Clients("module", peers.TPM2_PKCS11, peers.LABEL, environment=token) as clients,
        ):
            first.append(len(commands))
            signatures: int = len(clients.round(bed.seconds / 10).times)
            later.append((len(commands) - first[-1]) / signatures)
    return Figure("tpm2-pkcs11, new process", first, ""), Figure("tpm2-pkcs11", later, "")


def for_each_request(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon("tpm")
    daemon.tpm.measure()
    their_first, their_later = _of_tpm2_pkcs11(bed, daemon)
    client: Client = daemon.start().client
    aliases: Iterator[str] = itertools.cycle([client.create(str(number))["alias"] for number in range(KEYS)])
    client.create("pcr", policy={"pcrs": [7]})
    create_with_pin(client, "pin")

    def sign(alias: str = "0", pin: bytes | None = None) -> None:
        client.sign(alias, b"message", pin=pin)

    def unlock() -> None:
        client.lock()
        client.unlock(PASSCODE)

    same: Figure = _steady(bed, daemon, sign)
    bed.wait_until_idle(daemon)
    after_idling: Figure = Figure("keystored", [_counted(daemon, sign)], "")
    other: Figure = _steady(bed, daemon, lambda: sign(next(aliases)))
    pcr: Figure = _steady(bed, daemon, lambda: sign("pcr"))
    pin: Figure = _steady(bed, daemon, lambda: sign("pin", PIN), times=2)
    client.set_passcode(PASSCODE)
    return [
        Row(
            "TPM commands for a signature with the key used last",
            same,
            their_later,
            at_most=6,
            bounds_ratio=False,
            headline="TPM commands for a repeated signature",
        ),
        Row("With another key", other, their_first, at_most=30, bounds_ratio=False),
        Row("With a key bound to PCRs", pcr, at_most=24),
        Row("With a key that has a PIN", pin, at_most=80),
        Row("With the key used last, once the daemon has been idle", after_idling),
        Row("TPM commands for an unlock", _steady(bed, daemon, unlock, times=2), at_most=50),
    ]
