"""Fixtures. Every test gets daemons and chips of its own, which end with it."""

import contextlib
import itertools
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import relying_party  # noqa: E402
from support.cgroups import new_machine  # noqa: E402
from support.daemon import Daemon  # noqa: E402
from support.devicebind import Device, Site  # noqa: E402
from support.endorsed import Server, maker  # noqa: E402
from support.fixtures import UNMEASURED, copy, serving_root  # noqa: E402
from support.gates import NO_DELAYS  # noqa: E402
from support.postgres import PostgreSQL  # noqa: E402
from support.vault import Vault  # noqa: E402


@pytest.fixture
def workspace():
    """A folder that other uids can pass through, with a path short enough for a socket's address."""
    with tempfile.TemporaryDirectory(prefix="keystored-", dir="/tmp") as name:
        Path(name).chmod(0o711)
        yield Path(name)


@pytest.fixture
def new_daemon(workspace):
    """Makes daemons that are not started yet: `new_daemon("tpm")`."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:
        yield lambda backend: stack.enter_context(contextlib.closing(Daemon(workspace / str(next(numbers)), backend)))


@pytest.fixture
def daemon_of(new_daemon):
    """Makes stopped daemons with a copy of the store and the chip in a folder of Tests/Compatibility/fixtures."""

    def make(folder):
        daemon = serving_root(new_daemon("tpm" if (folder / "chip").exists() else "file"))
        if daemon.tpm:
            daemon.tpm.replace(folder / "chip")
            if folder.parent.name != UNMEASURED:
                daemon.tpm.measure()
        copy(folder / "state", daemon.state)
        return daemon

    return make


@pytest.fixture(params=["file", "tpm"])
def backend(request):
    return request.param


@pytest.fixture
def daemon(new_daemon, backend):
    """A running daemon with an empty store, once for each backend."""
    return new_daemon(backend).start()


@pytest.fixture
def impatient(new_daemon, backend):
    """Like `daemon`, with no delays after wrong guesses."""
    return new_daemon(backend).set_policy(NO_DELAYS).start()


@pytest.fixture
def client(daemon):
    return daemon.client


@pytest.fixture
def file_daemon(new_daemon):
    return new_daemon("file").start()


@pytest.fixture
def tpm_daemon(new_daemon):
    return new_daemon("tpm").start()


@pytest.fixture
def new_endorsed(new_daemon):
    """Makes daemons that are not started yet, on chips with endorsement certificates: `new_endorsed("p384")`."""
    return lambda kind="rsa", serial=1: maker().fit(new_daemon("tpm"), kind, serial)


@pytest.fixture
def server(workspace):
    return Server(workspace / "server")


@pytest.fixture
def enrolled(new_endorsed, server):
    """A running daemon whose attestation key `server` has certified."""
    daemon = new_endorsed().start()
    server.enrol(daemon.client)
    return daemon


@pytest.fixture
def machine(new_daemon):
    with new_machine(new_daemon) as made:
        yield made


@pytest.fixture
def new_server(workspace):
    """Makes devicebind-servers that are not started yet: `new_server(configuration(max_keys=2), dev=False)`."""
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:

        def make(config=None, **options):
            config = config or relying_party.configuration()
            made = relying_party.Server(workspace / f"server-{next(numbers)}", config, **options)
            return stack.enter_context(contextlib.closing(made))

        yield make


@pytest.fixture(scope="session")
def postgres():
    """One running PostgreSQL for the whole run. Each test takes a database of its own."""
    with contextlib.closing(PostgreSQL()) as cluster:
        yield cluster.start()


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """What `new_server` takes as its `database`, once for each kind."""
    if request.param == "sqlite":
        return None
    cluster = request.getfixturevalue("postgres")
    url = cluster.new_database()
    request.addfinalizer(lambda: cluster.drop_database(url))
    return url


@pytest.fixture
def each_server(new_server, database):
    """A running devicebind-server, once on each kind of database."""
    return new_server(database=database).start()


@pytest.fixture
def pair(new_server, each_server):
    """Two running instances that share a database."""
    second = new_server(database=each_server.database, secrets_file=each_server.secrets_file)
    return each_server, second.start()


@pytest.fixture
def sqlite_server(new_server):
    return new_server().start()


@pytest.fixture
def new_site(new_server):
    """Makes running servers, each behind a proxy and with one identity: `new_site(first_factor=False)`."""
    with contextlib.ExitStack() as stack:
        yield lambda **settings: stack.enter_context(contextlib.closing(Site(new_server, **settings)))


@pytest.fixture
def site(new_site):
    return new_site()


@pytest.fixture
def new_device(new_endorsed, workspace):
    """Makes devices, each with a chip of its own unless it is given a running daemon: `new_device(site)`."""
    numbers = itertools.count(1)

    def make(site, daemon=None):
        number = next(numbers)
        return Device(workspace / f"device-{number}", daemon or new_endorsed(serial=number).start(), site)

    return make


@pytest.fixture
def device(new_device, site):
    """A device that has signed in to `site` by password."""
    return new_device(site).sign_in()


@pytest.fixture
def bound(device):
    """That device, enrolled with `devicebind.PIN`. Its session is still the password's."""
    device.enroll()
    return device


@pytest.fixture
def new_vault(workspace):
    """Names vaults that are not made yet: `new_vault(daemon).init_local()`."""
    numbers = itertools.count()
    return lambda daemon: Vault(workspace / f"vault-{next(numbers)}", daemon)


@pytest.fixture
def local_vault(new_vault, tpm_daemon):
    """A local vault with one record, on a chip of its own."""
    return new_vault(tpm_daemon).init_local()


@pytest.fixture
def leased_vault(new_vault, device):
    """A vault with one record, leased from `site` through `device`."""
    return new_vault(device.daemon).init_leased(device)


@pytest.fixture(scope="session")
def _first_vault():
    with (
        tempfile.TemporaryDirectory(prefix="keystored-", dir="/tmp") as name,
        contextlib.closing(Daemon(Path(name) / "daemon", "file")) as daemon,
    ):
        yield Vault(Path(name) / "vault", daemon.start()).init_local("--insecure-allow-software")


@pytest.fixture
def copied_vault(new_vault, _first_vault):
    """A copy of a local vault that all tests share, for those that change only its contents. It costs no Argon2id."""
    return new_vault(_first_vault.daemon).copy_from(_first_vault)
