import contextlib

import pytest

from support.passkeys import Authenticator, Site


@pytest.fixture
def backend():
    """The adapter knows no backend. The tests that are about the chip ask for it."""
    return "file"


@pytest.fixture
def authenticator(daemon):
    with contextlib.closing(Authenticator(daemon)) as made:
        yield made.start()


@pytest.fixture
def site(authenticator):
    return Site(authenticator)
