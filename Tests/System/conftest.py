"""Fixtures. Every machine is a fresh copy of a clean Debian tree, and ends with its test or its module."""

import contextlib
import itertools
import signal

import pytest

pytest.register_assert_rewrite("beds")

from beds import trees  # noqa: E402
from beds.accounts import Account  # noqa: E402
from beds.container import booted  # noqa: E402

NUMBERS = itertools.count()


def pytest_sessionstart():
    # A run that is told to stop takes its beds down, as it does after Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)


@contextlib.contextmanager
def with_package_installed(name="keystored", tree=None):
    with trees.fresh_copy(tree or trees.base_tree()) as root, booted(root) as machine:
        machine.run(trees.install(name))
        yield machine


@pytest.fixture
def installed():
    """A machine of the test's own, on which the package is installed and nothing more has been done."""
    with with_package_installed() as machine:
        yield machine


@pytest.fixture(scope="module")
def machine():
    """A machine with the socket enabled, which a module's tests share. Each has users of its own."""
    with with_package_installed() as machine:
        machine.run("systemctl enable --now keystored.socket")
        yield machine


@pytest.fixture(scope="module")
def workstation():
    """The same, with git, an SSH server, an X server, a notification server and a pinentry."""
    with with_package_installed(tree=trees.extended_tree("desktop", trees.DESKTOP)) as machine:
        machine.run("systemctl enable --now keystored.socket")
        yield machine


@pytest.fixture
def keyring_machine():
    """A machine of the test's own, with the socket enabled and with gnome-keyring."""
    with with_package_installed(tree=trees.extended_tree("keyring", trees.KEYRING)) as machine:
        machine.run("systemctl enable --now keystored.socket")
        yield machine


@pytest.fixture
def server():
    """A machine of the test's own that has the server's package and not the keystore's."""
    with with_package_installed("devicebind-server") as machine:
        yield machine


@pytest.fixture
def alice(machine):
    return Account(machine, f"alice{next(NUMBERS)}")


@pytest.fixture
def bob(machine):
    return Account(machine, f"bob{next(NUMBERS)}")


@pytest.fixture(scope="module")
def kernel_root():
    """A tree with Debian's kernel and the package, not yet booted."""
    with trees.installed_copy(trees.extended_tree("kernel", trees.KERNEL)) as root:
        yield root
