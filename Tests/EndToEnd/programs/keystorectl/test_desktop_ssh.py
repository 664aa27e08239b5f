"""What the desktop shows when stock ssh and git use a key through the agent."""

import contextlib
import os
import pwd
import re

import pytest

from support.cgroups import MAIL
from support.desktop import Desktop
from support.gates import BY_LASTING_PRESENCE, BY_PRESENCE
from support.programs import DEADLINE, wait_until
from support.recipes import run_recipe
from support.ssh_agent import Agent, AgentClient, blob_of, document, script, sign_request, started
from support.sshd import SSHServer
from support.users import ALICE

pytest_plugins = ["support.desktop"]


@pytest.fixture
def agent(desktop):
    desktop.start_dunst()
    desktop.start_prompter()
    with contextlib.closing(Agent(desktop.daemon)) as made:
        yield made.start()


@pytest.fixture
def sshd(agent, workspace):
    with contextlib.closing(SSHServer(workspace / "sshd")) as server:
        agent.known_hosts.write_text(f"git.example.org {server.host_key.with_suffix('.pub').read_text()}")
        yield server


def authorize(agent, sshd, **options):
    agent.daemon.client.create("ssh/laptop", **options)
    sshd.authorize(agent.run("ssh-add", "-L").stdout)


def test_a_signed_commit_takes_one_click_and_ten_fetches_one_more(desktop, agent, sshd, workspace):
    authorize(agent, sshd, policy=BY_LASTING_PRESENCE)
    key = agent.run("ssh-add", "-L").stdout.strip()
    settings = ["user.name=A", "user.email=a@example.org", "gpg.format=ssh", f"user.signingKey=key::{key}"]
    git = ["git", "-C", workspace / "project", *(word for setting in settings for word in ["-c", setting])]
    agent.run("git", "init", "--quiet", workspace / "project")
    # The name is longer than the kernel keeps, and the script stands where a terminal would.
    terminal = script(workspace / "a-terminal-of-some-kind", 'setsid --wait "$@"')

    with started(agent, terminal, *git, "commit", "--quiet", "--allow-empty", "-S", "-m", "one") as commit:
        shown = desktop.next_notification()
        assert shown.body == (
            "<b>git</b> (through ssh-keygen, in a-terminal-of-some-kind) wants to sign <b>a git commit or tag</b>.\n"
            "Key: ssh/laptop. Approving covers git signatures for 5 minutes."
        )
        desktop.choose(shown, "Allow")
        assert commit.wait(DEADLINE) == 0

    fetch = [*git, "-c", f"core.sshCommand={sshd.ssh}", "fetch", "--dry-run", f"server:{workspace / 'project'}"]
    with contextlib.ExitStack() as stack:
        fetches = [stack.enter_context(started(agent, terminal, *fetch)) for _ in range(10)]
        shown = desktop.next_notification()
        assert shown.body == (
            f"<b>git</b> (through ssh, in a-terminal-of-some-kind) wants to log in to <b>git.example.org</b> as "
            f"{sshd.user}.\nKey: ssh/laptop. Approving covers this host for 5 minutes."
        )
        wait_until(lambda: sshd.log.count("Postponed publickey") == 10, "all ten ask for the key")
        desktop.choose(shown, "Allow")
        assert [process.wait(DEADLINE) for process in fetches] == [0] * 10
    assert len(desktop.notifications) == 2


def test_a_forwarded_request_says_so_and_can_be_denied(desktop, agent, sshd):
    authorize(agent, sshd, policy=BY_PRESENCE)
    with started(agent, *sshd.command_line(f"{sshd.ssh} server true", "-A")) as login:
        desktop.choose(desktop.next_notification(), "Allow")
        shown = desktop.next_notification()
        assert shown.body.startswith("A program on <b>git.example.org</b> (forwarded by ssh, in ")
        desktop.choose(shown, "Deny")
        assert login.wait(DEADLINE) == 255


def test_a_key_that_notifies_tells_of_its_uses_in_a_few_notifications(desktop, agent, sshd, workspace):
    authorize(agent, sshd)
    run_recipe("prompts.md", "notify", env=agent.environment, cwd=workspace)
    with started(agent, *sshd.command_line("", "-N")):
        shown = desktop.next_notification()
    assert shown.title == "A key was used"
    assert re.fullmatch(
        r"<b>ssh</b> \(in .+\) used a key to log in to <b>git.example.org</b> as .+\.\nKey: ssh/laptop\.", shown.body
    )

    for _ in range(1000):
        agent.daemon.client.sign("ssh/laptop", b"")
    wait_until(lambda: "At least " in desktop.notifications[-1].body, "the uses are counted")
    assert len({notice.id for notice in desktop.notifications[1:]}) == 1

    def is_told():
        """The daemon drops a notice while the prompter has yet to read one about the same key."""
        agent.daemon.client.sign("ssh/laptop", b"", reason="last")
        return any('"last"' in notice.body for notice in desktop.notifications)

    wait_until(is_told, "another kind of use is told")


def test_an_ordinary_user_knows_their_agent_and_the_app_behind_it(machine):
    """The agent's executable is hidden from such a user."""
    # The bus admits only those who have an account.
    uid = pwd.getpwnam("daemon").pw_uid
    mail = MAIL.replace(str(ALICE), str(uid))
    daemon = machine.start().daemon
    key = machine.connect("user.slice", uid=uid).create("ssh/laptop", policy=BY_PRESENCE)
    folder = daemon.folder / "alice"
    folder.mkdir()
    os.chown(folder, uid, uid)
    with contextlib.closing(Desktop(daemon, uid)) as desktop:
        desktop.start().start_dunst()
        desktop.start_prompter()
        desktop.keystorectl("ssh-agent", "--socket", folder / "agent", HOME=str(folder), TMPDIR=str(folder))
        wait_until(lambda: "listening at" in desktop.log, "the agent listens")
        with contextlib.closing(AgentClient(machine.process(mail, uid).connect(folder / "agent"))) as client:
            client.send(sign_request(blob_of(key), document(b"git")))
            shown = desktop.next_notification()
            assert shown.body.startswith("The app <b>org.example.Mail</b> wants to sign <b>a git commit or tag</b>.")
            desktop.choose(shown, "Allow")
            client.signature()

        app = machine.connect(mail, uid=uid)
        app.create("own", policy=BY_PRESENCE)
        app.send("Sign", alias="own", message=b"", requester=os.getpid(), reason="SSH login to the host a as 'b'")
        assert desktop.next_notification().body.split("\n")[::2] == [
            "The app <b>org.example.Mail</b> wants to sign data.",
            "In its own words: \"SSH login to the host a as 'b'\"",
        ]
