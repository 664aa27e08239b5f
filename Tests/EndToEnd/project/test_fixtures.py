"""Copies of what each release stored, opened and used by the programs under test."""

import json
import re
import time
import types

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from support.client import decode, refused
from support.devicebind import FAILED, Device
from support.endorsed import CHALLENGE, PEM, SCOPE, Authority
from support.fixtures import (
    ADDRESS,
    CONTEXT,
    DOCUMENT,
    FIXTURES,
    KITS,
    MESSAGE,
    UNMEASURED,
    copy,
    notes_in,
    release,
    renew_lease,
    serving_root,
)
from support.fleet import admit
from support.flows import by_invitation, by_password, level_of, log_in, step_up, token_of
from support.gates import NEW_PASSCODE, PendingSignature
from support.judges import assert_signs, public_key, subject_public_key_info
from support.kit import names
from support.postgres import tool
from support.programs import run
from support.relying_party import configuration, merged


@pytest.fixture(params=sorted(path.name for path in FIXTURES.iterdir() if path.is_dir()))
def kept(request):
    return FIXTURES / request.param


def known(present, recorded):
    """A value without the fields that later releases have added."""
    if isinstance(present, dict) and isinstance(recorded, dict):
        return {name: known(value, recorded[name]) for name, value in present.items() if name in recorded}
    if isinstance(present, list) and isinstance(recorded, list) and len(present) == len(recorded):
        return list(map(known, present, recorded))
    return present


def makers_root(kept):
    """A stand-in for the root of a release's TPMs, which was not kept. 0.1.0 recorded only its name and serial."""
    serials = re.findall(r"\b[0-9a-f]{64}:([0-9a-f]+)", (kept / "site-postgres/server/dump.sql").read_text())
    return Authority(serial=int(serials[-1], 16))


def without(fields, *names):
    return {name: value for name, value in fields.items() if name not in names}


@pytest.fixture
def device_daemon(kept, daemon_of):
    return daemon_of(kept / "device").start()


@pytest.fixture
def server_of(new_server, request):
    """Makes stopped servers with a copy of a site's database and secrets, as if those were made a moment ago."""

    def make(folder):
        url = None
        if (dump := folder / "server/dump.sql").exists():
            url = request.getfixturevalue("postgres").new_database()
            run(tool("psql"), "--no-psqlrc", "--set=ON_ERROR_STOP=1", "--file", dump, url)
        config = configuration(insecure_allow_relaxed_attestation=False, tpm_roots=["roots.pem"])
        server = new_server(config, dev=False, database=url)
        (server.folder / "roots.pem").write_bytes(makers_root(folder.parent).certificate.public_bytes(PEM))
        copy(folder / "server", server.folder)
        for table in ["sessions", "invitations"]:
            server.sql(f"UPDATE {table} SET expires = expires + ?", int(time.time()) - notes_in(folder)["made"])
        server.sql("UPDATE sessions SET issued = issued + ?", int(time.time()) - notes_in(folder)["made"])
        server.listen[0] = ADDRESS
        return server

    return make


@pytest.fixture
def device_of(device_daemon, workspace):
    """Makes devices with a copy of a site's accounts."""

    def make(folder, server=None):
        site = types.SimpleNamespace(level_of=lambda token: level_of(server, token))
        device = Device(workspace / "home", device_daemon, site)
        device.account = notes_in(folder)["account"]
        copy(folder / "client", device.state_folder)
        return device

    return make


@pytest.fixture
def vault_of(new_vault):
    def make(folder, daemon):
        vault = new_vault(daemon)
        copy(folder / "vault", vault.path)
        vault.quickly = notes_in(folder)["quickly"]
        return vault

    return make


def test_this_release_has_fixtures():
    assert (FIXTURES / release()).is_dir(), "Run `make fixtures`."


def use(daemon, key, notes):
    client, alias, policy = daemon.client, key["alias"], key["policy"]
    options = {"pin": decode(notes["pin"])} if "pinAttempts" in policy else {}
    if key["invalidated"]:
        with refused("KeyInvalidated", reason="pinAttemptsSpent"):
            client.sign(alias, MESSAGE, **options)
    elif key["purpose"] == "seal":
        assert client.unseal(alias, decode(notes["sealed"][alias]), context=CONTEXT) == MESSAGE
    elif key["purpose"] == "agree":
        peer = ec.generate_private_key(ec.SECP256R1())
        secret = peer.exchange(ec.ECDH(), public_key(key))
        assert client.agree(alias, subject_public_key_info(peer.public_key())) == secret
    elif key["algorithm"] == "hmacSha256":
        assert client.sign(alias, MESSAGE) == decode(notes["hmacs"][alias])
    elif "authentication" in policy:
        with daemon.connect().watch_prompts() as prompter:
            pending = PendingSignature(daemon, key, **options)
            client.answer(prompter.next_prompt(), decode(notes["passcode"]))
            pending.finish()
    else:
        for _ in range(key.get("usesLeft", 1)):
            assert_signs(client, key, **options)
        if "usesLeft" in key:
            with refused("KeyUsedUp"):
                client.sign(alias, MESSAGE)


@pytest.mark.parametrize("source", ["state", "backup"])
def test_a_store_is_whole_and_every_key_works(kept, backend, source, daemon_of):
    folder = kept / f"store-{backend}"
    daemon, notes = daemon_of(folder), notes_in(folder)
    if source == "backup":
        daemon.restore({})
        run("tar", "--extract", "--no-same-owner", "--file", folder / "backup.tar", "--directory", daemon.state)
    client = daemon.start().client
    assert client.status().get("problem") is None

    keys = [without(key, "leaseSecondsLeft") for key in notes["keys"]]
    for key in keys:
        if "pcrs" in key["policy"] and kept.name == UNMEASURED:
            key["enforcedBy"]["pcrs"] = "daemon"
    assert known(client.keys(), keys) == keys
    events = client.events(limit=1000)[-len(notes["events"]) :]
    assert known(events, notes["events"]) == notes["events"]
    user = notes["user"] | {"locked": True, "unlockedSinceStart": False}
    assert known(client.state(), user) == user
    for name in ["after-first-unlock", "when-unlocked"]:
        with refused("DeviceLocked"):
            client.sign(f"software/{name}", MESSAGE)

    # A backup has no lease, and a clock that is behind the fixture's ends one.
    if source == "backup" or time.time() < notes["made"]:
        issuer = load_pem_private_key(decode(notes["leaseKey"]), None)
        renew_lease(client, client.get("software/leased")["policy"]["lease"], issuer, 3600)
    client.unlock(decode(notes["passcode"]))
    for key in keys:
        use(daemon, key, notes)
    for key in notes["others"]:
        assert_signs(client, key, owner=key["owner"])
    assert client.attest_x509("software/p256", CHALLENGE)[-1] == decode(notes["attestationRoot"])


def test_the_recovery_code_replaces_the_passcode(kept, backend, daemon_of):
    folder = kept / f"store-{backend}"
    client, notes = daemon_of(folder).start().client, notes_in(folder)
    client.set_passcode(NEW_PASSCODE, recoveryCode=notes["recoveryCode"])
    client.lock()
    client.unlock(NEW_PASSCODE)
    assert_signs(client, next(key for key in notes["keys"] if key["alias"] == "software/when-unlocked"))


def test_the_recovery_code_outlasts_a_change_of_passcode_and_every_key_moves_with_it(kept, backend, daemon_of):
    folder = kept / f"store-{backend}"
    daemon, notes = daemon_of(folder).start(), notes_in(folder)
    daemon.client.set_passcode(NEW_PASSCODE, current=decode(notes["passcode"]))
    daemon.restart().client.set_passcode(decode(notes["passcode"]), recoveryCode=notes["recoveryCode"])
    daemon.restart().client.unlock(decode(notes["passcode"]))
    for key in notes["keys"]:
        if "lease" not in key["policy"]:
            use(daemon, key, notes)


def test_a_store_under_a_credential_and_without_a_passcode_signs(kept, daemon_of):
    daemon, notes = daemon_of(kept / "store-credential"), notes_in(kept / "store-credential")
    daemon.set_credential("keystored.device-key", decode(notes["credential"]))
    assert_signs(daemon.start().client, notes["key"])
    # Its credential may have ended in a blank line, so for such a store those still count.
    daemon.set_credential("keystored.device-key", decode(notes["credential"]) + b"\n\n")
    assert daemon.restart().ctl("status", check=False).returncode == 1


def test_the_attestation_key_still_convinces_the_server_that_certified_it(kept, daemon_of, server):
    client = daemon_of(kept / "store-tpm").start().client
    (server.folder / "secrets.json").touch(mode=0o600)
    (server.folder / "secrets.json").write_bytes((kept / "store-tpm/certifier.json").read_bytes())
    evidence = client.attest_tpm("tpm/p256", CHALLENGE, SCOPE)
    assert server.verdict(evidence) == "untrusted_root"
    server.trust(makers_root(kept))
    assert server.verdict(evidence) == "accepted"
    assert any("names no machine" in warning for warning in server.report(evidence)["warnings"])


@pytest.mark.parametrize("folder", sorted(KITS.iterdir()), ids=lambda folder: folder.name)
def test_a_kit_restores_whole_and_every_key_works(folder, new_daemon, backend):
    daemon, notes = serving_root(new_daemon(backend)).start(), notes_in(folder)
    client = daemon.client
    client.set_passcode(decode(notes["passcode"]))
    words = ("recovery", "restore", folder / "laptop.kit", "--json", "--recovery-code-file", "-")
    report = json.loads(daemon.ctl(*words, input=notes["recoveryCode"], text=True).stdout)
    assert names(report)["leftBehind"] == ["left-behind", "ssh/left-behind"]
    keys = [key | {"origin": "restored"} for key in notes["keys"] if key["recoverable"]]
    assert known(client.keys(), keys) == keys
    for key in keys:
        use(daemon, key, notes)
    for secret in filter(lambda each: each["recoverable"], notes["secrets"]):
        assert known(client.describe_secret(secret["name"], owner=secret["owner"]), secret) == secret
    assert [client.secret("token", previous=each) for each in (True, False)] == [b"earlier", MESSAGE]
    assert client.secret("token", owner="unit:web.service") == MESSAGE


def unseal(daemon, content, **options):
    return daemon.ctl("unseal", "software/aes256", "--context", CONTEXT, input=content, **options)


def test_a_sealed_file_opens(kept, daemon_of):
    daemon = daemon_of(kept / "store-file").start()
    assert unseal(daemon, (kept / "store-file/document.sealed").read_bytes()).stdout == DOCUMENT


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_server_and_its_client_know_each_other(kept, kind, server_of, device_of):
    folder = kept / f"site-{kind}"
    server, notes = server_of(folder).start(), notes_in(folder)
    assert known(server.admin("GET", "/admin/identities").expect(200), notes["identities"]) == notes["identities"]
    assert known({identity: server.keys(identity) for identity in notes["keys"]}, notes["keys"]) == notes["keys"]
    token = token_of(log_in(server, by_password(notes["email"], notes["password"])))
    step_up(server, token, by_invitation(notes["invitation"])).expect(200)

    device = device_of(folder, server)
    assert device.level == "aal2"
    device.call("logout")
    device.assert_logs_in(notes["pin"])

    assert admit(server, device.token).status == 204
    plain = server.config
    server.reload(merged(plain, configuration(insecure_allow_relaxed_attestation=False, require_listed_machine=True)))
    keys = sum(map(len, notes["keys"].values()))
    assert f"refuses the keys that have no machine: {keys}\n" in server.log
    assert admit(server, device.token).status == 403 and device.attempt("login", pin=notes["pin"])
    server.reload(plain)
    device.assert_logs_in(notes["pin"])

    (server.folder / "roots.pem").write_bytes(Authority().certificate.public_bytes(PEM))
    server.reload()
    assert device.level is None and device.attempt("login", pin=notes["pin"])


def assert_reads(vault, notes, document):
    assert vault.factors == notes["factors"]
    assert sorted(vault.names()) == sorted(["document", *(name for name, _, _ in notes["records"])])
    for name, field, value in notes["records"]:
        assert vault.read("get", name, field) == value.encode()
    assert vault.run("cat", "document", input=b"", text=False, password=notes["password"]).stdout == document
    assert vault.put("later", "field", "value").read("get", "later", "field") == b"value"


def test_a_local_vault_opens(kept, device_daemon, vault_of):
    assert_reads(vault_of(kept / "vault-local", device_daemon), notes_in(kept / "vault-local"), DOCUMENT)


def test_a_leased_vault_checks_in_and_opens(kept, server_of, device_of, vault_of):
    site = kept / "site-sqlite"
    device = device_of(site, server_of(site).start())
    vault = vault_of(kept / "vault-leased", device.daemon)
    vault.edit_header(source={"accountFolder": str(device.state_folder)})
    device.assert_logs_in(notes_in(site)["pin"])
    vault.call("check-in")
    assert_reads(vault, notes_in(kept / "vault-leased"), MESSAGE)


# The store and the server's database have such tests beside their others.
NEWER = 99


def test_a_newer_sealed_file_is_refused(kept, daemon_of):
    daemon, content = daemon_of(kept / "store-file").start(), (kept / "store-file/document.sealed").read_bytes()
    envelope, sealed_key, stream = 8, 11, 11 + int.from_bytes(content[9:11])
    for offset in [envelope, sealed_key, stream]:
        result = unseal(daemon, content[:offset] + bytes([NEWER]) + content[offset + 1 :], check=False)
        assert result.returncode != 0 and result.stdout == b""
        assert offset == sealed_key or b"newer" in result.stderr


def test_a_newer_secrets_file_is_refused_untouched(kept, server_of):
    server = server_of(kept / "site-sqlite")
    server.secrets_file.write_text(json.dumps({"version": NEWER}))
    before = server.secrets_file.read_bytes(), server.dump()
    assert "newer" in server.refusal_to_start()
    assert (server.secrets_file.read_bytes(), server.dump()) == before


@pytest.mark.parametrize("part", ["account", "pin"])
def test_a_newer_account_is_refused_untouched(kept, part, device_of):
    device = device_of(kept / "site-sqlite")
    state = device.state
    (state if part == "account" else state["key"]["pin"])["version"] = NEWER
    device.state_file.write_text(json.dumps(state))
    before = device.stored_files(), device.daemon.client.aliases()
    # A release that changes the record of the PIN also raises the version of the account.
    assert ("newer" if part == "account" else f"version is {NEWER}") in device.attempt("token").words
    assert (device.stored_files(), device.daemon.client.aliases()) == before


def test_a_newer_vault_is_refused_untouched(kept, device_daemon, vault_of):
    vault = vault_of(kept / "vault-local", device_daemon)
    vault.sql(f"PRAGMA user_version = {NEWER}")
    before = vault.stored_files(), vault.aliases
    vault.fails(FAILED, "NewerFormat", "list", **vault.quickly)
    vault.fails(FAILED, "NewerFormat", "init", "--local", password="a password of some length")
    assert (vault.stored_files(), vault.aliases) == before
