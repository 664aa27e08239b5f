"""Large files, and a large vault."""

import filecmp
import os
import time
from collections.abc import Callable
from pathlib import Path

from support.daemon import Daemon
from support.programs import program, run
from support.vault import FIELD, RECORD, VALUE, Vault

from .bed import Bed
from .drivers import Clients
from .figures import Figure, Row, interleave


def _random_file(bed: Bed) -> Path:
    path: Path = bed.path("plain")
    with path.open("wb") as file:
        for _ in range(bed.size(1000)):
            file.write(os.urandom(1_000_000))
    return path


def sealing(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon().start()
    daemon.client.create("key", "aes256")
    plain, sealed, opened = _random_file(bed), bed.path("sealed"), bed.path("opened")

    def speed(*words: str | Path) -> Callable[[], float]:
        def measure() -> float:
            opened.unlink(missing_ok=True)
            os.sync()
            start: float = time.monotonic()
            # Through the shell, so that neither waits for the disk. `-o` would, and openssl never does.
            run("sh", "-c", '"$@" >"$0"', opened, *words, env=daemon.environment)
            return plain.stat().st_size / 1e6 / (time.monotonic() - start)

        return measure

    ctl: Path = program("keystorectl")
    speed(ctl, "seal", "key", plain)()
    opened.rename(sealed)
    speed(ctl, "unseal", "key", sealed)()
    assert filecmp.cmp(plain, opened, shallow=False), "the file did not come back"
    speeds: dict[str, list[float]] = interleave(
        bed.rounds,
        {
            "seal": speed(ctl, "seal", "key", plain),
            "unseal": speed(ctl, "unseal", "key", sealed),
            "`openssl enc`": speed("openssl", "enc", "-aes-256-ctr", "-K", "00" * 32, "-iv", "00" * 16, "-in", plain),
        },
    )
    seal, unseal, openssl = (Figure(name, values, "MB/s") for name, values in speeds.items())
    return [
        Row(f"`keystorectl seal`, {bed.size(1000):,} MB", seal, openssl, at_least=0.8),
        Row("`keystorectl unseal`", unseal, openssl, at_least=0.8),
    ]


def vault(bed: Bed) -> list[Row]:
    daemon: Daemon = bed.daemon().start()
    large, small = (Vault(bed.path("home"), daemon) for _ in range(2))
    for each in (large, small):
        each.init_local("--insecure-allow-software")
    for number in range(9):
        small.put(f"record {number}", FIELD, VALUE)
    count: int = bed.size(100_000)
    _, key_file = large.secret_options(**large.quickly)
    with Clients("vault-fill", large.path, key_file, environment=large.environment) as filler:
        for _ in range(count // 1000 - 1):
            filler.round(0)

    # The recovery key needs no KDF, whose fixed cost would hide the vault's own.
    def read(one: Vault) -> float:
        start: float = time.monotonic()
        assert one.run("get", RECORD, FIELD, **one.quickly).stdout == VALUE
        return (time.monotonic() - start) * 1000

    def peak(one: Vault, *arguments: str | Path) -> float:
        report: Path = bed.path("peak")
        one.run(*arguments, under=("time", "--format=%M", f"--output={report}"), **one.quickly)
        return int(report.read_text()) * 1024 / 1e6

    reads = interleave(bed.rounds * 3, {"keystored": lambda: read(large), "10 records": lambda: read(small)})
    ours, few = (Figure(name, values, "ms") for name, values in reads.items())
    plain, copy = _random_file(bed), bed.path("copy")
    memory: float = max(peak(small, "add-file", "document", plain), peak(small, "cat", "document", "-o", copy))
    assert filecmp.cmp(plain, copy, shallow=False), "the document did not come back"
    return [
        Row(f"Open a vault of {count:,} records and read one", ours, few, at_most=1.5),
        Row(f"Peak memory to list a vault of {count:,} records", Figure("", [peak(large, "list")], "MB"), at_most=40),
        Row(f"Peak memory to add and read {bed.size(1000):,} MB", Figure("", [memory], "MB"), at_most=30),
    ]
