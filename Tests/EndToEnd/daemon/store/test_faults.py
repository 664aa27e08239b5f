"""Every operation of the daemon that changes state, with each of its writes, syncs and TPM commands spoiled in turn."""

import contextlib
import itertools
import shutil
import sqlite3
import tempfile
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from support.authority import Authority
from support.client import RECOVERY, USER, encode
from support.endorsed import CHALLENGE, SCOPE, Server, maker
from support.faulty_disk import Fault
from support.gates import BY_PASSCODE, NEW_PASSCODE, PASSCODE, PIN, WRONG, PendingSignature, create_with_pin, outcome
from support.judges import assert_signs
from support.kit import CODE, Code, names, secret_record
from support.leases import Issuer
from support.relay import Command, Response
from support.sweep import ChipFault, Operation, Rig, Sweep, sampled
from support.users import needs_root

pytestmark = needs_root

ISSUER, OUTSIDE = Issuer(), ec.generate_private_key(ec.SECP256R1())
CERTIFICATE = encode(Authority().issue(OUTSIDE.public_key(), "leaf").public_bytes(Encoding.DER))


def with_passcode(rig):
    rig.known["code"] = rig.client.set_passcode(PASSCODE, isLoginPassword=True)


def with_code(rig):
    rig.known["kit code"] = rig.client.new_code()


def with_recoverable_key(rig):
    rig.create("key", recoverable=True)


def new_code(passcode=None):
    def perform(rig):
        rig.known["new code"] = rig.client.new_code(passcode)

    return perform


def look_at_code(rig):
    return {"code stays": Code(rig.known["kit code"]).opens(rig.client.kit()[0])}


def restore(rig):
    values = [b"2" * 5000, b"1" * 5000]
    kit = Code(CODE).write([secret_record("token", *values, version="2"), secret_record("other", b"v", version="v")])
    assert names(rig.client.restore(kit, CODE)) == {"restored": ["other", "token"]}


def with_pin(rig, attempts=4):
    rig.create("key", policy={"pinAttempts": attempts}, pin=PIN)


def set_secret(version):
    """The value takes more than a page."""
    return lambda rig: rig.client.set_secret("token", version.encode() * 5000, attributes={"version": version})


def secret_at(version, previous=None):
    return {"secret token": (version.encode() * 5000, previous and previous.encode() * 5000, {"version": version})}


def with_lease(rig):
    rig.create("leased", policy=ISSUER.policy)


def with_no_store(rig):
    rig.halt()
    shutil.rmtree(rig.daemon.state)
    rig.known = {}


def with_an_unfinished_deletion(rig):
    if rig.daemon.relay:
        rig.daemon.relay.fail(Command.NV_UNDEFINE_SPACE, Response.FAILURE, times=2)
    rig.client.delete("key")
    rig.halt()


def with_a_credential_to_certify(rig):
    rig.known["answer"] = Server(rig.daemon.folder / "server").certify(rig.client.endorsement(SCOPE))


def start_and_create(rig):
    rig.start()
    rig.create("first", securityLevel="software")


def stop(rig):
    if rig.daemon.stop() != 0:
        raise ConnectionError


def use_and_lock(rig):
    assert_signs(rig.client, rig.known["gated"])
    rig.client.lock()


def import_key(rig):
    private = OUTSIDE.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
    rig.known["key"] = rig.client.call("ImportKey", alias="key", privateKey=private)["key"]


def guess(pin):
    return lambda rig: assert_signs(rig.client, rig.known["key"], pin=pin)


def set_passcode(rig, **options):
    if code := rig.client.set_passcode(NEW_PASSCODE, **options):
        rig.known["new code"] = code


def offer_login(password, **options):
    return lambda rig: rig.client.call(f"{USER}.OfferLoginPassword", password=password, **options)


def answer_wrongly(rig):
    with rig.daemon.connect().watch_prompts() as prompter, PendingSignature(rig.daemon, rig.known["asks"]).client:
        rig.client.answer(prompter.next_prompt(), WRONG)


def made_once(make, **options):
    """For what the first call makes and every later one must return again."""

    def perform(rig):
        rig.known["made"] = make(rig.client)

    def look(rig):
        made = make(rig.client)
        return {"is kept": rig.known.get("made", made) == made}

    return Operation(perform, look=look, **options)


def contents(folder):
    """The aliases in a copy of the store, and its device key."""
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(folder, copy, dirs_exist_ok=True)
        with contextlib.closing(sqlite3.connect(Path(copy, "keystore.db"))) as database:
            assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            aliases = [alias for (alias,) in database.execute("SELECT alias FROM keys")]
    return aliases, [path.read_bytes() for path in folder.glob("device.key")]


def with_contents_noted(rig):
    rig.known["contents"] = contents(rig.daemon.state)


def back_up(rig):
    with rig.daemon.connect() as client:
        assert contents(Path(client.call("Backup", more=True)["files"][0]).parent) == rig.known["contents"]


def look_aside(rig):
    if any(rig.daemon.state.glob("set-aside-*")):
        code = rig.known["kit code"]
        source = rig.client.call(f"{RECOVERY}.FindKit", recoveryCode=code, heads=[])
        assert Code(code).read(rig.client.kit(recoveryCode=code, **source))["secret", "token"]["values"]
    return {"aside": {contents(each) == rig.known["contents"] for each in rig.daemon.state.glob("set-aside-*")} or None}


def operations(guard):
    """`guard` is what counts guesses on the backend."""
    is_counted_first = guard == "daemon"
    spent = {"attempts": 9} if is_counted_first else {}
    changed = {"passcode": NEW_PASSCODE, "login": None}
    pinned = {"key": "ok", "key attempts": 4, "key guard": guard}
    two_values = [with_code, set_secret("1"), set_secret("2")]
    both_copies = ["copied value token", "copied previous token"]
    both_values = ["value token", "previous token", *both_copies]
    return {
        "first start": Operation(start_and_create, {"first": "ok"}, [with_no_store], starts=True),
        "start after a crash": Operation(
            start_and_create, {"first": "ok"}, [with_pin, with_an_unfinished_deletion], starts=True
        ),
        "stop": Operation(stop, given=[with_lease, lambda rig: ISSUER.renew(rig.client)]),
        "create": Operation(lambda rig: rig.create("key"), {"key": "ok"}),
        "create with a PIN": Operation(with_pin, pinned),
        "create a recoverable key": Operation(with_recoverable_key, {"key": "ok"}, [with_code]),
        "import": Operation(import_key, {"key": "ok"}),
        "certificates": Operation(
            lambda rig: rig.client.call("SetCertificates", alias="key", certificates=[CERTIFICATE]),
            {"key certificates": [CERTIFICATE]},
            [import_key],
        ),
        "rename": Operation(
            lambda rig: rig.client.rename("gated", "moved"), {"gated": None, "moved": "ok"}, [with_code]
        ),
        "restrict a recoverable key": Operation(
            lambda rig: rig.client.restrict("key", {"notAfter": 1}),
            {"key": "KeyNotValidNow"},
            [with_code, with_recoverable_key],
        ),
        "restrict": Operation(
            lambda rig: rig.client.restrict("key", {"pinAttempts": 4}, pin=PIN),
            pinned,
            [lambda rig: rig.create("key")],
            erases=["key key"],
        ),
        "fewer attempts": Operation(
            lambda rig: rig.client.restrict("key", {"pinAttempts": 2}, pin=PIN),
            {"key attempts": 2},
            [with_pin],
            counted={"key attempts": 3} if is_counted_first else {},
            erases=["key key"],
        ),
        "delete": Operation(lambda rig: rig.client.delete("plain"), {"plain": None}, erases=["key plain"]),
        "delete with a PIN": Operation(
            lambda rig: rig.client.delete("key"), dict.fromkeys(pinned), [with_pin], erases=["key key"]
        ),
        "store a secret": Operation(set_secret("1"), secret_at("1"), [with_code]),
        "replace a secret": Operation(
            set_secret("3"), secret_at("3", "2"), two_values, erases=["previous token", "copied previous token"]
        ),
        "delete a secret": Operation(
            lambda rig: rig.client.delete_secret("token"), {"secret token": None}, two_values, erases=both_values
        ),
        "counted use": Operation(guess(None), {"key uses": 1}, [lambda rig: rig.create("key", policy={"maxUses": 2})]),
        "wrong PIN": Operation(guess(WRONG), {"key attempts": 3}, [with_pin], answer="WrongPin"),
        "right PIN": Operation(
            guess(PIN),
            {"key attempts": 4},
            [with_pin, lambda rig: outcome(guess(WRONG), rig)],
            counted={"key attempts": 2} if is_counted_first else {},
        ),
        "last wrong PIN": Operation(
            guess(WRONG), {"key": "KeyInvalidated"}, [lambda rig: with_pin(rig, 1)], answer="WrongPin"
        ),
        "first passcode": Operation(
            set_passcode,
            changed | {"attempts": 10, "guard": guard},
            two_values,
            erases=["key gated", "secret", *both_values],
        ),
        "change of passcode": Operation(
            lambda rig: set_passcode(rig, current=PASSCODE), changed, [with_passcode], spent, erases=["secret"]
        ),
        "recovery": Operation(
            lambda rig: set_passcode(rig, recoveryCode=rig.known["code"]),
            changed | {"recovery": None},
            [with_passcode],
            erases=["secret", "recovery"],
        ),
        "new code": Operation(new_code(), {"code stays": False}, two_values, look=look_at_code, erases=both_copies),
        "new code with a passcode": Operation(
            new_code(PASSCODE),
            {"recovery": None},
            [*two_values, with_passcode],
            spent,
            erases=["key gated", "secret", "recovery", *both_values],
        ),
        "restore": Operation(
            restore, secret_at("2", "1") | {"secret other": (b"v", None, {"version": "v"})}, [with_code]
        ),
        "unlock": Operation(lambda rig: rig.client.unlock(PASSCODE), {}, [with_passcode], spent),
        "wrong passcode": Operation(
            lambda rig: rig.client.unlock(WRONG), {"attempts": 9}, [with_passcode], answer="WrongPasscode"
        ),
        "wrong answer": Operation(
            answer_wrongly,
            {"attempts": 9},
            [with_passcode, lambda rig: rig.create("asks", policy=BY_PASSCODE)],
            answer="WrongPasscode",
        ),
        "login": Operation(offer_login(PASSCODE), {}, [with_passcode], spent | {"login": "paused"}),
        "mismatched login": Operation(
            offer_login(WRONG),
            {"attempts": 9, "login": "paused"},
            [with_passcode],
            {} if is_counted_first else {"login": "paused"},
            answer="WrongPasscode",
        ),
        "lease": Operation(lambda rig: ISSUER.renew(rig.client), {"leased": "ok"}, [with_lease]),
        "lock": Operation(use_and_lock, given=[with_lease, lambda rig: ISSUER.renew(rig.client)]),
        "software root": made_once(lambda client: client.attest_x509("plain", CHALLENGE)[-1]),
        "attestation key": made_once(lambda client: client.endorsement(SCOPE), needs_endorsement=True),
        "certification": Operation(
            lambda rig: rig.client.certify(rig.known["answer"]),
            {"attests": "ok"},
            [with_a_credential_to_certify],
            look=lambda rig: {"attests": outcome(rig.client.attest_tpm, "plain", CHALLENGE, SCOPE)},
            needs_endorsement=True,
        ),
        "backup": Operation(back_up, given=[with_contents_noted]),
        "purge": Operation(
            lambda rig: rig.client.call("Purge", owner="uid:0"),
            dict.fromkeys,
            [*two_values, with_passcode, with_pin],
            erases=["key plain", "key gated", "key key", "secret", "recovery", *both_values],
        ),
        "reset": Operation(
            lambda rig: rig.client.call("Reset"),
            lambda old: dict.fromkeys(old) | {"aside": {True}},
            [with_code, set_secret("1"), with_pin, with_contents_noted],
            look=look_aside,
        ),
    }


OPERATIONS = {"file": operations("daemon"), "tpm": operations("tpm")}
NO_COMMANDS = {"stop", "delete", "rename", "certificates", "lease", "software root", "backup"}
NO_COMMANDS |= {"store a secret", "replace a secret", "delete a secret"}
NO_COMMANDS |= {"restrict a recoverable key", "new code", "restore"}
SWEEPS = [
    *(("file", Fault, name) for name, each in OPERATIONS["file"].items() if not each.needs_endorsement),
    *(("tpm", Fault, name) for name in OPERATIONS["tpm"]),
    *(("tpm", ChipFault, name) for name in OPERATIONS["tpm"] if name not in NO_COMMANDS),
]


SAMPLE = {
    ("file", Fault, "delete"),
    ("file", Fault, "replace a secret"),
    ("file", Fault, "first passcode"),
    ("file", Fault, "new code"),
    ("file", Fault, "restore"),
    ("tpm", ChipFault, "wrong PIN"),
}


@pytest.mark.parametrize(("backend", "kinds", "name"), [sampled(*each, is_sample=each in SAMPLE) for each in SWEEPS])
def test_a_fault_at_any_step_leaves_the_old_state_or_the_new(new_daemon, backend, kinds, name):
    daemon, operation = new_daemon(backend), OPERATIONS[backend][name]
    if operation.needs_endorsement:
        maker().fit(daemon, "p256")
    steps = Sweep(daemon, operation).run(kinds, f"{backend} {name}")
    print(f"{steps} fault points")
    assert steps > 0


@pytest.mark.parametrize(
    ("backend", "name", "fault"),
    [
        pytest.param("file", "certificates", Fault.ERROR, id="a refused change never comes back"),
        pytest.param("file", "create", Fault.ERROR, id="no failed sync is ignored"),
        pytest.param("tpm", "create with a PIN", Fault.FULL, id="an index is freed without a restart"),
    ],
)
def test_a_fault_that_matters_at_few_steps_meets_them_all(new_daemon, backend, name, fault):
    assert Sweep(new_daemon(backend), OPERATIONS[backend][name]).run([fault], name) > 0


def test_a_right_pin_at_the_last_attempt_keeps_its_key_though_the_disk_fails(new_daemon):
    rig = Rig(new_daemon("file"))
    key = create_with_pin(rig.client, attempts=1)
    for number in itertools.count(1):
        with rig.spoiling(number, Fault.READ_ONLY) as reached:
            outcome(assert_signs, rig.client, key, pin=PIN)
        assert_signs(rig.client, key, pin=PIN)
        if not reached:
            break
    assert number > 1
