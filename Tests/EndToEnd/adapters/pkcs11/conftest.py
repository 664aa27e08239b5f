import pytest

from support.cryptoki import loaded


@pytest.fixture
def store(file_daemon):
    return file_daemon.client


@pytest.fixture
def session(file_daemon):
    with loaded(file_daemon) as module:
        yield module.session()
