"""Sandboxed apps that may use the agent's socket."""

import contextlib

import pytest

from support.cgroups import CHAT, MAIL, MANAGER, new_machine
from support.gates import BY_LASTING_PRESENCE
from support.ssh_agent import Agent, blob_of, document, sign_request
from support.users import needs_root


@pytest.fixture
def machine(new_daemon):
    with new_machine(new_daemon) as made:
        yield made.start()


@needs_root
def test_an_approval_covers_the_users_programs_or_one_app(machine):
    daemon = machine.daemon
    key = daemon.client.create("ssh/key", policy=BY_LASTING_PRESENCE)
    with contextlib.closing(Agent(daemon)) as agent:
        agent.start()

        def ask(cgroup):
            connection = agent.connect(machine.process(cgroup, uid=0))
            connection.send(sign_request(blob_of(key), document(b"git")))
            return connection

        for first, second in [(f"{MANAGER}/a.scope", f"{MANAGER}/b.scope"), (MAIL, MAIL), (CHAT, CHAT)]:
            with daemon.connect().watch_prompts() as prompter:
                waiting = ask(first)
                daemon.client.approve(prompter.next_prompt())
                assert waiting.signature()
            assert ask(second).signature()
