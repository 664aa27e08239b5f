"""keystorectl's commands for keys and signatures, judged by openssl, ssh-keygen and the cryptography package."""

import base64
import json
import os
import re
import subprocess

import pytest

from support.client import KEYS, decode
from support.judges import public_key, verify
from support.programs import program, run
from support.users import ALICE, needs_root


def test_two_commands_give_a_signature_that_openssl_accepts(daemon, tmp_path):
    message, signature, public = tmp_path / "message", tmp_path / "signature", tmp_path / "public.pem"
    message.write_bytes(os.urandom(3_000_000))
    daemon.ctl("create", "release")
    daemon.ctl("sign", "release", message, "-o", signature)
    daemon.ctl("public", "release", "-o", public)
    run("openssl", "dgst", "-sha256", "-verify", public, "-signature", signature, message)


@pytest.mark.parametrize("message", [b"", b"hello\n"])
def test_standard_input_is_signed(file_daemon, message):
    key = file_daemon.client.create("k")
    verify(key, message, file_daemon.ctl("sign", "k", input=message).stdout)
    verify(
        key, message, decode(json.loads(file_daemon.ctl("sign", "k", "-", "--json", input=message).stdout)["signature"])
    )


@pytest.mark.parametrize("algorithm", ["p256", "hmacSha256"])
def test_verify_accepts_only_the_signed_message(daemon, tmp_path, algorithm):
    daemon.ctl("create", "k", "--algorithm", algorithm)
    good, path = daemon.client.sign("k", b"message"), tmp_path / "signature"

    def status(message, signature):
        path.write_bytes(signature)
        return daemon.ctl("verify", "k", "-", "--signature", path, input=message, check=False).returncode

    assert status(b"message", good) == 0
    assert status(b"massage", good) == 1
    for bad in [b"", good[:-1], good + b"\0", good[:-1] + bytes([good[-1] ^ 1]), bytes(100_000)]:
        assert status(b"message", bad) == 1


def test_an_hmac_covers_the_message_up_to_the_daemons_limit(file_daemon):
    file_daemon.client.create("k", "hmacSha256")
    message = os.urandom(1 << 20)
    assert file_daemon.ctl("sign", "k", input=message).stdout == file_daemon.client.sign("k", message)
    result = file_daemon.ctl("sign", "k", input=message + b"!", check=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"1 MiB" in result.stderr


def test_every_public_format_holds_the_same_key(file_daemon, tmp_path):
    key = file_daemon.client.create("k")

    def public(form):
        return file_daemon.ctl("public", "k", "--format", form).stdout

    assert public("der") == decode(key["publicKey"])
    assert public("pem") == run("openssl", "pkey", "-pubin", "-inform", "DER", input=public("der")).stdout
    (tmp_path / "k.pub").write_bytes(public("ssh"))
    assert run("ssh-keygen", "-e", "-m", "PKCS8", "-f", tmp_path / "k.pub").stdout == public("pem")
    jwk, numbers = json.loads(public("jwk")), public_key(key).public_numbers()
    assert (jwk["kty"], jwk["crv"]) == ("EC", "P-256")
    for name in "xy":
        assert jwk[name].encode() == base64.urlsafe_b64encode(getattr(numbers, name).to_bytes(32, "big")).rstrip(b"=")


def test_a_symmetric_key_has_no_public_half(file_daemon):
    file_daemon.client.create("k", "aes256")
    result = file_daemon.ctl("public", "k", check=False)
    assert (result.returncode, result.stdout) == (1, b"")
    assert b"no public key" in result.stderr


def test_json_is_the_protocols_own(daemon):
    def without_nulls(value):
        return {k: without_nulls(v) for k, v in value.items() if v is not None} if isinstance(value, dict) else value

    def ctl(*arguments):
        return without_nulls(json.loads(daemon.ctl("--json", *arguments).stdout))

    created = ctl("create", "k", "--purpose", "seal", "--level", "software")
    assert (created["purpose"], created["securityLevel"]) == ("seal", "software")
    assert created == ctl("show", "k") == without_nulls(daemon.client.get("k"))
    assert [without_nulls(key) for key in ctl("list")["keys"]] == [created]
    assert ctl("status") == without_nulls(daemon.client.status())
    assert ctl("delete", "k") == {}
    assert ctl("list") == {"keys": []}


def test_if_absent_accepts_the_same_key_only(file_daemon):
    first = file_daemon.ctl("create", "k", "--if-absent", "--json").stdout
    assert file_daemon.ctl("create", "k", "--if-absent", "--json").stdout == first
    assert file_daemon.ctl("create", "k", check=False).returncode == 1
    assert file_daemon.ctl("create", "k", "--if-absent", "--algorithm", "aes256", check=False).returncode == 1
    assert file_daemon.client.get("k")["id"] == json.loads(first)["id"]


@pytest.mark.parametrize(
    ("flags", "policy"),
    [
        ("--accessibility when-unlocked", {"accessibility": "whenUnlocked"}),
        ("--authenticate passcode --valid-for 5m", {"authentication": {"methods": ["passcode"], "validSeconds": 300}}),
        ("--not-before 2030-01-01T01:00:00+01:00", {"notBefore": 1893456000}),
        ("--not-after 2030-01-01T00:00:00Z", {"notAfter": 1893456000}),
        ("--max-uses 3", {"maxUses": 3}),
        ("--pcrs 0,7", {"pcrs": [0, 7]}),
    ],
)
def test_a_restriction_is_kept_and_explained(tpm_daemon, flags, policy):
    tpm_daemon.client.call("io.keystored.User.SetPasscode", passcode=b"correct horse")
    tpm_daemon.tpm.measure()
    alone = [] if "accessibility" in policy else ["--accessibility", "always"]
    result = tpm_daemon.ctl("create", "k", *alone, *flags.split())
    assert policy.items() <= tpm_daemon.client.get("k")["policy"].items()
    assert (b"firmware update" in result.stderr) == ("pcrs" in policy)
    shown = tpm_daemon.ctl("show", "k").stdout.decode().split("Protection")[1]
    (enforcer,) = tpm_daemon.client.get("k")["enforcedBy"].values()
    claims = {"daemon": "Only the daemon", "cryptography": "it is encrypted", "tpm": "The TPM checks"}
    assert [name for name, words in claims.items() if words in shown] == [enforcer]


def test_a_restriction_that_cannot_be_enforced_makes_no_key(file_daemon):
    result = file_daemon.ctl("create", "k", "--json", "--pcrs", "7", check=False)
    assert json.loads(result.stderr)["error"] == f"{KEYS}.Unsupported"
    assert file_daemon.client.aliases() == []


def test_list_goes_past_the_first_page(file_daemon):
    aliases = [file_daemon.client.create(f"key-{number:04}", "aes256")["alias"] for number in range(1003)]
    assert [key["alias"] for key in json.loads(file_daemon.ctl("list", "--json").stdout)["keys"]] == aliases
    lines = file_daemon.ctl("list").stdout.decode().splitlines()
    assert [line.split()[0] for line in lines[1:]] == aliases
    assert {line.index("aes256") for line in lines[1:]} == {lines[0].index("ALGORITHM")}


def test_an_alias_cannot_reorder_the_terminal(file_daemon):
    file_daemon.client.create("a\u202eb")
    for arguments in [
        ["list"],
        ["show", "a\u202eb"],
        ["public", "a\u202eb", "--format=ssh"],
        ["show", "\u202e\x1b[2J"],
    ]:
        result = file_daemon.ctl(*arguments, check=False)
        text = (result.stdout + result.stderr).decode()
        assert text and not re.search("[\u202e\x1b]", text)


def test_looking_at_keys_leaves_the_tpm_alone_and_a_signature_costs_one_command(tpm_daemon):
    tpm_daemon.client.create("k")
    with tpm_daemon.relay.recording() as exchanges:
        for arguments in [["list"], ["show", "k"], ["public", "k"]]:
            tpm_daemon.ctl(*arguments)
    assert exchanges == []
    for _ in range(2):
        tpm_daemon.client.sign("k", b"warm")
    with tpm_daemon.relay.recording() as exchanges:
        tpm_daemon.ctl("sign", "k")
    assert len(exchanges) == 1, exchanges


@needs_root
def test_root_manages_and_purges_another_owners_keys(file_daemon):
    owner, alice = f"uid:{ALICE}", file_daemon.connect(ALICE)
    file_daemon.ctl("create", "mine")
    for alias in ["a", "b"]:
        file_daemon.ctl("create", alias, "--owner", owner)
    verify(alice.get("a"), b"", file_daemon.ctl("sign", "a", "--owner", owner).stdout)
    file_daemon.ctl("delete", "a", "--owner", owner)
    assert alice.aliases() == ["b"]
    file_daemon.ctl("purge", owner, "--yes")
    assert (alice.aliases(), file_daemon.client.aliases()) == ([], ["mine"])


@needs_root
@pytest.mark.parametrize(("owner", "misspelt"), [("unit:web.service", "unit:wbe.service"), ("uid:1001", "uid:10001")])
def test_purge_says_when_it_finds_nothing(file_daemon, owner, misspelt):
    file_daemon.ctl("create", "key", "--owner", owner)
    for nobody in [misspelt, "set-aside"]:
        assert file_daemon.ctl("purge", nobody, "--yes").stdout.startswith(b"Nothing was purged")
    for found in [True, False]:
        assert json.loads(file_daemon.ctl("purge", owner, "--yes", "--json").stdout) == {"found": found}


def test_list_prints_a_page_before_it_asks_for_the_next(file_daemon):
    aliases = [file_daemon.client.create(f"{n:0100}", "aes256")["alias"] for n in range(1001)]
    assert [key["alias"] for key in json.loads(file_daemon.ctl("list", "--json").stdout)["keys"]] == aliases
    command = [program("keystorectl"), "list"]
    with subprocess.Popen(command, env=file_daemon.environment, stdout=subprocess.PIPE, text=True) as listing:
        # The first page is more than a pipe holds.
        assert listing.stdout.readline().startswith("ALIAS")
        file_daemon.client.create("late")
        assert [line.split()[0] for line in listing.stdout] == [*aliases, "late"]
