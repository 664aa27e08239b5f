"""TPM keys. Without a resource manager a chip serves one program at a time, so each has it for its turn alone."""

import contextlib
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from support.client import Client
from support.daemon import Daemon
from support.programs import program
from support.relay import Command
from support.users import ALICE, BOB

from . import peers
from .bed import Bed
from .drivers import Clients, Round
from .figures import Figure, Row, interleave

# What a real chip might take, in seconds.
COMMAND_TIME: float = 0.02
FLOODERS: int = 16


@contextlib.contextmanager
def _running(daemon: Daemon, tcti: str) -> Iterator[None]:
    daemon.tcti = tcti
    daemon.start()
    yield
    daemon.stop()


def beside_tpm2_pkcs11(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon("tpm")
    direct, relayed = daemon.tpm.tcti, daemon.relay.tcti
    token: dict[str, str] = peers.tpm2_pkcs11(bed, daemon.tpm)

    def our_clients() -> Clients:
        return Clients("module", program("libkeystored-pkcs11.so"), peers.LABEL, environment=daemon.environment)

    @contextlib.contextmanager
    def their_clients(tcti: str) -> Iterator[Clients]:
        environment: dict[str, str] = token | {"TPM2_PKCS11_TCTI": tcti}
        with Clients("module", peers.TPM2_PKCS11, peers.LABEL, environment=environment) as clients:
            yield clients
        daemon.tpm.flush()

    def our_rate() -> float:
        with _running(daemon, direct), our_clients() as clients:
            return clients.round(bed.seconds).rate

    def their_rate() -> float:
        with their_clients(direct) as clients:
            return clients.round(bed.seconds).rate

    def our_first() -> float:
        # The daemon is up, as it is from boot on, and has never loaded the key.
        with _running(daemon, relayed):
            start: float = time.monotonic()
            with our_clients() as clients:
                return (clients.first_done - start) * 1000

    def their_first() -> float:
        start: float = time.monotonic()
        with their_clients(relayed) as clients:
            return (clients.first_done - start) * 1000

    with _running(daemon, relayed):
        daemon.client.create(f"pkcs11/{peers.LABEL}")
        with our_clients() as clients, daemon.relay.recording() as commands:
            warm: Round = clients.round(bed.seconds)
    rates: dict[str, list[float]] = interleave(bed.rounds, {"keystored": our_rate, "tpm2-pkcs11": their_rate})
    daemon.relay.delay(None, COMMAND_TIME)
    firsts: dict[str, list[float]] = interleave(bed.rounds, {"keystored": our_first, "tpm2-pkcs11": their_first})
    rate, their = (Figure(name, values, "/s") for name, values in rates.items())
    first, other = (Figure(name, values, "ms") for name, values in firsts.items())
    return [
        Row("Signatures with a `tpm` key", rate, their, at_least=1.3),
        Row("TPM commands for each", Figure("keystored", [len(commands) / len(warm.times)], ""), at_most=1),
        Row("A new process's first, at 20 ms a command", first, other, at_most=1 / 8),
    ]


def flood(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon("tpm").start()
    flooders: list[Client] = [daemon.connect(ALICE) for _ in range(FLOODERS)]
    other: Client = daemon.connect(BOB)
    flooders[0].create("key")
    # Another kind of command, so that the relay's record tells the two apart.
    other.create("key", "hmacSha256")
    daemon.relay.delay(None, COMMAND_TIME)
    over: threading.Event = threading.Event()

    def keep_signing(client: Client) -> None:
        while not over.is_set():
            client.sign("key", b"flood")

    def waited() -> float:
        time.sleep(COMMAND_TIME * 2.3)
        # The command that is under way counts too.
        start: int = len(daemon.relay.exchanges) - 1
        other.sign("key", b"other")
        codes: list[int] = [exchange.code for exchange in daemon.relay.exchanges[start:]]
        return codes[: codes.index(Command.HMAC, 1)].count(Command.SIGN)

    with ThreadPoolExecutor(FLOODERS) as pool:
        floods: list[Future[None]] = [pool.submit(keep_signing, client) for client in flooders]
        try:
            worst: list[float] = [max(waited() for _ in range(5 * bed.rounds))]
        finally:
            over.set()
    for each in floods:
        each.result()
    return [
        Row("A flooding uid's requests that another waits for, at worst", Figure("keystored", worst, ""), at_most=2)
    ]
