"""Ways to kill a test's daemon at the Nth step of whatever it does next. Each is a context manager."""

import contextlib
import itertools
import subprocess
from pathlib import Path

from .programs import DEADLINE, end_process, wait_until


@contextlib.contextmanager
def after_tpm_command(daemon, number):
    """The chip runs the command, and the daemon never hears how it went."""
    numbers, process = itertools.count(1), daemon.process

    def action(command):
        response = daemon.relay.forward(command)
        if next(numbers) != number:
            return response
        process.kill()
        return b""

    daemon.relay.intercept(None, action)
    try:
        yield
    finally:
        daemon.relay.restore()


@contextlib.contextmanager
def before_system_call(daemon, number, names):
    """strace counts each thread's calls of each name apart. Attaching to the daemon takes root."""
    injection = ["-e", f"trace={names}", "-e", f"inject={names}:signal=KILL:when={number}"]
    tracer = subprocess.Popen(
        ["strace", "-fqq", "-o", daemon.folder / "trace", *injection, "-p", str(daemon.process.pid)]
    )

    def is_attached():
        assert tracer.poll() is None, "strace could not attach"
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            threads = Path(f"/proc/{daemon.process.pid}/task").iterdir()
            return all(f"TracerPid:\t{tracer.pid}\n" in (thread / "status").read_text() for thread in threads)

    try:
        wait_until(is_attached, "strace is attached")
        daemon.wait_until_blocked()
        yield
        tracer.terminate()
        tracer.wait(DEADLINE)
    finally:
        end_process(tracer)
