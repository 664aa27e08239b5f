"""Keys that are not the keystore's: ssh-add with each of its options, and the life of the agent that holds them."""

import contextlib
import os
import shlex
import shutil
import signal
import socket
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization

from support.client import accepts_connections, decode
from support.memory import found_in, writable_pages
from support.programs import DEADLINE, program, run, wait_until
from support.ssh_agent import (
    FAILURE,
    LIST,
    SUCCESS,
    Host,
    blob_of,
    certify,
    follow,
    key_file,
    public_key,
    script,
    security_key,
    sign_request,
    ssh_line,
    started,
    strings,
)
from support.users import ALICE, needs_root

SOFTHSM = "/usr/lib/softhsm/libsofthsm2.so"


@pytest.fixture
def backend():
    return "file"


@pytest.fixture
def own(client, workspace):
    """The public half's file of a key in the keystore."""
    (workspace / "own.pub").write_text(ssh_line(public_key(client.create("ssh/own"))))
    return workspace / "own.pub"


@pytest.fixture
def old(workspace):
    """A private key's file."""
    return key_file(workspace / "old").with_suffix("")


@pytest.fixture
def stock(unstarted, workspace):
    """The user's own ssh-agent, at `workspace / "stock"`, with the agent in front of it."""
    with started(unstarted, "ssh-agent", "-D", "-a", workspace / "stock") as process:
        wait_until(lambda: accepts_connections(workspace / "stock"), "ssh-agent listens")
        unstarted.start(options=["--upstream", workspace / "stock"])
        yield process


def adds(agent, *words, typing=None):
    """Whether ssh-add succeeds. It gets `typing` whenever it asks."""
    askpass = script(agent.daemon.folder / "typist", f"echo {typing}")
    environment = agent.environment | {"SSH_ASKPASS": askpass, "SSH_ASKPASS_REQUIRE": "force"}
    return run("ssh-add", *words, env=environment, check=False, start_new_session=True).returncode == 0


def listed(agent):
    return list(agent.connect().keys())


def descendants(pid):
    children = [int(word) for file in Path(f"/proc/{pid}/task").glob("*/children") for word in file.read_text().split()]
    return children + [descendant for child in children for descendant in descendants(child)]


def started_agent(agent):
    [pid] = [pid for pid in descendants(agent.process.pid) if Path(f"/proc/{pid}/comm").read_text() == "ssh-agent\n"]
    return pid


def has_ended(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2].startswith("Z")
    return True


def test_a_key_file_and_its_certificate_log_in_beside_our_key(agent, own, workspace, new_sshd):
    public, authority = key_file(workspace / "old", "-t", "ecdsa", "-b", "521"), key_file(workspace / "authority")
    sshd = new_sshd().authorize(f"cert-authority {authority.read_text()}")
    certificate = certify(public, authority.with_suffix(""), "-n", sshd.user)
    assert (listed(agent), descendants(agent.process.pid)) == (["ssh/own"], [])
    printed = follow("add", agent, workspace, {"~/.ssh/id_ed25519": "old"}).stdout
    assert [line.split()[2] for line in printed.splitlines()] == ["ssh/own", "old", "old"]
    agent.run(*sshd.command_line("true"))
    assert adds(agent, "-T", own, public, certificate)
    assert adds(agent, "-d", workspace / "old")
    assert not adds(agent, "-T", public)
    assert agent.run(*sshd.command_line("true"), check=False).returncode == 255


def test_ssh_add_removes_no_key_of_ours(agent, own, old):
    assert adds(agent, old)
    assert not adds(agent, "-d", own)
    assert "cannot remove 'ssh/own'" in agent.log
    assert adds(agent, "-D")
    assert listed(agent) == ["ssh/own"]


def test_a_lifetime_ends(agent, old):
    assert adds(agent, "-t", "1", old)
    wait_until(lambda: listed(agent) == [], "the key expires")


def test_a_confirmation_gets_the_display_that_systemd_has_now(unstarted, old, workspace):
    askpass = script(workspace / "askpass", f'echo "$DISPLAY" >{workspace}/display; test -e {workspace}/yes')
    settings = f"DISPLAY=:7\nSSH_ASKPASS={askpass}\nPATH=/absent"
    script(workspace / "systemctl", f"test \"$*\" = '--user show-environment' && echo '{settings}'")
    activator = ["systemd-socket-activate", "-EKEYSTORED_SOCKET", "-ETMPDIR", f"-EPATH={workspace}:/usr/bin"]
    agent = unstarted.start(*activator, "--listen", unstarted.socket, program("keystorectl"), "ssh-agent")
    assert adds(agent, "-c", old)
    assert not adds(agent, "-T", f"{old}.pub")
    (workspace / "yes").touch()
    assert adds(agent, "-T", f"{old}.pub")
    assert (workspace / "display").read_text() == ":7\n"


def test_destination_constraints_hold(agent, old, new_sshd):
    allowed, other = (new_sshd().authorize(Path(f"{old}.pub").read_text()) for _ in range(2))
    agent.known_hosts.write_text(f"allowed {Path(f'{allowed.host_key}.pub').read_text()}")
    assert adds(agent, "-H", agent.known_hosts, "-h", "allowed", old)
    agent.run(*allowed.command_line("true"))
    assert agent.run(*other.command_line("true"), check=False).returncode == 255
    onward = allowed.command_line(shlex.join(allowed.command_line("true")), "-A")
    assert "Permission denied" in agent.run(*onward, check=False).stderr


def test_binds_reach_an_upstream_that_starts_later_or_again(agent, old):
    forwarded, flooded = agent.connect(), agent.connect()
    host = Host()
    agent.known_hosts.write_text(f"allowed {Host().line}\n")
    assert forwarded.ask(host.bind(forwarding=True)) == SUCCESS
    for _ in range(17):
        flooded.ask(host.bind(forwarding=True))
    for _ in range(2):
        assert adds(agent, "-H", agent.known_hosts, "-h", "allowed", old)
        assert (listed(agent), forwarded.keys(), flooded.keys()) == (["old"], {}, {})
        family = descendants(agent.process.pid)
        os.kill(started_agent(agent), signal.SIGKILL)
        wait_until(lambda family=family: all(map(has_ended, family)), "ssh-agent has ended")
        assert listed(agent) == []


def test_a_resident_security_key_logs_in(unstarted, daemon, workspace, new_sshd):
    daemon.variables |= security_key(workspace)
    agent = unstarted.start()
    assert adds(agent, "-K", typing="1234")
    line = agent.run("ssh-add", "-L").stdout
    assert line.startswith("sk-ssh-ed25519@openssh.com ")
    agent.run(*new_sshd().authorize(line).command_line("true"))


def test_a_token_is_loaded_but_not_from_afar(unstarted, daemon, workspace, new_sshd, own):
    (workspace / "softhsm.conf").write_text(f"directories.tokendir = {workspace}/tokens\n")
    (workspace / "tokens").mkdir()
    daemon.variables["SOFTHSM2_CONF"] = str(workspace / "softhsm.conf")
    agent = unstarted.start()
    agent.run("softhsm2-util", "--init-token", "--free", "--label", "t", "--pin", "1234", "--so-pin", "1234")
    agent.run("pkcs11-tool", "--module", SOFTHSM, "--pin", "1234", "-k", "--key-type", "EC:prime256v1", "--id", "01")
    forwarded = agent.connect()
    assert forwarded.ask(Host().bind(forwarding=True)) == SUCCESS
    assert forwarded.ask(b"\x14" + strings(SOFTHSM.encode(), b"1234")) == FAILURE
    assert adds(agent, "-s", SOFTHSM, typing="1234")
    _, line = agent.run("ssh-add", "-L").stdout.splitlines()
    agent.run(*new_sshd().authorize(line).command_line("true"))
    assert adds(agent, "-e", SOFTHSM)
    assert listed(agent) == ["ssh/own"]


def test_the_lock_holds_every_key_and_outlasts_the_upstream(unstarted, stock, own, old, workspace):
    agent, direct = unstarted, {"SSH_AUTH_SOCK": str(workspace / "stock")}
    assert adds(agent, old)
    assert adds(agent, "-x", typing="word")
    assert (listed(agent), adds(agent, "-T", own), adds(agent, old)) == ([], False, False)
    assert run("ssh-add", "-l", env=direct, check=False).returncode == 1
    assert not adds(agent, "-X", typing="wrong")
    assert agent.connect().ask(b"\x17\0") == FAILURE
    assert adds(agent, "-X", typing="word")
    assert adds(agent, "-T", own, f"{old}.pub")

    assert adds(agent, "-x", typing="word")
    stock.kill()
    assert (adds(agent, "-x", typing="other"), adds(agent, "-X", typing="other"), listed(agent)) == (False, False, [])
    assert adds(agent, "-X", typing="word")
    assert adds(agent, "-T", own)


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_started_agent_ends_with_ours_even_if_it_hangs(agent, old, daemon, ending):
    assert adds(agent, old)
    family = descendants(agent.process.pid)
    os.kill(started_agent(agent), signal.SIGSTOP)
    process, agent.process = agent.process, None
    process.send_signal(ending)
    process.wait(DEADLINE)
    wait_until(lambda: all(map(has_ended, family)), "ssh-agent has ended")
    assert list(daemon.folder.glob("keystored-ssh-*")) == []


def test_a_hung_or_missing_upstream_takes_no_key_of_ours(unstarted, stock, own, old):
    agent, blob = unstarted, decode(Path(f"{old}.pub").read_text().split()[1])
    assert adds(agent, old)
    stock.send_signal(signal.SIGSTOP)
    connection = agent.connect()
    assert connection.ask(Host().bind()) == SUCCESS
    assert list(connection.keys()) == ["ssh/own"]
    assert adds(agent, "-T", own)
    connection.send(sign_request(blob, b"data"))
    stock.send_signal(signal.SIGCONT)
    assert connection.signature().startswith(strings(b"ssh-ed25519"))
    stock.kill()
    assert (list(connection.keys()), adds(agent, "-T", own), adds(agent, old)) == (["ssh/own"], True, False)


def test_a_copy_upstream_does_not_get_round_our_gates_and_works_without_the_daemon(agent, daemon, old):
    daemon.ctl("import", "ssh/copy", old, "--not-before", "2999-01-01T00:00:00Z")
    assert adds(agent, old)
    assert (listed(agent), adds(agent, "-T", f"{old}.pub")) == (["ssh/copy"], False)
    daemon.stop()
    assert (listed(agent), adds(agent, "-T", f"{old}.pub")) == (["old"], True)


def test_a_certificate_upstream_does_not_get_round_our_gates(agent, daemon, old, workspace):
    certificate = certify(Path(f"{old}.pub"), key_file(workspace / "authority").with_suffix(""))
    daemon.ctl("import", "ssh/copy", old)
    assert adds(agent, old)
    assert (listed(agent), adds(agent, "-T", certificate)) == (["ssh/copy", "old"], True)
    daemon.ctl("attribute", "set", "ssh/copy", "ssh.hosts", "example.org")
    assert not adds(agent, "-T", certificate)
    elsewhere = agent.connect()
    assert (elsewhere.ask(Host().bind()), elsewhere.keys()) == (SUCCESS, {})


def test_a_hung_daemon_takes_no_other_key_and_frees_none_of_its_own(agent, daemon, old, workspace):
    copy = key_file(workspace / "copy")
    daemon.ctl("import", "ssh/copy", copy.with_suffix(""), "--attribute", "ssh.hosts=example.org")
    assert adds(agent, old, copy.with_suffix(""))
    assert listed(agent) == ["ssh/copy", "old"]
    daemon.process.send_signal(signal.SIGSTOP)
    try:
        theirs, ours = agent.connect(), agent.connect()
        for connection, public in [(theirs, Path(f"{old}.pub")), (ours, copy)]:
            connection.send(sign_request(decode(public.read_text().split()[1]), b"data"))
        assert listed(agent) == ["old"]
        assert theirs.signature().startswith(strings(b"ssh-ed25519"))
        assert ours.receive() == FAILURE
    finally:
        daemon.process.send_signal(signal.SIGCONT)


def test_our_keys_work_without_ssh_agent(unstarted, own, old, workspace):
    unstarted.variables["PATH"] = str(workspace / "empty")
    agent = unstarted.start()
    assert not adds(agent, old)
    assert "ssh-agent did not start. Install" in agent.log
    assert (listed(agent), adds(agent, "-T", own)) == (["ssh/own"], True)


def test_the_agent_is_not_its_own_upstream(unstarted, daemon, own, workspace):
    link = workspace / "link"
    done = daemon.ctl("ssh-agent", "--socket", link, "--upstream", link, check=False)
    assert (done.returncode, b"this agent itself" in done.stderr, link.exists()) == (2, True, False)
    activator = ["systemd-socket-activate", "-EKEYSTORED_SOCKET", "--listen", unstarted.socket]
    agent = unstarted.start(*activator, program("keystorectl"), "ssh-agent", "--upstream", link)
    assert listed(agent) == ["ssh/own"]
    link.symlink_to(agent.socket)
    assert listed(agent) == ["ssh/own"]
    assert "this agent itself" in agent.log


@needs_root
def test_another_users_agent_gets_no_key(unstarted, old, workspace):
    folder = workspace / "alice"
    folder.mkdir()
    shutil.chown(folder, ALICE)
    as_alice = ["setpriv", f"--reuid={ALICE}", f"--regid={ALICE}", "--clear-groups"]
    with started(unstarted, *as_alice, "ssh-agent", "-D", "-a", folder / "socket"):
        wait_until(lambda: accepts_connections(folder / "socket"), "ssh-agent listens")
        assert not adds(unstarted.start(options=["--upstream", folder / "socket"]), old)
    assert f"served by uid {ALICE}" in unstarted.log


@pytest.mark.parametrize("reply", [strings(b"\x0c\xff\xff\xff\xff"), strings(b""), b"\xff" * 4, b"\0\0"])
def test_a_garbled_upstream_spoils_no_list(unstarted, client, workspace, reply):
    key, path = client.create("ssh/own"), workspace / "garbled"
    connection = unstarted.start(options=["--upstream", path]).connect()
    # Until then, the agent may connect to see whether the upstream is itself.
    wait_until(lambda: "listening at" in unstarted.log, "the agent has started")
    with socket.create_server(str(path), family=socket.AF_UNIX) as listener:
        listener.settimeout(DEADLINE)
        connection.send(LIST)
        with listener.accept()[0] as upstream:
            assert upstream.recv(5) == strings(LIST)
            upstream.sendall(reply)
    assert connection.receive() == b"\x0c\0\0\0\1" + strings(blob_of(key), b"ssh/own")


@needs_root
@pytest.mark.no_sanitizer
def test_a_key_that_passed_through_is_not_in_memory(agent, old):
    private = serialization.load_ssh_private_key(old.read_bytes(), None).private_bytes(
        serialization.Encoding.Raw, serialization.PrivateFormat.Raw, serialization.NoEncryption()
    )
    assert adds(agent, old)
    password = os.urandom(20).hex()
    for option in ["-x", "-X"]:
        assert adds(agent, option, typing=password)
    secrets = {"key": private, "password": password.encode(), "path": bytes(agent.socket).rjust(32, b"/")}
    wait_until(lambda: len(os.listdir(f"/proc/{agent.process.pid}/task")) == 1, "the clients' threads have ended")
    assert found_in(writable_pages(agent.process.pid), secrets) == {"path"}
