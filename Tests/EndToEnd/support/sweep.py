"""Spoils the Nth step of one of the daemon's operations, for every N, and accepts only the old state or the new.

Under `make test-sweeps`, which sets KEYSTORED_ALL_FAULTS, each N gets every kind of fault. Otherwise it gets one, and
the kinds take turns.
"""

import contextlib
import enum
import itertools
import os
import signal
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import pytest

from .client import VarlinkError, accepts_connections
from .faulty_disk import Fault, FaultyDisk
from .gates import ALWAYS, NO_DELAYS, WHEN_UNLOCKED, create_with_pin
from .judges import assert_signs, wait_for_recovery
from .programs import DEADLINE, c_library, wait_until
from .relay import Response, failure
from .store import StolenStore
from .survey import survey

IS_EXHAUSTIVE = bool(os.environ.get("KEYSTORED_ALL_FAULTS"))


def sampled(*values, is_sample):
    """A test's parameters. Only a sample of the sweeps runs in `make test`."""
    return pytest.param(*values, marks=pytest.mark.sample if is_sample else pytest.mark.long)


class ChipFault(enum.Enum):
    """What happens at the Nth TPM command."""

    ERROR = "it is not run, and the reply is an error"
    BROKEN = "it and all later ones are not run, and the replies are errors"
    LOST_REPLY = "it runs, and the reply is lost"
    KILL = "it runs, and the daemon is killed"


@dataclass
class Operation:
    """Each function takes the `Rig`. States are given as changes to the facts of a `survey`; None removes a fact."""

    perform: Callable
    new: dict | Callable = field(default_factory=dict)
    given: Sequence[Callable] = ()
    # What a failed call may also leave, in whole or in part: a guess that was counted before it was tested.
    counted: dict = field(default_factory=dict)
    # The error that is the call's proper answer.
    answer: str | None = None
    # More facts for the survey.
    look: Callable = lambda _: {}
    # The wrappings of which the new state's files may hold no piece.
    erases: Sequence[str] = ()
    needs_endorsement: bool = False
    starts: bool = False


class Rig:
    """A daemon on a faulty disk, with the keys `plain` and `gated`, that can be put back to an earlier moment."""

    def __init__(self, daemon):
        self.daemon, self.disk, self.known = daemon, FaultyDisk(daemon.state), {}
        daemon.variables = self.disk.variables
        daemon.variables["LD_PRELOAD"] += f":{c_library('cheap_argon2')}"
        daemon.set_policy(NO_DELAYS).start()
        self.create("plain", policy=ALWAYS)
        self.create("gated", policy=WHEN_UNLOCKED)

    @property
    def client(self):
        return self.daemon.client

    def create(self, alias, **options):
        self.known[alias] = self.client.create(alias, **options)

    def start(self):
        """Raises ConnectionError if the daemon ends instead."""
        process = self.daemon.start(wait=False).process
        wait_until(lambda: accepts_connections(self.daemon.socket) or process.poll() is not None, "it starts or ends")
        if process.poll() is not None:
            raise ConnectionError

    def halt(self):
        if self.daemon.process:
            self.daemon.stop(signal.SIGKILL)

    def moment(self, fault=Fault.KILL):
        return self.disk.image(fault), self._chip_memory(), dict(self.known)

    def return_to(self, moment):
        image, memory, known = moment
        self.halt()
        self.disk.restore(image)
        self.known = dict(known)
        if memory != self._chip_memory():
            self.daemon.tpm.power_off()
            self._chip_file.write_bytes(memory)
            self.daemon.tpm.power_on()

    @contextlib.contextmanager
    def spoiling(self, number, fault):
        """Yields a list that is not empty afterwards if the step was reached."""
        relay, reached = self.daemon.relay, []
        if isinstance(fault, Fault):
            self.disk.spoil(number, fault)
        else:
            relay.intercept(None, relay.forward, times=number - 1)
            times = None if fault is ChipFault.BROKEN else 1
            rule = relay.intercept(None, lambda command: self._spoil_command(command, fault), times)
        yield reached
        if self.daemon.process and self.daemon.process.poll() is None:
            self.daemon.wait_until_blocked()
        if relay:
            relay.restore()
        if self.disk.mend() if isinstance(fault, Fault) else rule.hits:
            reached.append(number)

    def _spoil_command(self, command, fault):
        if fault in (ChipFault.ERROR, ChipFault.BROKEN):
            return failure(Response.FAILURE)
        self.daemon.relay.forward(command)
        if fault is ChipFault.KILL:
            wait_until(lambda: self.daemon.process, "the daemon has started").kill()
        return b""

    @property
    def _chip_file(self):
        return self.daemon.tpm.folder / "tpm2-00.permall"

    def _chip_memory(self):
        return self.daemon.tpm and self._chip_file.read_bytes()


class Sweep:
    def __init__(self, daemon, operation):
        self._rig, self._operation = Rig(daemon), operation
        for step in operation.given:
            step(self._rig)
        if daemon.process:
            assert daemon.stop() == 0
        self._start = self._rig.moment()
        self._stolen = operation.erases and StolenStore(daemon)
        self._new = None
        daemon.start()
        self._old = self._survey()
        self._new = self._with(operation.new(self._old) if callable(operation.new) else operation.new)
        counted = operation.counted.items()
        self._between = [self._with(dict(part)) for size in (1, 2) for part in itertools.combinations(counted, size)]

    def run(self, kinds, name):
        """Returns how many steps it spoiled. `name` decides which kind of fault comes first."""
        kinds, first = list(kinds), zlib.crc32(name.encode())
        for count, number in enumerate(itertools.count(1)):
            chosen = kinds if IS_EXHAUSTIVE else [kinds[(first + count + 1) % len(kinds)]]
            if not sum(self.trial(number, fault) for fault in chosen):
                return count

    def trial(self, number, fault):
        """Tells whether the operation has that many steps."""
        try:
            return self._trial(number, fault)
        except BaseException as error:
            error.add_note(f"At step {number}, with {fault!r}")
            raise

    def _trial(self, number, fault):
        rig, daemon = self._rig, self._rig.daemon
        rig.return_to(self._start)
        (daemon.folder / "log").write_bytes(b"")
        if not self._operation.starts:
            rig.start()
            assert_signs(rig.client, rig.known["plain"])
        with rig.spoiling(number, fault) as reached:
            is_done = self._perform()
        assert is_done or reached, "it fails with no fault"
        allowed = [self._new] if is_done else [self._old, self._new, *self._between]
        if reached and (fault is ChipFault.KILL or isinstance(fault, Fault) and fault.is_fatal):
            assert not daemon.process or daemon.process.wait(DEADLINE) == -signal.SIGKILL
            self._judge_death(fault, allowed)
        else:
            self._judge_life(fault, allowed, is_done)
        return bool(reached)

    def _perform(self):
        """Tells whether the change was acknowledged."""
        try:
            self._operation.perform(self._rig)
        except ConnectionError:
            return False
        except VarlinkError as error:
            name = error.name.rpartition(".")[2]
            if name == self._operation.answer:
                return True
            assert name == "BackendUnavailable", error
            assert ". " in error.parameters["reason"], "the error names no next step"
            assert "damaged" not in error.parameters["reason"]
            return False
        assert not self._operation.answer
        return True

    def _judge_death(self, fault, allowed):
        rig = self._rig
        rig.halt()
        if isinstance(fault, Fault):
            rig.disk.after_death()
        self._judge_restart(allowed)
        if fault is Fault.KILL:
            # What the killed daemon left unsynced must not pull down what the next one builds on it.
            rig.create("later", securityLevel="software")
            aliases = rig.client.aliases()
            rig.return_to(rig.moment(Fault.POWER_CUT))
            assert rig.daemon.start().client.aliases() == aliases

    def _judge_life(self, fault, allowed, is_done):
        rig = self._rig
        # A power cut may take back an acknowledged change, and a kill may bring out one that was refused.
        ends = [Fault.POWER_CUT, Fault.KILL] if IS_EXHAUSTIVE else [Fault.POWER_CUT if is_done else Fault.KILL]
        moments = [rig.moment(end) for end in ends]
        if rig.daemon.process and rig.daemon.process.poll() is None:
            wait_for_recovery(rig.client)
            create_with_pin(rig.client, "later", securityLevel="software")
            rig.client.delete("later")
            live = self._survey()
            assert live in allowed
            # A disk that takes no writes at all cannot be told to forget one whose sync failed.
            if fault is not Fault.READ_ONLY:
                allowed = [live] if is_done else [live, *self._between]
        elif rig.daemon.process:
            assert (rig.daemon.process.returncode, rig.daemon.state.name in rig.daemon.log) == (1, True)
        for moment in moments:
            rig.return_to(moment)
            self._judge_restart(allowed)

    def _judge_restart(self, allowed):
        daemon = self._rig.daemon.start()
        assert daemon.client.status().get("problem") is None
        names = {name for name in os.listdir(daemon.state) if not name.startswith("set-aside-")}
        assert names <= {"keystore.db", "keystore.db-wal", "device.key"}
        assert self._survey() in allowed

    def _survey(self):
        rig, operation = self._rig, self._operation
        left = self._stolen.wrappings_left_in(rig.daemon.stored_files()) if operation.erases else []
        facts = _present(survey(rig.daemon, rig.known) | operation.look(rig))
        if facts == self._new:
            assert [each for each in left if each.partition(" in ")[0] in operation.erases] == []
        return facts

    def _with(self, changes):
        return _present(self._old | changes)


def _present(facts):
    return {name: value for name, value in facts.items() if value is not None}
