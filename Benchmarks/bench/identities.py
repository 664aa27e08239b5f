"""The memory that `devicebind-server identity list` takes, for few identities and for many."""

from pathlib import Path

from support.programs import program, run
from support.relying_party import Server

from .bed import Bed
from .figures import Figure, Row


def _peaks(bed: Bed, count: int) -> Figure:
    """The larger of the table's and the JSON's."""
    server: Server = Server(bed.path("server"), None)
    server.start().stop()
    server.sql(
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
        "INSERT INTO identities (id, identifier, traits, created) "
        "SELECT printf('%08x-0000-4000-8000-000000000000', n), n || '@example.org', '{}', "
        "0 FROM numbers"
    )
    report: Path = bed.path("peak")
    peaks: list[float] = []
    for form in [], ["--json"]:
        words: list[str | Path] = [program("devicebind-server"), "identity", "list", *form, *server.options()]
        assert run("time", "--format=%M", f"--output={report}", *words).stdout.count(b"@example.org") == count
        peaks.append(int(report.read_text()) * 1024 / 1e6)
    return Figure(f"{count:,} identities", [max(peaks)], "MB")


def listing(bed: Bed) -> list[Row]:
    many, few = (_peaks(bed, bed.size(count)) for count in (100_000, 10_000))
    return [Row(f"Peak memory to list {many.name}", many, few, at_most=40, bounds_ratio=False)]
