"""OpenSSH and git through the agent, with the commands of docs/ssh.md."""

import shlex

import pytest

from support.gates import BY_PASSCODE, PASSCODE
from support.programs import DEADLINE, run, wait_until
from support.ssh_agent import ALGORITHMS, approving, follow, public_key, ssh_line, started

on_file = pytest.mark.parametrize("backend", ["file"])


@pytest.fixture
def gated(agent, client, workspace):
    """The line for authorized_keys of a key that asks at each use."""
    client.set_passcode(PASSCODE)
    follow("gated", agent, workspace)
    return ssh_line(public_key(client.get("ssh/production")))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_ssh_logs_in_and_git_signs(agent, new_sshd, workspace, algorithm):
    level = agent.daemon.client.status()["algorithms"][algorithm]
    options = algorithm + (" --level software" if level == ["software"] else "")
    follow("key", agent, workspace, {"p256": options})
    sshd = new_sshd()
    assert agent.run(*sshd.command_line("true"), check=False).returncode == 255
    sshd.authorize((workspace / "laptop.pub").read_text())
    assert follow("login", agent, workspace, {"ssh ": f"{sshd.ssh} "}).stdout == "Linux\n"
    if algorithm.startswith("rsa"):
        for name in ["rsa-sha2-256", "rsa-sha2-512"]:
            agent.run(*sshd.command_line("true", f"-oPubkeyAcceptedAlgorithms={name}"))

    repository = workspace / "repository"
    agent.run("git", "init", "-q", repository)
    (repository / "file").write_text("text")
    for words in [("config", "user.name", "Test"), ("config", "user.email", "test@example.org"), ("add", "file")]:
        agent.run("git", *words, cwd=repository)
    assert 'Good "git" signature for test@example.org' in follow("git", agent, repository).stderr


@on_file
def test_ssh_add_tests_an_rsa_key(agent, client, workspace):
    (workspace / "key.pub").write_text(ssh_line(public_key(client.create("ssh/rsa", "rsa2048"))))
    agent.run("ssh-add", "-T", workspace / "key.pub")


@on_file
def test_a_server_that_takes_only_sha1_gets_no_signature(agent, client, new_sshd):
    sshd = new_sshd().authorize(ssh_line(public_key(client.create("ssh/rsa", "rsa2048"))))
    sshd.config.write_text(sshd.config.read_text() + "PubkeyAcceptedAlgorithms ssh-rsa\n")
    done = agent.run(*sshd.command_line("true", "-oPubkeyAcceptedAlgorithms=ssh-rsa"), check=False)
    assert done.returncode == 255
    assert "agent refused operation" in done.stderr
    assert "SHA-1" in agent.log


@on_file
def test_the_prompt_names_every_kind_of_host_key(agent, gated, new_sshd):
    for kind, bits in [("ed25519", 256), ("ecdsa", 256), ("ecdsa", 384), ("ecdsa", 521), ("rsa", 2048)]:
        sshd = new_sshd(("-t", kind, "-b", bits)).authorize(gated)
        expected = f"SSH login to the host {sshd.fingerprint} as '{sshd.user}'"
        assert approving(agent, *sshd.command_line("true")) == [expected]


@on_file
def test_certificates_of_hosts_and_users_work(agent, gated, new_sshd, workspace):
    sshd, authority, user = new_sshd(), workspace / "authority", workspace / "user.pub"
    user.write_text(gated)
    run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", authority)
    run("ssh-keygen", "-s", authority, "-I", "host", "-h", "-n", "127.0.0.1", f"{sshd.host_key}.pub")
    run("ssh-keygen", "-s", authority, "-I", "user", "-n", sshd.user, user)
    trusted = (workspace / "authority.pub").read_text()
    sshd.config.write_text(sshd.config.read_text() + f"HostCertificate {sshd.host_key}-cert.pub\n")
    sshd.known_hosts.write_text(f"@cert-authority * {trusted}")
    sshd.authorize(f"cert-authority {trusted}")
    command = sshd.command_line("true", f"-oCertificateFile={workspace}/user-cert.pub")
    assert approving(agent, *command) == [f"SSH login to the host {sshd.fingerprint} as '{sshd.user}'"]


@pytest.mark.parametrize("mode", ["host-bound", "unbound"])
def test_a_forwarded_request_says_so(agent, gated, new_sshd, mode):
    hop, target = new_sshd().authorize(gated), new_sshd().authorize(gated)
    option = f"-oPubkeyAuthentication={mode}"
    command = hop.command_line(shlex.join(target.command_line("true", option)), "-A", option)
    destination = f"the host {target.fingerprint}" if mode == "host-bound" else "an unknown host"
    assert approving(agent, *command, prompts=2) == [
        f"SSH login to the host {hop.fingerprint} as '{hop.user}'",
        f"Forwarded by the host {hop.fingerprint}: SSH login to {destination} as '{hop.user}'",
    ]


@on_file
def test_the_prompt_names_the_namespace_of_a_document(agent, gated, workspace):
    key = workspace / "key.pub"
    key.write_text(gated)
    command = ["ssh-keygen", "-Y", "sign", "-n", "git", "-f", key, key]
    assert approving(agent, *command) == ["SSH signature of a document in the namespace 'git'"]


@on_file
def test_a_prompt_closes_when_its_forwarded_client_ends(agent, client, new_sshd, workspace):
    client.set_passcode(PASSCODE)
    key, pipe = workspace / "key.pub", workspace / "pipe"
    key.write_text(ssh_line(public_key(client.create("ssh/gated", policy=BY_PASSCODE))))
    hop = new_sshd().authorize(ssh_line(public_key(client.create("ssh/open"))))
    prompter = agent.daemon.connect().watch_prompts()
    # The remote shell ends its own child when the test writes to the pipe.
    run("mkfifo", pipe)
    with started(agent, *hop.command_line(f"ssh-add -T {key} & read _ <{pipe}; kill $!", "-A")) as process:
        prompt = prompter.next_prompt()
        pipe.write_text("\n")
        assert prompter.next_ended() == prompt["id"]
        assert process.wait(DEADLINE) == 0
    wait_until(lambda: "The call was cancelled" in agent.log, "the agent gives the call up")
