"""A private system bus, with logind and polkit from python-dbusmock and the real fprintd on a virtual reader."""

import contextlib
import itertools
import json
import os
import pwd
import socket
import subprocess

import pytest

from .client import accepts_connections, connect
from .programs import DEADLINE, end_process, program, run, wait_until

DRIVER = ("org.freedesktop.DBus", "/org/freedesktop/DBus", "org.freedesktop.DBus")
PROPERTIES = "org.freedesktop.DBus.Properties"
MOCK = "org.freedesktop.DBus.Mock"

_CONFIGURATION = """<busconfig>
  <listen>{address}</listen>
  <auth>EXTERNAL</auth>
  <policy context="default">
    <allow user="*"/> <allow own="*"/> <allow send_destination="*"/> <allow receive_sender="*"/>
  </policy>
</busconfig>"""


class Bus:
    """Made stopped. Stopping it ends the services on it too."""

    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder
        self.address = f"unix:path={folder / 'socket'}"
        self._processes = contextlib.ExitStack()
        (folder / "bus.conf").write_text(_CONFIGURATION.format(address=self.address))

    def start(self, **variables):
        self.spawn("dbus-daemon", "--nofork", "--nosyslog", f"--config-file={self.folder / 'bus.conf'}", **variables)
        wait_until(lambda: accepts_connections(self.folder / "socket"), "the bus listens")
        return self

    def close(self):
        self._processes.close()

    def spawn(self, *arguments, **variables):
        """Starts a program that takes this bus for the system's."""
        environment = {"PATH": os.environ["PATH"], "DBUS_SYSTEM_BUS_ADDRESS": self.address, **variables}
        process = subprocess.Popen(arguments, env=environment, stdin=subprocess.DEVNULL)
        self._processes.callback(end_process, process)
        return process

    def serve(self, name, *arguments, **variables):
        process = self.spawn(*arguments, **variables)
        wait_until(lambda: self.has(name) or process.poll() is not None, f"{name} is on the bus")
        assert process.poll() is None, f"{arguments} exited {process.returncode}"
        return process

    def has(self, name):
        return self.call(*DRIVER, "NameHasOwner", "s", name)[0]

    def call(self, *words):
        """Takes what `busctl call` does, and returns the reply's arguments."""
        output = self._busctl("call", *words)
        return json.loads(output)["data"] if output else []

    def forge(self, process, *words):
        """Sends a signal from a stranger straight to each connection of a process, which no match rule can prevent."""
        names = [
            peer["name"] for peer in json.loads(self._busctl("--unique", "list")) if peer.get("pid") == process.pid
        ]
        assert names, "the process is not on the bus"
        for name in names:
            self._busctl(f"--destination={name}", "emit", *words)
        self.call(*DRIVER, "GetId")

    def _busctl(self, *words):
        return run("busctl", f"--address={self.address}", "--json=short", *words).stdout


@pytest.fixture
def stopped(new_daemon, backend):
    """A daemon that is not started yet, once for each backend."""
    return new_daemon(backend)


@pytest.fixture
def bus(stopped):
    """That daemon's bus, not started either."""
    with contextlib.closing(Bus(stopped.folder / "bus")) as bus:
        stopped.bus_address = bus.address
        yield bus


class _Mock:
    name = path = interface = template = None

    def __init__(self, bus):
        self.bus = bus
        command = ("/usr/bin/python3", "-m", "dbusmock", "--system", "--logfile", os.devnull)
        self.process = bus.serve(self.name, *command, "--template", self.template)

    def stop(self):
        end_process(self.process)
        wait_until(lambda: not self.bus.has(self.name), f"{self.name} has left the bus")

    def mock(self, *words):
        return self.bus.call(self.name, self.path, MOCK, *words)

    def evaluate(self, code):
        """Runs Python in the mock as one step, of which no caller can see half. Returns what it puts in `ret`."""
        self.mock(
            "AddMethod", "sssss", MOCK, "Step", "", "s", f"import json\nret = None\n{code}\nret = json.dumps(ret)"
        )
        return json.loads(self.mock("Step")[0])


class Logind(_Mock):
    name, path, template = "org.freedesktop.login1", "/org/freedesktop/login1", "logind"
    interface, SESSION = "org.freedesktop.login1.Manager", "org.freedesktop.login1.Session"

    def __init__(self, bus):
        super().__init__(bus)
        self._numbers = itertools.count(1)

    def log_in(self, uid, name="someone", seat="seat0", **properties):
        """Returns the object path of a new session, which is active unless its properties say otherwise."""
        number = f"c{next(self._numbers)}"
        return self.evaluate(
            f"ret = self.AddSession({number!r}, 'seat0', {uid}, {name!r}, True)\n"
            f"objects[ret].props[{self.SESSION!r}].update({properties!r}, Seat=({seat!r}, dbus.ObjectPath('/')))\n"
            f"self.EmitSignal({self.interface!r}, 'SessionNew', 'so', [{number!r}, ret])"
        )

    def log_out(self, session):
        self.evaluate(
            f"self.RemoveObject({session!r})\n"
            f"self.EmitSignal({self.interface!r}, 'SessionRemoved', 'so', [{session.split('/')[-1]!r}, {session!r}])"
        )

    def signal(self, session, name):
        """Lock or Unlock, as `loginctl lock-session` and `unlock-session` cause them."""
        self.bus.call(self.name, session, self.SESSION, name)

    def change(self, session, announce=True, **properties):
        self.evaluate(
            f"session, changes = objects[{session!r}], dbus.Dictionary({properties!r}, signature='sv')\n"
            f"session.props[{self.SESSION!r}].update(changes)\n"
            f"signal = {PROPERTIES!r}, 'PropertiesChanged', 'sa{{sv}}as', [{self.SESSION!r}, changes, []]\n"
            f"if {announce}: session.EmitSignal(*signal)"
        )

    def prepare_for_sleep(self, is_starting):
        self.evaluate(
            f"self.props[{self.interface!r}]['PreparingForSleep'] = {is_starting}\n"
            f"self.EmitSignal({self.interface!r}, 'PrepareForSleep', 'b', [{is_starting}])"
        )

    def inhibitors(self):
        """What keystored holds up, and how."""
        held = self.bus.call(self.name, self.path, self.interface, "ListInhibitors")[0]
        return [(what, mode) for what, who, _, mode, _, _ in held if who == "keystored"]


class Polkit(_Mock):
    """Refuses everything, until it is told what to allow or to hold questions for the test to answer."""

    name, path, template = "org.freedesktop.PolicyKit1", "/org/freedesktop/PolicyKit1/Authority", "polkitd"
    interface = "org.freedesktop.PolicyKit1.Authority"
    ACTION = "io.keystored.use-key"

    def __init__(self, bus):
        super().__init__(bus)
        self.mock("AddMethod", "sssss", self.interface, "CancelCheckAuthorization", "s", "", "")

    def allow(self, *actions):
        self.mock("SetAllowed", "as", len(actions), *actions)

    def hold_questions(self):
        self.mock("SimulateHangActions", "as", 1, self.ACTION)
        return self

    def wait_for_questions(self, count=1):
        wait_until(lambda: self.evaluate("ret = len(self.hanging_calls)") == count, "polkit is asked")

    def answer(self, authorized=False, challenge=False, details=None):
        """Answers the oldest question that is held."""
        wait_until(lambda: self.mock("HaveHangingCalls")[0], "polkit is asked")
        result = f"({authorized}, {challenge}, dbus.Dictionary({details or {}!r}, signature='ss'))"
        self.evaluate(f"self.hanging_calls.pop(0)[0]({result})")

    def calls(self, method):
        """The arguments of each call so far, with their D-Bus types as busctl shows them."""
        return [arguments for _, arguments in self.mock("GetMethodCalls", "s", method)[0]]


class Reader:
    """fprintd, with the prints of one user in a folder of its own."""

    name, path, interface = (
        "net.reactivated.Fprint",
        "/net/reactivated/Fprint/Device/0",
        "net.reactivated.Fprint.Device",
    )
    ACTIONS = [f"net.reactivated.fprint.device.{action}" for action in ("verify", "enroll", "setusername")]
    # fprintd files prints by name, so this user needs a passwd entry.
    USER = pwd.getpwnam("nobody")

    def __init__(self, bus, kind="FP_VIRTUAL_DEVICE_STORAGE"):
        """That kind matches fingers on its own chip. FP_VIRTUAL_DEVICE leaves the prints to fprintd."""
        self.bus = bus
        self.prints = bus.folder / "prints"
        self.prints.mkdir()
        self._control = bus.folder / "reader"
        self._devices = {kind: self._control}
        self._start()

    def _start(self):
        drivers = "virtual_device_storage:virtual_device"
        self.process = self.bus.serve(
            self.name,
            *("/usr/libexec/fprintd", "--no-timeout"),
            STATE_DIRECTORY=self.prints,
            # No reader of the machine's own is opened. libfprint has had both names for this.
            FP_DRIVERS_WHITELIST=drivers,
            FP_DRIVERS_ALLOWLIST=drivers,
            **self._devices,
        )

    def plug_in_another(self):
        """Beside an FP_VIRTUAL_DEVICE. The new one has no prints, and becomes the default."""
        end_process(self.process)
        wait_until(lambda: not self.bus.has(self.name), "fprintd has left the bus")
        self._devices["FP_VIRTUAL_DEVICE_STORAGE"] = self.bus.folder / "other-reader"
        self._start()
        manager = (self.name, "/net/reactivated/Fprint/Manager", f"{self.name}.Manager")
        assert self.bus.call(*manager, "GetDefaultDevice") != [self.path]

    @property
    def is_claimed(self):
        """The virtual reader listens only while it is open."""
        return accepts_connections(self._control)

    def wait_for_scan(self):
        wait_until(lambda: self._property("finger-needed"), "the reader waits for a finger")

    def wait_until_free(self):
        wait_until(lambda: not self.is_claimed, "the reader is released")

    def touch(self, finger):
        self.command(f"SCAN {finger}")

    def command(self, text):
        self.wait_for_scan()
        with connect(self._control) as control:
            control.settimeout(DEADLINE)
            control.sendall(text.encode())
            control.shutdown(socket.SHUT_WR)
            assert control.recv(1) == b""

    def enrol(self, finger, position="right-index-finger"):
        enrolment = self.bus.spawn("fprintd-enroll", "--finger", position, self.USER.pw_name)
        self.wait_for_scan()
        for _ in range(self._property("num-enroll-stages")):
            self.touch(finger)
        assert enrolment.wait(DEADLINE) == 0

    def serve_digests(self, path):
        """Starts keystored-prints on this reader's folder."""
        helper = self.bus.spawn(program("keystored-prints"), "--socket", path, "--prints-dir", self.prints)
        wait_until(lambda: accepts_connections(path), "keystored-prints listens")
        return helper

    def _property(self, name):
        return self.bus.call(self.name, self.path, PROPERTIES, "Get", "ss", self.interface, name)[0]["data"]


def reader_at_seat(daemon, bus):
    """Starts the bus, with the reader's user at the seat and the finger "index" enrolled."""
    Logind(bus.start()).log_in(Reader.USER.pw_uid, Reader.USER.pw_name)
    Polkit(bus).allow(*Reader.ACTIONS)
    reader = Reader(bus)
    reader.enrol("index")
    reader.serve_digests(daemon.prints_socket)
    return reader
