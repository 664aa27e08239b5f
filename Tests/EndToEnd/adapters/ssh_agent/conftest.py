import contextlib
import itertools

import pytest

from support.ssh_agent import Agent
from support.sshd import SSHServer


@pytest.fixture
def unstarted(daemon):
    with contextlib.closing(Agent(daemon)) as made:
        yield made


@pytest.fixture
def agent(unstarted):
    return unstarted.start()


@pytest.fixture
def new_sshd(workspace):
    numbers = itertools.count()
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(
            contextlib.closing(SSHServer(workspace / f"sshd-{next(numbers)}", *options))
        )
