"""Software keys: signing with one client and with many, and making keys."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

from support.daemon import Daemon
from support.programs import program

from . import peers
from .bed import Bed
from .drivers import Clients, Round
from .figures import Figure, Row, interleave


def _rounds(bed: Bed, contestants: dict[str, Clients], stretch: int = 1) -> dict[str, list[Round]]:
    for clients in contestants.values():
        bed.cleanup.enter_context(clients).round(bed.seconds / 4)
    seconds: float = bed.seconds * stretch
    return interleave(bed.rounds, {name: partial(each.round, seconds) for name, each in contestants.items()})


def _rates(results: dict[str, list[Round]]) -> list[Figure]:
    return [Figure(name, [each.rate for each in rounds], "/s") for name, rounds in results.items()]


def _daemon(bed: Bed) -> Daemon:
    daemon: Daemon = bed.daemon().start()
    for prefix in ("", "pkcs11/", "ssh/"):
        daemon.client.create(prefix + peers.LABEL)
    return daemon


def one_client(bed: Bed, work: str = "Signatures, one client on the socket") -> list[Row]:
    daemon: Daemon = _daemon(bed)
    token: dict[str, str] = peers.softhsm(bed)
    agent: Path = bed.path("agent")
    bed.serve(agent, program("keystorectl"), "ssh-agent", "--socket", agent, environment=daemon.environment)
    ours: Path = program("libkeystored-pkcs11.so")
    contestants: dict[str, Clients] = {
        "keystored, socket": Clients("socket", daemon.socket, peers.LABEL),
        "keystored, KeystoreClient": Clients("client", daemon.socket, peers.LABEL),
        "keystored, PKCS#11 module": Clients("module", ours, peers.LABEL, environment=daemon.environment),
        "keystored, SSH agent": Clients("agent", agent),
        "OpenSSL in-process": Clients("openssl"),
        "SoftHSM2 in-process": Clients("module", peers.SOFTHSM, peers.LABEL, environment=token),
        "SoftHSM2 behind p11-kit": Clients(
            "module", peers.P11_KIT_CLIENT, peers.LABEL, environment=peers.p11_kit(bed, token)
        ),
        "ssh-agent": Clients("agent", peers.ssh_agent(bed)),
    }
    socket, client, module, our_agent, openssl, softhsm, p11_kit, ssh_agent = _rates(_rounds(bed, contestants))
    return [
        Row(work, socket, ssh_agent, at_least=6, headline="A program signs, and waits each time"),
        Row("", socket, p11_kit, at_least=2.5),
        Row("", socket, softhsm, at_least=1.1),
        Row("", socket, openssl),
        Row("Through `KeystoreClient`", client, socket, at_least=0.8),
        Row("Through the PKCS#11 module", module, socket, at_least=0.8),
        Row("Through the SSH agent", our_agent, ssh_agent, at_least=2),
    ]


def one_core(bed: Bed) -> list[Row]:
    """Without the cost of waking an idle core, which in a virtual machine swings with the load of its host."""
    cores: set[int] = os.sched_getaffinity(0)
    bed.cleanup.callback(os.sched_setaffinity, 0, cores)
    os.sched_setaffinity(0, {min(cores)})
    first, *others = one_client(bed, "Signatures, with client and server on one core")
    return [replace(first, at_least=4.5, headline=None), *others]


def under_way(bed: Bed) -> list[Row]:
    daemon: Daemon = _daemon(bed)
    token: dict[str, str] = peers.softhsm(bed)
    ours: Path = program("libkeystored-pkcs11.so")
    contestants: dict[str, Clients] = {
        "keystored, 32 under way": Clients("socket-many", daemon.socket, peers.LABEL),
        "keystored, 32 tasks": Clients("client-tasks", daemon.socket, peers.LABEL),
        "keystored, many digests": Clients("client-digests", daemon.socket, peers.LABEL),
        "keystored, 8 threads": Clients("module-threads", ours, peers.LABEL, environment=daemon.environment),
        "OpenSSL in-process": Clients("openssl"),
        "SoftHSM2 in-process": Clients("module", peers.SOFTHSM, peers.LABEL, environment=token),
        "SoftHSM2, 8 threads": Clients("module-threads", peers.SOFTHSM, peers.LABEL, environment=token),
    }
    socket, tasks, digests, threads, openssl, softhsm, their_threads = _rates(_rounds(bed, contestants))
    return [
        Row(
            "Signatures, 32 under way on one connection",
            socket,
            softhsm,
            at_least=2.5,
            headline="It keeps 32 signatures under way",
        ),
        Row("", socket, openssl, at_least=0.8),
        Row("From 32 tasks of `KeystoreClient`", tasks, softhsm, at_least=2.5),
        Row("", tasks, openssl, at_least=0.8),
        Row("From its `sign(digests:)`", digests, softhsm, at_least=2.5),
        Row("", digests, openssl, at_least=0.8),
        Row("Through the PKCS#11 module, 8 threads", threads, their_threads, at_least=1.3),
    ]


def many_clients(bed: Bed) -> list[Row]:
    daemon: Daemon = _daemon(bed)
    served: dict[str, str] = peers.p11_kit(bed, peers.softhsm(bed))
    count: int = 4 if bed.is_quick else 64
    results: dict[str, list[Round]] = _rounds(
        bed,
        {
            "keystored": Clients("socket", daemon.socket, peers.LABEL, count=count),
            "p11-kit": Clients("module", peers.P11_KIT_CLIENT, peers.LABEL, environment=served, count=count),
            "one client": Clients("socket", daemon.socket, peers.LABEL),
        },
        stretch=3,
    )
    many, _, one = _rates(results)
    ours, theirs, _ = (Figure(name, [each.p99 for each in rounds], "ms") for name, rounds in results.items())
    slowest, other, _ = (
        Figure(name, [each.times[-1] / 1000 for each in rounds], "ms") for name, rounds in results.items()
    )
    return [
        Row(f"Signatures, {count} clients", many, one, at_least=1.5),
        Row("Their p99", ours, theirs, at_most=0.25),
        Row("Their slowest call", slowest, other),
    ]


def creation(bed: Bed) -> list[Row]:
    def theirs() -> Round:
        # A token slows as it fills, so each turn has a new one.
        with Clients("module-create", peers.SOFTHSM, environment=peers.softhsm(bed)) as clients:
            return clients.round(bed.seconds)

    ours: Clients = bed.cleanup.enter_context(Clients("client-create", bed.daemon().start().socket))
    made: list[Figure] = _rates(
        interleave(bed.rounds, {"keystored": partial(ours.round, bed.seconds), "SoftHSM2": theirs})
    )
    return [Row("Durable key creation", made[0], made[1], at_least=10)]
