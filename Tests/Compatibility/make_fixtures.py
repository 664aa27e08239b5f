"""Has the programs of this release write one of everything that they store, into fixtures/RELEASE.

Each part has a notes.json with its secrets and with what the programs said of it, for project/test_fixtures.py.
"""

import contextlib
import datetime
import json
import os
import shutil
import sys
import time
import types
from pathlib import Path

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from support import devicebind, fleet, flows, gates, relying_party, vault
from support.client import ATTESTATION, RECOVERY, encode, refused
from support.daemon import Daemon
from support.endorsed import CHALLENGE, DER, PEM, SCOPE, Authority, Server, maker
from support.fixtures import (
    ADDRESS,
    CHIP,
    CONTEXT,
    DOCUMENT,
    FIXTURES,
    ITEM,
    LOCKED_UID,
    MESSAGE,
    release,
    renew_lease,
    serving_root,
)
from support.judges import public_key, subject_public_key_info
from support.passkeys import Authenticator, Site
from support.postgres import PostgreSQL, tool
from support.programs import PROGRAMS, run
from support.secret_service import Login
from support.users import ALICE

# A leased vault stores its account's path, which should say nothing of the machine that made it.
WORK = Path("/tmp/keystored-fixtures")
OUT = WORK / "out"
CENTURY = 100 * 365 * 86_400
stack = contextlib.ExitStack()
# The maker's certificates are kept, and must not expire.
Authority.lifetime = datetime.timedelta(seconds=CENTURY)


def closing(thing):
    return stack.enter_context(contextlib.closing(thing))


def keep(folder, files):
    for name, content in files.items():
        (OUT / folder / name).parent.mkdir(parents=True, exist_ok=True)
        (OUT / folder / name).write_bytes(content)


def note(folder, **notes):
    text = json.dumps(notes | {"made": int(time.time())}, default=encode, indent=1, sort_keys=True)
    keep(folder, {"notes.json": f"{text}\n".encode()})


def new_daemon(name, backend):
    daemon = serving_root(closing(Daemon(WORK / name, backend)))
    return maker().fit(daemon) if daemon.tpm else daemon


def keep_store(folder, daemon):
    assert daemon.stop() == 0
    keep(f"{folder}/state", daemon.stored_files())
    if daemon.tpm:
        daemon.tpm.tool("shutdown", "-c")
        keep(f"{folder}/chip", {CHIP: (daemon.tpm.folder / CHIP).read_bytes()})


def private_bytes(key, encoding):
    return key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def make_keys(client, level, lease):
    """One key for each restriction, at one level."""

    def create(name, **options):
        return client.create(f"{level}/{name}", securityLevel=level, **options)

    create("seal", purpose="seal")
    create("agree", purpose="agree")
    create("decrypt", algorithm="rsa2048", purpose="decrypt")
    create("presence", policy=gates.BY_LASTING_PRESENCE)
    create("attributes", attributes={"ssh.hosts": "example.org", "pkcs11.id": "0102", "Zoë": ""})
    client.rename(create("first name")["alias"], f"{level}/renamed")
    stricter = gates.WHEN_UNLOCKED | {"pinAttempts": 2, "maxUses": 2}
    client.restrict(create("restricted", policy=gates.ALWAYS)["alias"], stricter, pin=gates.PIN)
    create("after-first-unlock", policy=gates.AFTER_FIRST_UNLOCK)
    create("when-unlocked", policy=gates.WHEN_UNLOCKED)
    create("dates", policy={"notBefore": 1, "notAfter": 3 * CENTURY})
    create("leased", policy={"lease": lease})
    create("passcode", policy=gates.BY_PASSCODE)
    client.sign(create("uses", policy={"maxUses": 3})["alias"], MESSAGE)
    layers = gates.WHEN_UNLOCKED | gates.BY_PASSCODE | {"pinAttempts": 3}
    for key in [
        create("layers", policy=layers, pin=gates.PIN),
        create("invalidated", policy={"pinAttempts": 1}, pin=gates.PIN),
    ]:
        with refused("WrongPin"):
            client.sign(key["alias"], MESSAGE, pin=gates.WRONG)
    if level == "tpm":
        create("pcrs", policy={"pcrs": [0, 7]})
    outside = private_bytes(ec.generate_private_key(ec.SECP256R1()), DER)
    key = client.call("ImportKey", alias=f"{level}/imported", privateKey=outside, securityLevel=level)["key"]
    chain = [maker().issuer.endorse(public_key(key)), maker().issuer.certificate.public_bytes(DER)]
    client.call("SetCertificates", alias=key["alias"], certificates=chain)


def make_secrets(client):
    """Returns each one's description, and its values from the present one back."""
    made = []
    for name, values, options in [
        ("token", [b"earlier", MESSAGE], {"label": "Zoë's", "attributes": {"a": "b"}, "contentType": "x/y"}),
        ("always", [b""], {"policy": gates.ALWAYS, "recoverable": False}),
        ("layers", [b"\0\xff", MESSAGE], {"policy": gates.WHEN_UNLOCKED | gates.BY_PASSCODE}),
        ("token", [b"a service's"], {"owner": "unit:web.service"}),
    ]:
        for value in values:
            secret = client.set_secret(name, value, **options)
        made.append({"secret": secret, "values": values[::-1]})
    return made


def make_recoverable_keys(client, backend):
    """One that is made here, and one that has come from another store's kit."""
    client.create("recoverable", purpose="seal", recoverable=True)
    other = new_daemon(f"before-{backend}", "file").start().client
    other.create("restored", recoverable=True)
    code = other.new_code()
    client.restore(other.kit(), code)


def use_adapters(daemon, folder):
    """Each has its own way to keep things as keys and secrets. Returns the passkey as its site knows it."""
    with contextlib.closing(Login(daemon)) as login:
        app = login.start().serve().app()
        app.store(ITEM, MESSAGE, collection=app.create_collection("Work", alias="work"))
    daemon.client.create("age/notes", purpose="agree")
    keep(folder, {"age.id": daemon.ctl("public", "age/notes", "--format", "age-identity").stdout})
    words = [shutil.which("age"), "--encrypt", "--identity", OUT / folder / "age.id"]
    keep(folder, {"message.age": run(*words, input=MESSAGE, env=daemon.environment | {"PATH": str(PROGRAMS)}).stdout})
    with contextlib.closing(Authenticator(daemon)) as authenticator:
        return bytes(Site(authenticator.start()).register("Zoë").credential_data)


def make_store(backend):
    daemon, folder = new_daemon(backend, backend).start(), f"store-{backend}"
    if daemon.tpm:
        daemon.tpm.measure()
        # The store remembers the guard of the one that it has replaced.
        daemon.client.set_passcode(gates.PASSCODE)
        daemon.client.call("Reset")
        shutil.rmtree(*daemon.state.glob("set-aside-*"))
    client, issuer = daemon.client, ec.generate_private_key(ec.SECP256R1())
    lease = {"issuer": subject_public_key_info(issuer.public_key()), "subject": "device"}
    notes = {"backend": backend, "passcode": gates.PASSCODE, "pin": gates.PIN, "leaseKey": private_bytes(issuer, PEM)}
    notes["recoveryCode"] = client.set_passcode(gates.PASSCODE, isLoginPassword=True)
    for algorithm, levels in client.status()["algorithms"].items():
        for level in levels:
            client.create(f"{level}/{algorithm}", algorithm, securityLevel=level, policy=gates.ALWAYS)
    for level in daemon.levels:
        make_keys(client, level, lease)
    renew_lease(client, lease, issuer, CENTURY)
    notes["others"] = [client.create("Zoë's key", owner=owner) for owner in [f"uid:{ALICE}", "unit:web.service"]]
    notes["secrets"] = make_secrets(client)
    make_recoverable_keys(client, backend)
    client.lock(uid=LOCKED_UID)
    if not daemon.tpm:
        notes["passkey"] = use_adapters(daemon, folder)
    client.kit()

    keys = client.keys()
    notes["sealed"] = {
        key["alias"]: client.seal(key["alias"], MESSAGE, context=CONTEXT) for key in keys if key["purpose"] == "seal"
    }
    notes["hmacs"] = {
        key["alias"]: client.sign(key["alias"], MESSAGE) for key in keys if key["algorithm"] == "hmacSha256"
    }
    notes["attestationRoot"] = client.attest_x509("software/p256", CHALLENGE)[-1]
    if daemon.tpm:
        server = Server(WORK / "certifier")
        server.enrol(client, SCOPE)
        keep(folder, {"certifier.json": (server.folder / "secrets.json").read_bytes()})
    else:
        stream = daemon.ctl("seal", "software/aes256", "--context", CONTEXT, input=DOCUMENT).stdout
        keep(folder, {"document.sealed": stream})
    with refused("WrongPasscode"):
        client.unlock(gates.WRONG)
    notes |= {"keys": client.keys(), "events": client.events(limit=1000), "user": client.state()}
    notes["recovery"] = client.call(f"{RECOVERY}.GetRecoveryState")
    keep(folder, {"backup.tar": daemon.ctl("backup", "-").stdout})
    keep_store(folder, daemon)
    note(folder, **notes)


def make_credential_store():
    """Its device key is a credential, and its user has no passcode."""
    daemon, credential = new_daemon("credential", "file"), os.urandom(32)
    daemon.set_credential("keystored.device-key", credential)
    key = daemon.start().client.create("key", policy=gates.WHEN_UNLOCKED)
    keep_store("store-credential", daemon)
    note("store-credential", credential=credential, key=key)


def fill(made, folder):
    records = [[vault.RECORD, vault.FIELD, vault.VALUE], ["git/example.org", "note", "on its own shelf"]]
    records.append(["Zoe\u0308", "cafe\u0301", "under names that are not in NFC"])
    for record in records:
        made.put(*record)
    made.add_document("document", DOCUMENT if folder == "vault-local" else MESSAGE)
    keep(f"{folder}/vault", made.stored_files())
    note(folder, password=vault.PASSWORD, quickly=made.quickly, records=records, factors=made.factors)


def make_fleet(server, device):
    """Machines, a browser, and identities in each further state. Returns their notes."""
    fleet.put_machine(server, device.daemon.client.call(f"{ATTESTATION}.GetMachineId")["id"]).expect(200)
    fleet.put_machine(server, stolen := fleet.new_machine_id(), "stolen").expect(200)
    fleet.revoke_machine(server, stolen).expect(200)
    fleet.put_identity(
        server, server.add_identity("suspended@example.org"), "suspended@example.org", state="inactive"
    ).expect(200)
    bereft = server.add_identity("bereft@example.org")
    server.admin("DELETE", f"/admin/identities/{bereft}/credentials/deviceauthn?identifier=*").expect(204)
    kiosk = server.admin("POST", "/admin/identities", {"traits": {"email": "kiosk@example.org"}}).expect(201)["id"]
    return {
        "machines": server.admin("GET", "/admin/machines").expect(200),
        "invited": flows.token_of(flows.log_in(server, flows.by_invitation(server.invite(kiosk), "kiosk@example.org"))),
        "cookie": fleet.new_cookie(server, device.token),
        "link": fleet.ask_for_link(server, device.token).expect(201)["url"],
    }


def make_site(daemon, kind, database):
    """A server, and two accounts of one device at it: one that works, and one whose key wrong PINs have locked."""
    config = fleet.fleet(tpm_roots=["roots.pem"], insecure_allow_relaxed_attestation=False)
    server = closing(relying_party.Server(WORK / f"server-{kind}", config, dev=False, database=database))
    shutil.copy(OUT / "roots.pem", server.folder)
    server.listen[0] = ADDRESS
    site = types.SimpleNamespace(url=server.start().url, server=server)
    device, alice = devicebind.Device(WORK / f"home-{kind}", daemon, site), server.add_identity()
    vault.add_account(device, f"locked-{kind}").enroll("--name", "Laptop")
    for _ in range(5):
        assert device.attempt("login", pin=devicebind.WRONG_PIN)
    device.account = kind
    device.sign_in().enroll("--name", "Zoë's laptop")
    device.call("login", pin=devicebind.PIN)
    if kind == "sqlite":
        leased = vault.Vault(WORK / "leased", daemon)
        leased.call(*leased.leasing(device), password=vault.PASSWORD)
        leased.quickly = {"pin": vault.PIN}
        fill(leased.add_pin(), "vault-leased")
    further = make_fleet(server, device)
    identities = server.admin("GET", "/admin/identities").expect(200)
    note(
        f"site-{kind}",
        account=kind,
        email=relying_party.EMAIL,
        password=relying_party.PASSWORD,
        pin=devicebind.PIN,
        invitation=server.invite(alice),
        identities=[{name: each[name] for name in ("id", "traits", "state")} for each in identities],
        keys={each["id"]: server.keys(each["id"]) for each in identities},
        **further,
    )
    assert server.stop() == 0
    if server.is_on_postgres:
        files = {"dump.sql": run(tool("pg_dump"), "--no-owner", "--no-privileges", database).stdout}
    else:
        files = {path.name: path.read_bytes() for path in server.folder.glob("devicebind.db*")}
    keep(f"site-{kind}/server", files | {"secrets.json": server.secrets_file.read_bytes()})
    keep(f"site-{kind}/client", device.stored_files())


def make_device():
    """One machine, whose keystore serves the sign-in client and both vaults."""
    daemon = new_daemon("device", "tpm").start()
    fill(vault.Vault(WORK / "local", daemon).init_local(), "vault-local")
    make_site(daemon, "sqlite", None)
    make_site(daemon, "postgres", closing(PostgreSQL()).start().new_database())
    keep_store("device", daemon)


target = FIXTURES / release()
if target.exists():
    sys.exit(f"{target} exists, and a release's fixtures never change. Raise the version first.")
WORK.mkdir(mode=0o711)
with contextlib.redirect_stdout(None), stack:
    stack.callback(shutil.rmtree, WORK)
    keep("", {"roots.pem": b"".join(each.certificate.public_bytes(PEM) for each in (maker().root, maker().issuer))})
    make_store("file")
    make_store("tpm")
    make_credential_store()
    make_device()
    shutil.copytree(OUT, target)
print(f"Made {target}.")
