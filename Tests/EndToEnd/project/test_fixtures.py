"""Copies of what each release stored, opened and used by the programs under test."""

import contextlib
import json
import re
import shutil
import time
import types
import unicodedata
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import load_pem_private_key
from fido2.webauthn import AttestedCredentialData

from support.client import RECOVERY, SECRETS, decode, refused
from support.devicebind import FAILED, Device
from support.endorsed import CHALLENGE, PEM, SCOPE, Authority
from support.fixtures import (
    ADDRESS,
    CONTEXT,
    DOCUMENT,
    FIXTURES,
    ITEM,
    KITS,
    LOCKED_UID,
    MESSAGE,
    UNMEASURED,
    copy,
    notes_in,
    release,
    renew_lease,
    serving_root,
)
from support.fleet import admit, cookie_in, fleet, follow
from support.flows import by_invitation, by_password, level_of, log_in, step_up, token_of, whoami
from support.gates import NEW_PASSCODE, PendingSignature
from support.judges import assert_signs, encrypt, public_key, subject_public_key_info
from support.kit import names
from support.passkeys import Authenticator, Site
from support.postgres import tool
from support.programs import PROGRAMS, run
from support.relying_party import configuration, merged
from support.secret_service import Login

FIRST, *LATER = sorted(path for path in FIXTURES.iterdir() if path.is_dir())
# For what the first release did not store.
since_0_2 = pytest.mark.parametrize("kept", LATER, ids=lambda folder: folder.name)


@pytest.fixture(params=[FIRST, *LATER], ids=lambda folder: folder.name)
def kept(request):
    return request.param


def known(present, recorded):
    """A value without the fields that later releases have added."""
    if isinstance(present, dict) and isinstance(recorded, dict):
        return {name: known(value, recorded[name]) for name, value in present.items() if name in recorded}
    if isinstance(present, list) and isinstance(recorded, list) and len(present) == len(recorded):
        return list(map(known, present, recorded))
    return present


def makers_roots(kept):
    """In PEM. The first release's were not kept, and it recorded only a name and a serial, so a stand-in will do."""
    if kept != FIRST:
        return (kept / "roots.pem").read_bytes()
    serials = re.findall(r"\b[0-9a-f]{64}:([0-9a-f]+)", (kept / "site-postgres/server/dump.sql").read_text())
    return Authority(serial=int(serials[-1], 16)).certificate.public_bytes(PEM)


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
        config = fleet(insecure_allow_relaxed_attestation=False, tpm_roots=["roots.pem"])
        server = new_server(config, dev=False, database=url)
        (server.folder / "roots.pem").write_bytes(makers_roots(folder.parent))
        copy(folder / "server", server.folder)
        for table in ["sessions", "invitations"] + ["links"] * (folder.parent != FIRST):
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


def approve(client, prompt, notes):
    return (
        client.approve(prompt) if "presence" in prompt["methods"] else client.answer(prompt, decode(notes["passcode"]))
    )


def assert_holds(daemon, secret, values, notes):
    name, owner = secret["name"], secret["owner"]
    assert known(daemon.client.describe_secret(name, owner=owner), secret) == secret
    with daemon.connect().watch_prompts() as prompter, daemon.connect() as reader:
        for age, value in enumerate(values):
            reader.send(f"{SECRETS}.GetSecret", name=name, owner=owner, previous=age > 0)
            if "authentication" in secret["policy"]:
                approve(daemon.client, prompter.next_prompt(), notes)
            assert reader.receive()["value"] == value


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
    elif key["purpose"] == "decrypt":
        assert client.decrypt(alias, encrypt(key, MESSAGE)) == MESSAGE
    elif key["algorithm"] == "hmacSha256":
        assert client.sign(alias, MESSAGE) == decode(notes["hmacs"][alias])
    elif "authentication" in policy:
        with daemon.connect().watch_prompts() as prompter:
            pending = PendingSignature(daemon, key, **options)
            approve(client, prompter.next_prompt(), notes)
            pending.finish()
    else:
        for _ in range(key.get("usesLeft", 1)):
            assert_signs(client, key, **options)
        if "usesLeft" in key:
            with refused("KeyUsedUp"):
                client.sign(alias, MESSAGE, **options)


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
    user = without(notes["user"], "hasPrompter") | {"locked": True, "unlockedSinceStart": False}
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
    for each in notes.get("secrets", []):
        assert_holds(daemon, **each, notes=notes)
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
    for each in notes.get("secrets", []):
        assert_holds(daemon, **each, notes=notes)


@since_0_2
def test_a_stores_copies_make_a_kit_that_its_code_restores(kept, backend, daemon_of, new_daemon):
    folder = kept / f"store-{backend}"
    old, notes = daemon_of(folder).start().client, notes_in(folder)
    assert known(old.call(f"{RECOVERY}.GetRecoveryState"), notes["recovery"]) == notes["recovery"]
    new = serving_root(new_daemon("file")).start()
    new.client.set_passcode(decode(notes["passcode"]))
    report = new.client.restore(old.kit(), notes["recoveryCode"])
    assert report["complete"] and not report["failed"] and "always" in names(report)["leftBehind"]
    assert new.client.aliases() == ["recoverable", "restored"]
    for key in filter(lambda key: key["recoverable"], notes["keys"]):
        use(new, key, notes)
    for each in filter(lambda each: each["secret"]["recoverable"], notes["secrets"]):
        assert_holds(new, **each, notes=notes)


@since_0_2
def test_a_store_remembers_a_lock_and_the_guard_of_the_store_that_it_replaced(kept, daemon_of):
    daemon = daemon_of(kept / "store-tpm")
    daemon.sql("UPDATE locks SET boot = ?", Path("/proc/sys/kernel/random/boot_id").read_text().strip())
    assert daemon.start().client.state(uid=LOCKED_UID)["locked"]
    before = len(daemon.tpm.indices())
    assert daemon.client.call("Purge", owner="set-aside")["found"]
    assert len(daemon.tpm.indices()) == before - 1


@since_0_2
def test_the_adapters_find_their_passkey_password_and_file(kept, daemon_of):
    folder = kept / "store-file"
    daemon, notes = daemon_of(folder).start(), notes_in(folder)
    daemon.client.unlock(decode(notes["passcode"]))
    assert list(daemon.client.secrets(attributes={"a": "b"})) == ["token"]
    with contextlib.closing(Authenticator(daemon)) as authenticator:
        site = Site(authenticator.start())
        site.accounts["Zoë"] = AttestedCredentialData(decode(notes["passkey"]))
        assert site.log_in() == site.log_in("Zoë") == "Zoë"
    with contextlib.closing(Login(daemon)) as login:
        app = login.start().serve().app()
        assert app.contents(app.alias("work")) == [("label", MESSAGE)]
        assert list(app.read_all(app.search(ITEM)[0]).values()) == [MESSAGE]
    words = [shutil.which("age"), "--decrypt", "--identity", folder / "age.id", folder / "message.age"]
    assert run(*words, env=daemon.environment | {"PATH": str(PROGRAMS)}).stdout == MESSAGE


def test_a_store_under_a_credential_and_without_a_passcode_signs(kept, daemon_of):
    daemon, notes = daemon_of(kept / "store-credential"), notes_in(kept / "store-credential")
    daemon.set_credential("keystored.device-key", decode(notes["credential"]))
    assert_signs(daemon.start().client, notes["key"])
    # The first release's credential may have ended in a blank line, so for its stores those still count.
    daemon.set_credential("keystored.device-key", decode(notes["credential"]) + b"\n\n")
    assert daemon.restart().ctl("status", check=False).returncode == (1 if kept == FIRST else 0)


def test_the_attestation_key_still_convinces_the_server_that_certified_it(kept, daemon_of, server):
    client = daemon_of(kept / "store-tpm").start().client
    (server.folder / "secrets.json").touch(mode=0o600)
    (server.folder / "secrets.json").write_bytes((kept / "store-tpm/certifier.json").read_bytes())
    evidence = client.attest_tpm("tpm/p256", CHALLENGE, SCOPE)
    assert server.verdict(evidence) == "untrusted_root"
    (server.folder / "roots.pem").write_bytes(makers_roots(kept))
    assert server.verdict(evidence) == "accepted"
    assert any("names no machine" in warning for warning in server.report(evidence)["warnings"]) == (kept == FIRST)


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
    if kept == FIRST:
        keys = sum(map(len, notes["keys"].values()))
        assert f"refuses the keys that have no machine: {keys}\n" in server.log
        assert admit(server, device.token).status == 403 and device.attempt("login", pin=notes["pin"])
    else:
        assert admit(server, device.token).headers["X-Devicebind-Machine"] == "laptop"
    server.reload(plain)
    device.assert_logs_in(notes["pin"])

    (server.folder / "roots.pem").write_bytes(Authority().certificate.public_bytes(PEM))
    server.reload()
    assert device.level is None and device.attempt("login", pin=notes["pin"])


@since_0_2
@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_server_knows_its_machines_browsers_and_identities(kept, kind, server_of):
    server, notes = server_of(kept / f"site-{kind}").start(), notes_in(kept / f"site-{kind}")
    assert known(server.admin("GET", "/admin/machines").expect(200), notes["machines"]) == notes["machines"]
    for cookie in [notes["cookie"], cookie_in(follow(server, notes["link"])).value]:
        assert admit(server, cookie=cookie).status == 204
    assert level_of(server, notes["invited"]) == "aal1"
    assert log_in(server, by_password("suspended@example.org", notes["password"])).status == 400
    assert whoami(server, token_of(log_in(server, by_password("bereft@example.org", notes["password"])))).status == 403


def assert_reads(vault, notes, document):
    assert vault.factors == notes["factors"]
    assert sorted(vault.names()) == sorted(["document", *(name for name, _, _ in notes["records"])])
    for name, field, value in notes["records"]:
        assert vault.read("get", *(unicodedata.normalize("NFC", each) for each in (name, field))) == value.encode()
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
