"""Hosts by name: in prompts, in the scope of an approval, and in a key's attribute ssh.hosts."""

import contextlib
import shlex
from pathlib import Path

import pytest

from support.gates import BY_LASTING_PRESENCE, BY_PASSCODE, PASSCODE
from support.programs import DEADLINE, run
from support.ssh_agent import (
    FAILURE,
    SUCCESS,
    Host,
    approving,
    blob_of,
    certify,
    document,
    follow,
    key_file,
    login,
    public_key,
    set_attributes,
    sign_request,
    ssh_line,
    started,
)


@pytest.fixture
def backend():
    return "file"


@pytest.fixture
def gated(client):
    client.set_passcode(PASSCODE)
    return ssh_line(public_key(client.create("ssh/gated", policy=BY_PASSCODE)))


def name_of(sshd):
    return f"[127.0.0.1]:{sshd.port}"


def know(agent, *servers, hashed=True):
    agent.known_hosts.write_text("".join(sshd.known_hosts.read_text() for sshd in servers))
    if hashed:
        run("ssh-keygen", "-H", "-f", agent.known_hosts)


def logs_in(agent, command):
    done = agent.run(*command, check=False)
    assert done.returncode == 0 or "Permission denied" in done.stderr, done.stderr
    return done.returncode == 0


def test_ten_fetches_ask_once_and_another_host_asks_again(agent, client, new_sshd, workspace):
    line = ssh_line(public_key(client.create("ssh/key", policy=BY_LASTING_PRESENCE)))
    sshd, other = new_sshd().authorize(line), new_sshd().authorize(line)
    know(agent, sshd, other, hashed=False)
    origin = workspace / "origin"
    agent.run("git", "init", "-q", origin)
    agent.run("git", "-C", origin, "-c", "user.name=T", "-c", "user.email=t@t", "commit", "--allow-empty", "-m", "One")
    prompter = agent.daemon.connect().watch_prompts()
    with contextlib.ExitStack() as stack:
        fetches = []
        for number in range(10):
            agent.run("git", "init", "-q", workspace / str(number))
            git = ["git", "-C", workspace / str(number), "-c", f"core.sshCommand={sshd.ssh}"]
            fetches.append(stack.enter_context(started(agent, *git, "fetch", "-q", f"server:{origin}")))
        prompt = prompter.next_prompt()
        assert prompt["reason"] == f"SSH login to the host {name_of(sshd)} as '{sshd.user}'"
        client.approve(prompt)
        assert [fetch.wait(DEADLINE) for fetch in fetches] == [0] * 10
    with started(agent, *other.command_line("true")) as process:
        prompt = prompter.next_prompt()
        assert prompt["requester"] == process.pid
        assert name_of(other) in prompt["reason"]


def test_a_hashed_entry_is_named_from_the_command_line_or_the_configuration(agent, gated, new_sshd):
    sshd = new_sshd().authorize(gated)
    know(agent, sshd)
    named, unnamed = ([f"SSH login to the host {host} as '{sshd.user}'"] for host in [name_of(sshd), sshd.fingerprint])
    typed = ["ssh", "-F", sshd.client_config, "-p", str(sshd.port), f"{sshd.user}@127.0.0.1", "true"]
    assert approving(agent, *typed) == named
    assert approving(agent, *sshd.command_line("true")) == unnamed
    agent.known_hosts.with_name("config").write_text("Include hosts.*\nInclude config\n")
    agent.known_hosts.with_name("hosts.work").symlink_to(sshd.client_config)
    assert approving(agent, *sshd.command_line("true")) == named


def test_both_ends_of_a_forwarded_login_are_named(unstarted, gated, new_sshd):
    hop, target = new_sshd().authorize(gated), new_sshd().authorize(gated)
    agent = unstarted.start(options=["--known-hosts", f"{hop.known_hosts},{target.known_hosts}"])
    reasons = approving(agent, *hop.command_line(shlex.join(target.command_line("true")), "-A"), prompts=2)
    assert (
        reasons[1] == f"Forwarded by the host {name_of(hop)}: SSH login to the host {name_of(target)} as '{hop.user}'"
    )


def test_a_limited_key_logs_in_to_its_hosts_and_does_nothing_else(agent, client, new_sshd, workspace):
    public = workspace / "key.pub"
    public.write_text(ssh_line(public_key(client.create("ssh/laptop"))))
    listed, other = new_sshd().authorize(public.read_text()), new_sshd().authorize(public.read_text())
    know(agent, listed, other)
    follow("hosts", agent, workspace, {"[git.example.org]:2222": name_of(listed)})
    assert logs_in(agent, listed.command_line("true"))
    refused = agent.run(*other.command_line("true", "-v"), check=False)
    assert (refused.returncode, "ssh/laptop" in refused.stderr) == (255, False)
    assert "ssh/laptop" in agent.run("ssh-add", "-L").stdout
    for command in [["ssh-add", "-T", public], ["ssh-keygen", "-Y", "sign", "-n", "git", "-f", public, public]]:
        assert agent.run(*command, check=False).returncode != 0
    assert "only logs in to the hosts in its attribute ssh.hosts" in agent.log

    def onward(target, *options):
        return listed.command_line(shlex.join(target.command_line("true", *options)), "-A")

    assert logs_in(agent, onward(listed))
    assert not logs_in(agent, onward(other))
    assert not logs_in(agent, onward(listed, "-oPubkeyAuthentication=unbound"))
    assert "no identities" in agent.run(*listed.command_line("ssh-add -l", "-A"), check=False).stdout


def test_a_change_of_the_list_counts_at_once(agent, client):
    key, host, connection = client.create("ssh/key"), Host(), agent.connect()
    agent.known_hosts.write_text(f"here {host.line}\n")
    assert connection.ask(host.bind()) == SUCCESS

    def signs(data):
        return connection.ask(sign_request(blob_of(key), data)) != FAILURE

    for hosts, expected in [("there", False), ("here", True), ("there", False), ("", False), ("*,!there", False)]:
        set_attributes(client, "ssh/key")
        assert signs(b"anything")
        set_attributes(client, "ssh/key", hosts=hosts)
        assert (signs(b"anything"), signs(login()), bool(connection.keys())) == (False, expected, expected)
    set_attributes(client, "ssh/key", hosts="here")
    assert signs(login())
    assert not any(map(signs, [login(b"other"), login(host=Host()), document(b"git")]))
    set_attributes(client, "ssh/key", hosts="there")
    assert not signs(login())

    set_attributes(client, "ssh/key", hosts="here")
    revocations = agent.known_hosts.with_name("known_hosts2")
    revocations.write_text(f"@revoked * {host.line}\n")
    assert not signs(login())
    revocations.unlink()
    revocations.mkdir()
    assert not signs(login())
    revocations.rmdir()
    assert signs(login())


def test_a_hosts_certificate_counts_when_ssh_would_take_it(agent, client, new_sshd, workspace):
    sshd = new_sshd().authorize(ssh_line(public_key(client.create("ssh/key"))))
    set_attributes(client, "ssh/key", hosts=name_of(sshd))
    authority, stranger = key_file(workspace / "authority", "-t", "ecdsa"), key_file(workspace / "stranger")
    sshd.config.write_text(sshd.config.read_text() + f"HostCertificate {sshd.host_key}-cert.pub\n")
    plain, trusted = sshd.known_hosts.read_text(), f"@cert-authority [127.0.0.*]:* {authority.read_text()}"
    for signer, options, known, expected in [
        (authority, [], trusted, True),
        (stranger, [], trusted, False),
        (stranger, [], trusted + plain, True),
        (authority, ["-n", "other"], trusted, False),
        (authority, ["-V", "-2d:-1d"], trusted, False),
        (authority, ["-V", "+1d:+2d"], trusted, False),
        (authority, ["-O", "critical:unknown@example.org"], trusted, False),
        (authority, [], f"@cert-authority *.example.org {authority.read_text()}", False),
        (authority, [], f"{trusted}{plain}@revoked * {authority.read_text()}", False),
    ]:
        certify(Path(f"{sshd.host_key}.pub"), signer.with_suffix(""), "-h", "-n", "127.0.0.1", *options)
        agent.known_hosts.write_text(known)
        # ssh itself takes the plain key, and this line only makes it ask for a certificate.
        sshd.known_hosts.write_text(f"@cert-authority * {signer.read_text()}{plain}")
        assert logs_in(agent, sshd.command_line("true")) == expected, (options, known)


def test_a_plain_key_has_no_file_read(agent, client):
    key, connection = client.create("ssh/key"), agent.connect()
    # Reading this would fail, and be logged.
    agent.known_hosts.mkdir()
    assert connection.ask(Host().bind()) == SUCCESS
    assert list(connection.keys()) == ["ssh/key"]
    connection.assert_signs(key, login())
    assert "known_hosts" not in agent.log
    client.call("SetAttributes", alias="ssh/key", attributes={"notify": "yes"})
    connection.keys()
    connection.assert_signs(key, login())
    assert "known_hosts" in agent.log
