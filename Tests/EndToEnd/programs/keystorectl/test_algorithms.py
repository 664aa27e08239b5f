"""keystorectl with every signing algorithm, judged by openssl, ssh-keygen, PyJWT and the cryptography package."""

import json
import os
import subprocess

import jwt
import pytest
from cryptography.hazmat.primitives import serialization

from support.judges import subject_public_key_info
from support.programs import DEADLINE, program, run

MEBIBYTE = 1 << 20
SSH_SIZES = {"p384": b"384", "rsa2048": b"2048", "rsa3072": b"3072", "ed25519": b"256"}


def check_public_formats(daemon, algorithm, pem):
    der = daemon.ctl("public", "k", "--format", "der").stdout
    assert run("openssl", "pkey", "-pubin", "-inform", "der", input=der).stdout == pem
    line = daemon.ctl("public", "k", "--format", "ssh").stdout
    assert subject_public_key_info(serialization.load_ssh_public_key(line)) == der
    assert run("ssh-keygen", "-lf", "-", input=line).stdout.split()[::2] == [SSH_SIZES[algorithm], b"k"]
    jwk = json.loads(daemon.ctl("public", "k", "--format", "jwk").stdout)
    assert subject_public_key_info(jwt.PyJWK(jwk).key) == der


@pytest.mark.parametrize("algorithm", SSH_SIZES)
def test_a_key_is_made_shown_exported_and_used(daemon, tmp_path, algorithm):
    message, signature, public = tmp_path / "message", tmp_path / "signature", tmp_path / "public.pem"
    daemon.ctl("create", "k", "--algorithm", algorithm.upper())
    assert algorithm.encode() in daemon.ctl("show", "k").stdout
    assert f"{algorithm} (".encode() in daemon.ctl("status").stdout
    daemon.ctl("public", "k", "-o", public)
    check_public_formats(daemon, algorithm, public.read_bytes())

    message.write_bytes(os.urandom(MEBIBYTE if algorithm == "ed25519" else 3 * MEBIBYTE))
    daemon.ctl("sign", "k", message, "-o", signature)
    if algorithm == "ed25519":
        run(
            "openssl", "pkeyutl", "-verify", "-rawin", "-pubin", "-inkey", public, "-sigfile", signature, "-in", message
        )
    else:
        run("openssl", "dgst", "-sha256", "-verify", public, "-signature", signature, message)
    daemon.ctl("verify", "k", message, "--signature", signature)
    assert daemon.ctl("verify", "k", "-", "--signature", signature, input=b"other", check=False).returncode == 1
    good = signature.read_bytes()
    for bad in [b"", good[:-1], good + b"\0"]:
        assert daemon.ctl("verify", "k", message, "--signature", "-", input=bad, check=False).returncode == 1


@pytest.mark.parametrize(("algorithm", "paddings"), [("p256", [None]), ("p384", [None]), ("rsa2048", ["pkcs1", "pss"])])
def test_the_hash_and_the_padding_are_chosen(daemon, tmp_path, algorithm, paddings):
    signature, public = tmp_path / "signature", tmp_path / "public.pem"
    daemon.ctl("create", "k", "--algorithm", algorithm)
    daemon.ctl("public", "k", "-o", public)
    for name in ["sha256", "sha384", "sha512"]:
        for padding in paddings:
            ours = ["--hash", name] + (["--padding", padding] if padding else [])
            theirs = ["-sigopt", "rsa_padding_mode:pss", "-sigopt", "rsa_pss_saltlen:digest"] * (padding == "pss")
            daemon.ctl("sign", "k", *ours, "-o", signature, input=b"m")
            run("openssl", "dgst", f"-{name}", *theirs, "-verify", public, "-signature", signature, input=b"m")
            daemon.ctl("verify", "k", "-", "--signature", signature, *ours, input=b"m")
            plain = daemon.ctl("verify", "k", "-", "--signature", signature, input=b"m", check=False)
            assert plain.returncode == (0 if name == "sha256" and padding != "pss" else 1)


def test_ed25519_takes_nothing_up_to_a_mebibyte(file_daemon):
    file_daemon.ctl("create", "k", "--algorithm", "ed25519")
    public = serialization.load_pem_public_key(file_daemon.ctl("public", "k").stdout)
    public.verify(file_daemon.ctl("sign", "k", input=b"").stdout, b"")
    result = file_daemon.ctl("sign", "k", input=bytes(MEBIBYTE + 1), check=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"1 MiB that an ed25519 key takes" in result.stderr


@pytest.mark.parametrize(
    ("algorithm", "option"), [("ed25519", "--hash=sha512"), ("hmacSha256", "--hash=sha384"), ("p256", "--padding=pss")]
)
def test_an_option_that_the_key_cannot_honour_is_refused(file_daemon, algorithm, option):
    file_daemon.ctl("create", "k", "--algorithm", algorithm)
    result = file_daemon.ctl("sign", "k", option, input=b"m", check=False)
    assert (result.returncode, result.stdout) == (2, b"")
    assert b"does not apply" in result.stderr


def test_a_key_that_takes_the_alias_while_the_input_is_read_does_not_sign(file_daemon):
    file_daemon.client.create("k")
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([program("keystorectl"), "sign", "k"], env=file_daemon.environment, **pipes) as signing:
        # This is more than a pipe holds, so the command has begun to read.
        signing.stdin.write(bytes(2 * MEBIBYTE))
        file_daemon.client.delete("k")
        file_daemon.client.create("k")
        signature, _ = signing.communicate(timeout=DEADLINE)
    assert (signing.returncode, signature) == (4, b"")
