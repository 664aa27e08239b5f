"""OpenSSH certificates that are kept with a key, and what keystorectl says of keys that the agent leaves out."""

import json

import pytest

from support.client import decode, encode
from support.ssh_agent import certify, follow, key_file, public_key, security_key, set_attributes, ssh_line


@pytest.fixture
def backend():
    return "file"


@pytest.fixture
def authority(workspace):
    return key_file(workspace / "authority").with_suffix("")


@pytest.fixture
def public(client, workspace):
    (workspace / "laptop.pub").write_text(ssh_line(public_key(client.create("ssh/laptop"))))
    return workspace / "laptop.pub"


def offered(agent):
    return [line.rpartition(" ")[0] for line in agent.run("ssh-add", "-L").stdout.splitlines()]


def bare(path):
    return " ".join(path.read_text().split()[:2])


@pytest.mark.parametrize(("algorithm", "signer"), [("p384", "rsa"), ("rsa2048", "ecdsa"), ("ed25519", "ed25519-sk")])
def test_a_stored_certificate_logs_in_from_here_and_from_afar(agent, client, new_sshd, workspace, algorithm, signer):
    agent.daemon.variables |= security_key(workspace)
    (workspace / "laptop.pub").write_text(ssh_line(public_key(client.create("ssh/laptop", algorithm))))
    agent.run("ssh-keygen", "-q", "-t", signer, "-N", "", "-f", workspace / "ca")
    sshd = new_sshd().authorize(f"cert-authority {(workspace / 'ca.pub').read_text()}")
    agent.run("ssh-keygen", "-s", workspace / "ca", "-I", "test", "-n", sshd.user, workspace / "laptop.pub")
    assert agent.run(*sshd.command_line("true"), check=False).returncode == 255
    follow("certificate", agent, workspace)
    agent.run(*sshd.command_line(f"{sshd.ssh} server true", "-A"))


def test_it_is_shown_exported_and_removed(agent, daemon, client, public, authority):
    certificate = certify(public, authority, "-I", "a\x1b[2Jb", "-n", "ada,bob", "-z", "7", "-O", "force-command=x")
    client.call("SetAttributes", alias="ssh/laptop", attributes={"note": "kept"})
    assert daemon.ctl("certificate", "set", "ssh/laptop", certificate).stderr == b""
    assert offered(agent) == [bare(public), bare(certificate)]
    shown = daemon.ctl("certificate", "show", "ssh/laptop").stdout.decode()
    fingerprint = agent.run("ssh-keygen", "-lf", authority).stdout.split()[1]
    assert {"ada", "bob", "7", "force-command", fingerprint} <= set(shown.split())
    assert "\x1b" not in shown
    assert daemon.ctl("certificate", "export", "ssh/laptop").stdout.decode() == bare(certificate) + "\n"
    described = json.loads(daemon.ctl("certificate", "show", "ssh/laptop", "--json").stdout)
    assert described == {"certificates": [], "sshCertificate": bare(certificate)}
    daemon.ctl("certificate", "remove", "ssh/laptop")
    assert (offered(agent), client.get("ssh/laptop")["attributes"]) == ([bare(public)], {"note": "kept"})


def test_a_file_reads_however_it_was_saved(daemon, client, public, authority, workspace):
    line = bare(certify(public, authority))
    other = certify(key_file(workspace / "other"), authority).read_text()
    for content in [
        f"\ufeff{line} a comment\r\n\r\n".encode(),
        f"# mine\n  {line.replace(' ', chr(9))}  ".encode(),
        f"{public.read_text()}\n{other}{line}\n{line}\n".encode(),
        f"{line}\r\n".encode("utf-16"),
        f"{line} caf\xe9\n".encode("latin-1"),
    ]:
        set_attributes(client, "ssh/laptop")
        daemon.ctl("certificate", "set", "ssh/laptop", "-", input=content)
        assert client.get("ssh/laptop")["attributes"] == {"ssh.certificate": line}


def test_a_wrong_certificate_is_neither_stored_nor_offered(agent, daemon, client, public, authority, workspace):
    good = bare(certify(public, authority))
    kind, blob = good.split()[0], decode(good.split()[1])
    sha1 = key_file(workspace / "rsa", "-t", "rsa", "-b", "2048").with_suffix("")
    for text, cause in [
        (bare(certify(key_file(workspace / "other"), authority)), "another key"),
        (bare(certify(public, authority, "-h")), "a host's"),
        (bare(certify(public, sha1, "-t", "ssh-rsa")), "SHA-1"),
        (f"{good}\n{bare(certify(public, authority))}", "several"),
        (f"{kind} {encode(blob[:-1] + bytes([blob[-1] ^ 1]))}", "signature is wrong"),
        (f"{kind} {encode(blob + bytes(1))}", "damaged"),
        (good[:-9], "damaged"),
        (bare(public), "holds no"),
    ]:
        set_attributes(client, "ssh/laptop", certificate=good)
        done = daemon.ctl("certificate", "set", "ssh/laptop", "-", input=text.encode(), check=False)
        assert (done.returncode, cause in done.stderr.decode()) == (1, True), done.stderr
        assert offered(agent) == [bare(public), good]
        set_attributes(client, "ssh/laptop", certificate=text)
        assert offered(agent) == [bare(public)]
        assert cause in agent.log.splitlines()[-1]


def test_an_expired_certificate_is_left_out(agent, daemon, public, authority):
    done = daemon.ctl("certificate", "set", "ssh/laptop", certify(public, authority, "-V", "-2d:-1d"))
    assert b"is not offered: it has expired" in done.stderr
    assert offered(agent) == [bare(public)]


def test_keystorectl_says_when_the_agent_will_leave_a_key_out(daemon, authority, workspace):
    (workspace / "pin").write_text("493817")
    pin = ["--pin-attempts", "5", "--pin-file", workspace / "pin"]
    for words, cause in [
        (["create", "ssh/plain"], None),
        (["create", "other", *pin], None),
        (["create", "ssh/pin", *pin], "PIN"),
        (["create", "ssh/box", "--purpose", "seal", "--json"], "signing"),
        (["create", "ssh/"], "a name"),
        (["import", "ssh/first", authority], None),
        (["import", "ssh/second", authority], "same key"),
        (["rename", "other", "ssh/other"], "PIN"),
        (["attribute", "set", "ssh/plain", "ssh.hosts", "example.org:22"], "ssh.hosts"),
    ]:
        said = [line for line in daemon.ctl(*words).stderr.decode().splitlines() if "SSH agent" in line]
        assert [cause in line for line in said] == [True] * bool(cause), words
