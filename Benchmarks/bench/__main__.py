"""Runs the benchmarks and prints their table. A whole run also rewrites the table and the chart in the docs."""

import argparse
import contextlib
import io
import os
import platform
import re
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from support.programs import CHECKOUT

from . import (
    chart,
    commands,
    files,
    identities,
    keyrings,
    logins,
    machines,
    passkeys,
    recovery,
    scale,
    signing,
    tools,
    tpm,
)
from .bed import Bed
from .figures import Figure, Row, table

BENCHMARKS: dict[str, Callable[[Bed], list[Row]]] = {
    "signing": signing.one_client,
    "one-core": signing.one_core,
    "under-way": signing.under_way,
    "tls": tools.nginx,
    "command": tools.signing_command,
    "clients": signing.many_clients,
    "creation": signing.creation,
    "commands": commands.for_each_request,
    "tpm": tpm.beside_tpm2_pkcs11,
    "flood": tpm.flood,
    "keys": scale.many_keys,
    "users": scale.busy_users,
    "policy": scale.long_policy,
    "idle": scale.idle,
    "secrets": keyrings.beside_gnome_keyring,
    "passkeys": passkeys.finding,
    "recovery": recovery.copies,
    "sealing": files.sealing,
    "vault": files.vault,
    "logins": logins.logins,
    "machines": machines.fleet,
    "identities": identities.listing,
}
PAGE: Path = CHECKOUT / "docs/performance.md"


def measure(name: str, is_quick: bool) -> list[Row]:
    print(f"Measuring {name}", file=sys.stderr)
    # Daemons print their logs as they end, which matter only after a failure.
    logs: io.StringIO = io.StringIO()
    try:
        # /var/tmp is on a disk, where /tmp may be in memory.
        with (
            contextlib.redirect_stdout(logs),
            tempfile.TemporaryDirectory(prefix="keystored-bench-", dir="/var/tmp") as folder,
            contextlib.ExitStack() as cleanup,
        ):
            os.chmod(folder, 0o711)
            return BENCHMARKS[name](Bed(Path(folder), cleanup, is_quick))
    except BaseException:
        print(logs.getvalue()[-4000:], file=sys.stderr)
        raise


def hardware() -> str:
    models: list[str] = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    processor: str = models[0] if models else platform.machine()
    system: str = platform.freedesktop_os_release()["PRETTY_NAME"]
    kernel: str = ".".join(platform.release().split(".")[:2])
    return f"Measured on {len(os.sched_getaffinity(0))} cores of {processor}, with {system} and Linux {kernel}.\n"


def _rewrite(page: str, part: str, text: str) -> str:
    start, end = f"<!-- `make bench` writes {part} from here -->\n", "<!-- to here -->\n"
    begin: int = page.index(start)
    return f"{page[:begin]}{start}\n{text}\n{page[page.index(end, begin) :]}"


def record(rows: list[Row], signing_rows: list[Row]) -> None:
    leading: str = table([replace(row, work=row.headline) for row in rows if row.headline])
    page: str = _rewrite(PAGE.read_text(), "the headlines", f"{leading}\n{hardware()}")
    PAGE.write_text(_rewrite(page, "the table", table(rows)))
    rates: dict[str, Figure] = {each.name: each for row in signing_rows for each in (row.ours, row.other) if each}
    PAGE.with_suffix(".svg").write_text(chart.draw(list(rates.values())))


def main() -> None:
    parser: argparse.ArgumentParser = argparse.ArgumentParser(prog="make bench BENCH_FLAGS=", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=BENCHMARKS, metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--quick", action="store_true", help="only show that the benchmarks work")
    options: argparse.Namespace = parser.parse_args()
    names: list[str] = options.only or list(BENCHMARKS)
    if {"flood", "keys", "users"} & set(names) and os.geteuid() != 0:
        parser.error("flood, keys and users act as several users. Run as root, or name the others with --only.")
    results: dict[str, list[Row]] = {name: measure(name, options.quick) for name in names}
    rows: list[Row] = [row for each in results.values() for row in each]
    print(f"{hardware()}\n{table(rows)}")
    if not options.only and not options.quick:
        record(rows, results["signing"])


main()
