"""Runs the soak, prints its counts and verdicts, and exits 1 unless every promise was tested and kept.

The first half has the kills, and ends with a calm in which the last daemon fills its caches. The second half is what
resources are compared over. Power cuts would free leaked TPM handles, so they stop halfway through it.
"""

import argparse
import contextlib
import io
import os
import random
import signal
import sys
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from support.programs import DEADLINE

from . import recovery, resources
from .cast import cast
from .director import Died, Director
from .keys import KINDS, use_of
from .tally import Promise
from .world import World

Schedule = list[tuple[float, Callable[[], None]]]
USES = [use_of(kind) for kind in KINDS]
# A soak in which one of these never happened has not shown what it claims.
EVENTS = [
    *("keys made", "keys deleted", "signatures through the SSH agent", "right PINs", "prompts approved"),
    *("lock states watched", "hang-ups", "locks", "unlocks", "policy reloads", "faulty policy reloads"),
    *("secrets made", "secrets replaced", "secrets read", "secrets deleted", "secrets refused by a lock"),
    *("secrets refused by a prompt", "secrets read after a prompt", "passkeys made", "logins by passkey"),
    *("passkeys refused by a lock", "passkeys refused by a prompt", "kits exported", "recovery codes replaced"),
    *("pipelined signatures", "pipelined calls after a Lock", "pipelined calls after a DeleteKey"),
    *("TPM power cuts", "daemon kills"),
]


class Soak:
    def __init__(self, world: World, seed: int) -> None:
        self.world, self.random = world, random.Random(seed)
        self.director = Director(world, random.Random(f"{seed}/director"))
        self.clients = [
            kind(world, account, random.Random(f"{seed}/{number}"), number)
            for number, (kind, account) in enumerate(cast(world))
        ]
        self.readings: list[dict[str, int]] = []

    def run(self, seconds: float) -> None:
        director, half = self.director, seconds / 2
        director.set_the_stage()
        self._stretch(half, self._times(director.kill, 0.6 * half, 6) + self._times(director.cut_power, half, 6))
        self._stretch(half, self._times(director.cut_power, 0.5 * half, 6), is_last=True)
        resources.compare(self.world, seconds, *self.readings)
        director.check_alive()
        director.kill()
        director.audit()
        director.use_everything()
        recovery.move_to_the_spare(self.world, self.random)
        director.check_alive()

    def untested(self) -> list[str]:
        tally = self.world.tally
        promises = [promise.value for promise in Promise if not tally.checks[promise] and promise != Promise.FLAT]
        return promises + [name for name in USES + EVENTS if not tally.counts[name]]

    def _times(self, event: Callable[[], None], within: float, period: float) -> Schedule:
        return [(self.random.uniform(0, within), event) for _ in range(max(2, int(within / period)))]

    def _stretch(self, seconds: float, events: Schedule, is_last: bool = False) -> None:
        director, start = self.director, time.monotonic()
        events += self._times(director.turn_lock, seconds, 0.4)
        events += self._times(director.reload, seconds, 3) + self._times(director.reload_faulty, seconds, 3)
        with self._clients_running():
            for moment, event in sorted(events, key=lambda entry: entry[0]) + [(seconds, director.check_alive)]:
                time.sleep(max(0, start + moment - time.monotonic()))
                director.check_alive()
                # On a slow machine events fall behind, and the commonest gives way.
                if event != director.turn_lock or time.monotonic() < start + moment + 1:
                    event()
            while is_last and self.untested() and time.monotonic() < start + seconds + DEADLINE:
                director.check_alive()
                director.turn_lock()
                time.sleep(0.5)
        director.hang_up()
        resources.wait_for_rest(self.world.daemon)
        director.audit()
        director.hang_up()
        self.readings.append(resources.measure(self.world))

    @contextlib.contextmanager
    def _clients_running(self) -> Iterator[None]:
        stop = threading.Event()
        threads = [threading.Thread(target=client.run, args=[stop]) for client in self.clients]
        self.world.agent.start()
        self.world.authenticator.start()
        for thread in threads:
            thread.start()
        try:
            yield
        finally:
            stop.set()
            for thread in threads:
                thread.join()
        self.director.check_alive()
        self.world.agent.stop()
        self.world.authenticator.close()


def report(soak: Soak) -> bool:
    """Returns whether the soak has passed."""
    tally = soak.world.tally
    for purpose in ["sign", "seal", "agree", "decrypt"]:
        total = sum(tally.counts[use] for use in USES if use.startswith(purpose))
        print(f"{f'results of {purpose} keys':36}{total:>10,}")
    for name in EVENTS:
        print(f"{name:36}{tally.counts[name]:>10,}")
    if len(soak.readings) == 2:
        print(f"\n{'At rest':36}{'halfway':>10}{'end':>10}")
        for name in soak.readings[0]:
            print(f"{name:36}" + "".join(f"{reading[name]:>10,}" for reading in soak.readings))
    print(f"\n{'Promise':36}{'checks':>10}{'breaches':>10}")
    for promise in Promise:
        print(f"{promise.value:36}{tally.checks[promise]:>10,}{len(tally.breaches.get(promise, [])):>10,}")
    for promise, details in tally.breaches.items():
        for detail in list(dict.fromkeys(details))[:8]:
            print(f"BREACH of '{promise.value}': {detail}")
    if untested := soak.untested():
        print(f"NEVER TESTED: {'; '.join(untested)}")
    return not tally.breaches and not untested


def main() -> None:
    parser = argparse.ArgumentParser(prog="soak", description=__doc__)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if options.seconds < 10:
        parser.error("--seconds must be at least 10")
    if os.geteuid() != 0:
        parser.error("the clients are several users, so run it as root")
    # Each wait has its own deadline. This one bounds their sum, and ends the run as an interruption would.
    signal.signal(signal.SIGALRM, lambda *_: sys.exit("soak: it overran its time"))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("soak: it was stopped"))
    signal.alarm(options.seconds + 5 * DEADLINE)

    with tempfile.TemporaryDirectory(prefix="keystored-soak-", dir="/var/tmp") as folder:
        os.chmod(folder, 0o711)
        cleanup = contextlib.ExitStack()
        try:
            soak = Soak(World(Path(folder), cleanup), options.seed)
            print(f"{len(soak.clients)} clients for {options.seconds} s, with seed {options.seed}\n", flush=True)
            try:
                soak.run(options.seconds)
            except Exception:
                soak.world.tally.check(Promise.ERRORS, False, f"the soak ended early: {traceback.format_exc(-3)}")
                with contextlib.suppress(Died):
                    soak.director.check_alive()
            if not report(soak):
                world = soak.world
                print("", world.daemon.log[-4000:], world.agent.log[-1000:], world.authenticator.log[-1000:], sep="\n")
                sys.exit("soak: failed")
        finally:
            # Programs print their whole logs as they end.
            with contextlib.redirect_stdout(io.StringIO()):
                cleanup.close()


if __name__ == "__main__":
    main()
