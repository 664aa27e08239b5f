"""Runs clients, each a process of `bench-driver`, and checks the signatures that they got."""

import base64
import json
import subprocess
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.hashes import SHA256

from support.programs import DEADLINE, program

from .bed import plain_environment


def _from_raw(output: bytes) -> bytes:
    return utils.encode_dss_signature(int.from_bytes(output[:32]), int.from_bytes(output[32:]))


def _from_varlink(output: bytes) -> bytes:
    return base64.b64decode(json.loads(output)["parameters"]["signature"])


def _from_agent(output: bytes) -> bytes:
    def strings(data: bytes) -> list[bytes]:
        end: int = 4 + int.from_bytes(data[:4])
        return [data[4:end], *strings(data[end:])] if data else []

    [signature] = strings(output[5:])
    r, s = strings(strings(signature)[1])
    return utils.encode_dss_signature(int.from_bytes(r), int.from_bytes(s))


_TO_DER: dict[str, Callable[[bytes], bytes]] = {
    "openssl": bytes,
    "client": bytes,
    "client-tasks": bytes,
    "client-digests": bytes,
    "module": _from_raw,
    "module-threads": _from_raw,
    "socket": _from_varlink,
    "socket-many": _from_varlink,
    "agent": _from_agent,
}


@dataclass(frozen=True)
class Round:
    rate: float
    """A second, of all clients together."""
    times: list[int]
    """Each call's, in microseconds, in rising order."""

    @property
    def p99(self) -> float:
        """In milliseconds."""
        return self.times[len(self.times) * 99 // 100] / 1000


class Clients:
    """Once made, each has done its work once."""

    def __init__(self, work: str, *words: str | Path, environment: dict[str, str] | None = None, count: int = 1):
        self._work: str = work
        self._processes: list[subprocess.Popen[bytes]] = []
        for _ in range(count):
            process: subprocess.Popen[bytes] = subprocess.Popen(
                [program("bench-driver"), work, *words],
                env=environment or plain_environment(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
            self._processes.append(process)
            report: dict[str, Any] = self._report(process)
            self.first_done: float = report["ended"] / 1e6
            self._check(report)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.communicate(timeout=DEADLINE)

    def round(self, seconds: float) -> Round:
        start: float = time.monotonic() + 0.001 * len(self._processes)
        for process in self._processes:
            assert process.stdin
            process.stdin.write(b"%d %d\n" % (start * 1e6, seconds * 1e6))
            process.stdin.flush()
        reports: list[dict[str, Any]] = [self._report(process) for process in self._processes]
        for report in reports:
            self._check(report)
        times: list[int] = sorted(each for report in reports for each in report["times"])
        length: int = max(report["ended"] for report in reports) - min(report["began"] for report in reports)
        return Round(len(times) / length * 1e6, times)

    def _report(self, process: subprocess.Popen[bytes]) -> dict[str, Any]:
        assert process.stdout
        if not (line := process.stdout.readline()):
            raise RuntimeError(f"a client failed: {process.args!r}")
        report: dict[str, Any] = json.loads(line)
        return report

    def _check(self, report: dict[str, Any]) -> None:
        if self._work not in _TO_DER:
            return
        key = ec.EllipticCurvePublicKey.from_encoded_point(ec.SECP256R1(), base64.b64decode(report["point"]))
        # An agent hashes what it is given.
        scheme: ec.ECDSA = ec.ECDSA(SHA256() if self._work == "agent" else utils.Prehashed(SHA256()))
        for sample in map(base64.b64decode, report["samples"]):
            key.verify(_TO_DER[self._work](sample[32:]), sample[:32], scheme)
