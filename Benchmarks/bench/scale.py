"""The daemon with many keys, with many users, and with nothing to do."""

import itertools
import os
import resource
import selectors
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from support.client import Client, accepts_connections, connect
from support.daemon import Daemon
from support.programs import program, run
from support.users import ALICE

from .bed import Bed, megabytes, status_number
from .figures import Figure, Row, interleave


def _store(bed: Bed, keys: int) -> Daemon:
    """Filled in memory, where a sync costs nothing, and then moved to the disk."""
    daemon: Daemon = bed.daemon()
    home: Path = daemon.state
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        daemon.state = Path(folder) / "state"
        client = daemon.start().client
        for number in range(keys):
            client.create(f"key-{number}")
        daemon.stop()
        daemon.state = Path(shutil.copytree(daemon.state, home))
    return daemon


def many_keys(bed: Bed) -> list[Row]:
    def start_and_sign(daemon: Daemon) -> float:
        start: float = time.monotonic()
        daemon.start(wait=False)
        while not accepts_connections(daemon.socket):
            assert daemon.process.poll() is None, daemon.log
            time.sleep(0.0002)
        daemon.client.sign("key-7", b"first")
        taken: float = time.monotonic() - start
        daemon.stop()
        return taken * 1000

    count: int = bed.size(100_000)
    large, small = _store(bed, count), _store(bed, 10)
    starts = interleave(
        bed.rounds * 3, {"keystored": lambda: start_and_sign(large), "10 keys": lambda: start_and_sign(small)}
    )
    client = large.start().client
    for alias in client.aliases():
        client.sign(alias, b"each")
    ours, few = (Figure(name, values, "ms") for name, values in starts.items())
    peak: Figure = Figure("keystored", [megabytes(large.process.pid, "VmHWM")], "MB")
    stores: dict[str, Daemon] = {"keystored": large, f"{count // 10:,} keys": _store(bed, count // 10).start()}
    return [
        Row(f"Start and first signature, {count:,} keys", ours, few, at_most=1.5),
        Row("Peak memory after listing and using them all", peak, at_most=40),
        *_long_list(bed, stores),
        *_first_passcode(bed, stores),
    ]


def _compare(bed: Bed, stores: dict[str, Daemon], unit: str, measure: Callable[[Daemon], float]) -> list[Figure]:
    results = interleave(bed.rounds, {name: partial(measure, daemon) for name, daemon in stores.items()})
    return [Figure(name, values, unit) for name, values in results.items()]


def _long_list(bed: Bed, stores: dict[str, Daemon]) -> Iterator[Row]:
    def peak(options: list[str], daemon: Daemon) -> float:
        report: Path = bed.path("peak")
        run("time", "--format=%M", f"--output={report}", program("keystorectl"), *options, env=daemon.environment)
        return int(report.read_text()) * 1024 / 1e6

    for options in (["list"], ["list", "--json"], ["doctor"]):
        many, few = _compare(bed, stores, "MB", partial(peak, options))
        yield Row(f"Peak memory of `keystorectl {' '.join(options)}`", many, few, at_most=40, bounds_ratio=False)


def _first_passcode(bed: Bed, stores: dict[str, Daemon]) -> Iterator[Row]:
    uids: Iterator[int] = itertools.count(ALICE)

    def cost(meter: Callable[[Daemon], float], daemon: Daemon) -> float:
        newcomer: Client = daemon.connect(next(uids))
        newcomer.create("key")
        before: float = meter(daemon)
        newcomer.set_passcode(b"correct horse")
        return meter(daemon) - before

    def kilobytes_written(daemon: Daemon) -> float:
        return status_number(Path(f"/proc/{daemon.process.pid}"), "wchar", file="io") / 1000

    many, few = _compare(bed, stores, "ms", partial(cost, lambda _: time.monotonic() * 1000))
    yield Row("Another user's first passcode", many, few, at_most=1.5)
    many, few = _compare(bed, stores, "kB", partial(cost, kilobytes_written))
    yield Row("What it writes", many, few, at_most=1.5)


def busy_users(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon().start()

    def connect_as(uid: int) -> Client:
        os.seteuid(uid)
        try:
            client: Client = bed.cleanup.enter_context(Client(connect(daemon.socket)))
            client.status()
        finally:
            os.seteuid(0)
        return client

    def seconds_spent() -> float:
        fields: list[str] = Path(f"/proc/{daemon.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def cost(users: list[Client]) -> float:
        calls, before, end = len(users), seconds_spent(), time.monotonic() + 2 * bed.seconds
        with selectors.DefaultSelector() as waiting:
            for user in users:
                waiting.register(user.socket, selectors.EVENT_READ, user)
                user.send("ListKeys")
            while time.monotonic() < end:
                for ready, _ in waiting.select():
                    ready.data.receive()
                    ready.data.send("ListKeys")
                    calls += 1
        for user in users:
            user.receive()
        return (seconds_spent() - before) * 1e6 / calls

    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    everyone: list[Client] = [connect_as(ALICE + number) for number in range(bed.size(1000))]
    costs = interleave(bed.rounds, {"keystored": lambda: cost(everyone), "10 users": lambda: cost(everyone[:10])})
    many, few = (Figure(name, values, "µs") for name, values in costs.items())
    return [Row(f"Processor time for a call, beside {len(everyone):,} busy users", many, few, at_most=3)]


def long_policy(bed: Bed) -> list[Row]:
    def reading(sections: int) -> Callable[[], float]:
        (folder := bed.path("policies")).mkdir()
        (folder / "apps.conf").write_text("".join(f"[App a{n}]\nAppId=org.example.A{n}\n" for n in range(sections)))

        def read() -> float:
            start: float = time.monotonic()
            run(program("keystorectl"), "policy", "check", folder)
            return (time.monotonic() - start) * 1000

        return read

    count: int = bed.size(20_000)
    times = interleave(bed.rounds, {"keystored": reading(count), f"{count // 10:,} sections": reading(count // 10)})
    many, few = (Figure(name, values, "ms") for name, values in times.items())
    return [Row(f"`keystorectl policy check`, {count:,} sections", many, few, at_most=12)]


def idle(bed: Bed) -> list[Row]:
    def switches(daemon: Daemon) -> int:
        threads: list[Path] = list(Path(f"/proc/{daemon.process.pid}/task").iterdir())
        kinds: tuple[str, str] = ("voluntary_ctxt_switches", "nonvoluntary_ctxt_switches")
        return sum(status_number(thread, kind) for thread in threads for kind in kinds)

    daemons: list[Daemon] = [bed.daemon(backend).start() for backend in ("file", "tpm")]
    for daemon in daemons:
        daemon.client.create("key")
        daemon.client.sign("key", b"once")
    bed.wait_until_idle(daemons[1])
    # Start-up ends with one more look for the system bus.
    time.sleep(1)
    seconds: float = 70 * bed.seconds / (5 if bed.is_quick else 1)
    before: int = sum(map(switches, daemons))
    time.sleep(seconds)
    wakings: Figure = Figure("keystored", [sum(map(switches, daemons)) - before], "")
    return [
        *(
            Row(f"Idle memory, {each.backend} backend", Figure("", [megabytes(each.process.pid)], "MB"), at_most=15)
            for each in daemons
        ),
        Row(
            "Of that, not pages of files",
            Figure("", [megabytes(daemons[1].process.pid, "RssAnon")], "MB"),
            at_most=4,
            headline="An idle daemon's memory that is not pages of files",
        ),
        Row(f"Their wake-ups in {seconds:g} s", wakings, at_most=0),
    ]
