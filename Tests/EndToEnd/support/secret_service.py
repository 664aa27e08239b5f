"""A private session bus with a Secret Service on it: keystorectl's, or gnome-keyring."""

import contextlib
import subprocess
from collections import deque

import pytest
import secretstorage
from jeepney import DBusAddress, HeaderFields, MatchRule, MessageType, new_method_call
from jeepney.bus_messages import message_bus
from jeepney.io.blocking import open_dbus_connection

from .bus import PROPERTIES, Bus
from .programs import DEADLINE, end_process, program, run, unpacked, wait_until

NAME = "org.freedesktop.secrets"
ROOT = "/org/freedesktop/secrets"
LOGIN, MEMORY, DEFAULT = f"{ROOT}/collection/login", f"{ROOT}/collection/session", f"{ROOT}/aliases/default"
SERVICE, COLLECTION, ITEM, SESSION, PROMPT = (
    f"org.freedesktop.Secret.{each}" for each in ["Service", "Collection", "Item", "Session", "Prompt"]
)
# gnome-keyring's own calls, which take a password where the API would open a dialog.
GNOME_INTERNAL = "org.gnome.keyring.InternalUnsupportedGuiltRiddenInterface"


class BusError(Exception):
    """Its first argument is the last word of the error's name."""


@contextlib.contextmanager
def fails(name):
    with pytest.raises(BusError) as caught:
        yield caught
    assert caught.value.args[0] == name, caught.value


class App:
    """One connection that makes the API's calls as they stand in its specification."""

    def __init__(self, address):
        self.connection = open_dbus_connection(address, enable_fds=True)
        self._signals = deque()
        self._session = None
        self.connection.filter(MatchRule(type="signal"), queue=self._signals)

    def close(self):
        self.connection.close()

    def message(self, path, interface, method, signature=None, *arguments):
        return new_method_call(DBusAddress(path, NAME, interface), method, signature, arguments)

    def call(self, *words):
        return self.exchange(self.message(*words))

    def exchange(self, message):
        reply = self.connection.send_and_get_reply(message, timeout=DEADLINE)
        if reply.header.message_type is MessageType.error:
            raise BusError(reply.header.fields[HeaderFields.error_name].rpartition(".")[2], *reply.body)
        return reply.body

    def listen(self):
        self.exchange(message_bus.AddMatch(MatchRule(type="signal", sender=NAME)))
        return self

    def signal(self, name, path=None):
        """The arguments of the next such signal. Earlier signals of other kinds are dropped."""
        while True:
            message = self.connection.recv_until_filtered(self._signals, timeout=DEADLINE)
            fields = message.header.fields
            if fields[HeaderFields.member] == name and path in (None, fields[HeaderFields.path]):
                return message.body

    @property
    def session(self):
        self._session = self._session or self.call(ROOT, SERVICE, "OpenSession", "sv", "plain", ("s", ""))[1]
        return self._session

    def get(self, path, interface, name):
        return self.call(path, PROPERTIES, "Get", "ss", interface, name)[0][1]

    def set(self, path, interface, name, value):
        self.call(path, PROPERTIES, "Set", "ssv", interface, name, ("s" if name == "Label" else "a{ss}", value))

    def store(self, attributes, value, label="label", collection=DEFAULT, replace=False, content_type="text/plain"):
        properties = {f"{ITEM}.Label": ("s", label), f"{ITEM}.Attributes": ("a{ss}", attributes)}
        secret = (self.session, b"", value, content_type)
        return self.call(collection, COLLECTION, "CreateItem", "a{sv}(oayays)b", properties, secret, replace)[0]

    def search(self, attributes):
        """The unlocked items, and the locked ones."""
        return self.call(ROOT, SERVICE, "SearchItems", "a{ss}", attributes)

    def read(self, item):
        return self.call(item, ITEM, "GetSecret", "o", self.session)[0][2]

    def read_all(self, items):
        found = self.call(ROOT, SERVICE, "GetSecrets", "aoo", items, self.session)[0]
        return {path: secret[2] for path, secret in found.items()}

    def contents(self, collection=DEFAULT):
        """Each item's label and value."""
        items = self.get(collection, COLLECTION, "Items")
        return sorted((self.get(item, ITEM, "Label"), self.read(item)) for item in items)

    def create_collection(self, label, alias=""):
        return self.call(ROOT, SERVICE, "CreateCollection", "a{sv}s", {f"{COLLECTION}.Label": ("s", label)}, alias)[0]

    def alias(self, name):
        return self.call(ROOT, SERVICE, "ReadAlias", "s", name)[0]

    def unlock(self, *paths):
        return self.call(ROOT, SERVICE, "Unlock", "ao", list(paths))


class Login:
    """A user's session: a bus, a home folder and a daemon."""

    def __init__(self, daemon, name="login"):
        self.daemon = daemon
        self.bus = Bus(daemon.folder / name)
        self.home = self.bus.folder / "home"
        self.home.mkdir(mode=0o700)
        self.provider = None
        self._cleanup = contextlib.ExitStack()
        self._cleanup.callback(self.bus.close)

    def start(self):
        self.bus.start()
        return self

    def close(self):
        self._cleanup.close()
        print(self.log, end="")

    @property
    def environment(self):
        own = {"DBUS_SESSION_BUS_ADDRESS": self.bus.address, "HOME": str(self.home), "XDG_RUNTIME_DIR": str(self.home)}
        return self.daemon.environment | own | {"LANG": "C.UTF-8"}

    def serve(self, *options):
        with open(self.bus.folder / "log", "ab") as log:
            words = [program("keystorectl"), "secret-service", *options]
            self.provider = subprocess.Popen(words, env=self.environment, stdin=subprocess.DEVNULL, stderr=log)
        self._cleanup.callback(end_process, self.provider)
        wait_until(lambda: self.provider.poll() is not None or self.bus.has(NAME), "the provider is on the bus")
        assert self.provider.poll() is None, self.log
        return self

    @property
    def log(self):
        path = self.bus.folder / "log"
        return path.read_text() if path.exists() else ""

    def start_gnome_keyring(self):
        """With its collection `login` unlocked. It queues for the name if that is taken."""
        words = [unpacked("usr/bin/gnome-keyring-daemon"), "--foreground", "--unlock", "--components=secrets"]
        process = subprocess.Popen(words, env=self.environment, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        self._cleanup.callback(end_process, process)
        with process.stdin:
            process.stdin.write(b"login password")
        return process

    def serve_gnome_keyring(self):
        self.provider = self.start_gnome_keyring()
        wait_until(lambda: self.bus.has(NAME), "gnome-keyring is on the bus")
        app = self.app()
        wait_until(lambda: app.alias("default") == LOGIN, "gnome-keyring has its collection")
        return self

    def stop_provider(self):
        end_process(self.provider)
        wait_until(lambda: not self.bus.has(NAME), "the provider has left the bus")

    def app(self):
        return self._cleanup.enter_context(contextlib.closing(App(self.bus.address)))

    def collection(self):
        """The default one, through Python's secretstorage, with one encrypted session for all its items."""
        connection = self.app().connection
        return secretstorage.Collection(connection, session=secretstorage.util.open_session(connection))

    def run(self, *words, **options):
        return run(*words, env=self.environment, start_new_session=True, **options)

    def ctl(self, *words, **options):
        return self.run(program("keystorectl"), *words, text=True, **options)


@pytest.fixture
def login(file_daemon):
    """With no provider yet."""
    with contextlib.closing(Login(file_daemon)) as made:
        yield made.start()


@pytest.fixture
def app(login):
    return login.serve().app()
