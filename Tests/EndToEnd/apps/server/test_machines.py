"""The list of machines: who gets in, and what a revocation ends."""

import functools
import hashlib
import json
import re

import cbor2
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from support.client import decode, encode
from support.endorsed import CHALLENGE, DER, ENDORSEMENT_KEYS, SCOPE, maker
from support.fleet import (
    admit,
    ask_for_link,
    enrol_on,
    fleet,
    follow,
    new_cookie,
    new_machine_id,
    put_machine,
    revoke_machine,
    templates,
)
from support.flows import (
    Account,
    Flow,
    at_once,
    by_invitation,
    change,
    code_of,
    is_refused,
    level_of,
    log_in,
    message_of,
    step_up,
    token_of,
)
from support.judges import subject_public_key_info
from support.laptops import Laptop, ask_to_certify, strict, trust
from support.phones import Android
from support.receiver import Receiver


def id_of(daemon):
    return daemon.ctl("machine-id", text=True).stdout.strip()


def certified(server, daemon, account, alias="key"):
    daemon.client.certify(ask_to_certify(server, daemon, account.token).expect(200))
    return Laptop(daemon, server.url, alias=alias)


@pytest.fixture
def listing(new_server, database):
    """A server that takes only listed machines, by strict evidence."""
    server = new_server(strict(require_listed_machine=True), dev=False, database=database)
    return trust(server, maker().root, maker().issuer).start()


@pytest.mark.parametrize("kind", ENDORSEMENT_KEYS)
def test_the_id_is_the_hash_of_the_certified_key_and_outlives_a_cleared_tpm(new_endorsed, kind):
    daemon = new_endorsed(kind).start()
    first = id_of(daemon)
    certificate = x509.load_der_x509_certificate(
        decode(daemon.client.endorsement("https://a")["endorsementCertificates"][0])
    )
    assert first == hashlib.sha256(subject_public_key_info(certificate.public_key())).hexdigest()
    daemon.stop()
    daemon.tpm.clear()
    daemon.restore({})
    assert json.loads(daemon.start().ctl("machine-id", "--json").stdout) == {"id": first}


def test_verify_shows_the_id(enrolled, server):
    enrolled.client.create("key")
    report = server.report(enrolled.client.attest_tpm("key", CHALLENGE, SCOPE))
    assert report["facts"]["machine_id"] == id_of(enrolled)


def test_a_store_without_a_tpm_has_no_id(file_daemon):
    result = file_daemon.ctl("machine-id", check=False, text=True)
    assert (result.returncode, result.stdout) == (1, "") and "TPM" in result.stderr


def test_only_a_listed_machine_enrols_and_its_certificate_does_not_outlive_a_revocation(listing, new_endorsed):
    server, alice, daemon = listing, Account(listing), new_endorsed().start()
    laptop, machine = certified(server, daemon, alice), id_of(daemon)
    refusal = message_of(change(server, alice.token, laptop.registration))
    assert refusal["context"]["code"] == "machine_not_listed" and machine in refusal["text"]
    facts = {"action": "enrolment", "address": "127.0.0.1", "method": "deviceauthn", "identity": alice.id}
    facts |= {"key": laptop.id, "machine": machine}
    assert server.attempts()[-1] == facts | {"result": "refused", "cause": "machine_not_listed"}
    assert server.admin("GET", "/admin/machines").expect(200) == []

    put_machine(server, machine).expect(200)
    token = token_of(log_in(server, alice.enrol(laptop).login))
    assert server.attempts()[-2:] == [facts | {"result": "accepted", "action": each} for each in ("enrolment", "login")]
    assert alice.keys()[laptop.id]["machine_id"] == machine
    seen_by_users = [
        admit(server, token),
        server.call("GET", "/sessions/whoami", token=token),
        Flow(server, "settings", token).fetch(),
    ]
    assert not any(machine in f"{reply.headers}{reply.body}" for reply in seen_by_users)

    revoke_machine(server, machine).expect(200)
    alice.token, second = alice.sign_in(), Laptop(daemon, server.url, alias="2")
    assert change(server, alice.token, second.registration).error == (403, "session_aal2_required")
    for is_required in True, False:
        server.reload(strict(require_listed_machine=is_required))
        assert code_of(change(server, alice.elevate(), second.registration)) == "machine_revoked"
    server.admin("DELETE", f"/admin/machines/{machine}").expect(204)
    change(server, alice.token, second.registration).expect(200)


def test_showing_a_listed_machines_endorsement_key_gains_nothing(listing, new_endorsed):
    server, alice = listing, Account(listing)
    listed, stranger = new_endorsed(serial=1).start(), new_endorsed(serial=2).start()
    put_machine(server, id_of(listed)).expect(200)
    laptop = certified(server, stranger, alice)
    ask_to_certify(server, listed, alice.token).expect(200)
    assert code_of(change(server, alice.token, laptop.registration)) == "machine_not_listed"
    assert server.attempts()[-1]["machine"] == id_of(stranger)


def test_a_certificate_without_a_machine_enrols_nothing(new_server, new_endorsed):
    server = trust(new_server(strict(), dev=False), maker().root, maker().issuer).start()
    alice = Account(server)
    laptop = certified(server, new_endorsed().start(), alice)
    scalar = int.from_bytes(decode(json.loads(server.secrets_file.read_text())["attestationIssuerKey"]))

    def reissued(nonce, without):
        body = laptop.registration(nonce)
        evidence = cbor2.loads(decode(body["deviceauthn_register"]["attestation_tpm"]))
        old = x509.load_der_x509_certificate(evidence["attStmt"]["x5c"][0])
        names = old.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        kept = x509.SubjectAlternativeName(name for name in names if without not in str(name.value))
        new = x509.CertificateBuilder(
            old.issuer, old.subject, old.public_key(), 1, old.not_valid_before_utc, old.not_valid_after_utc
        )
        new = new.add_extension(kept, True).sign(ec.derive_private_key(scalar, ec.SECP256R1()), hashes.SHA256())
        evidence["attStmt"]["x5c"][0] = new.public_bytes(DER)
        body["deviceauthn_register"]["attestation_tpm"] = encode(cbor2.dumps(evidence))
        return body

    assert (
        "names no machine"
        in message_of(change(server, alice.token, reissued, without="urn:keystored:machine:"))["text"]
    )
    change(server, alice.token, reissued, without="nothing").expect(200)


def test_no_enrolment_slips_past_a_revocation(listing, new_server, new_endorsed):
    server, daemon = listing, new_endorsed().start()
    other = new_server(database=server.database, secrets_file=server.secrets_file).start()
    machine = id_of(daemon)
    for number in range(8):
        put_machine(server, machine).expect(200)
        account = Account(server, f"user{number}@example.org")
        flow = Flow(server, "settings", account.token)
        body = certified(server, daemon, account, str(number)).registration(flow.nonce)
        enrolment, revocation = at_once([functools.partial(flow.submit, body), lambda: revoke_machine(other, machine)])
        assert (enrolment.status in (200, 400), revocation.status, account.keys()) == (True, 200, {})
        other.admin("DELETE", f"/admin/machines/{machine}").expect(204)


@pytest.mark.parametrize("has_machine", [True, False])
def test_an_unlisted_key_is_refused_everywhere_spends_no_attempt_and_loses_nothing(each_server, has_machine):
    server, machine = each_server.reload(fleet()), new_machine_id() if has_machine else None
    alice, cause = Account(server), "machine_not_listed" if has_machine else "no_machine"
    phone = enrol_on(machine, alice)
    token = token_of(log_in(server, phone.login))
    cookie, link = new_cookie(server, token), ask_for_link(server, token).expect(201)["url"]
    assert "X-Devicebind-Machine" not in admit(server, token).headers

    server.config = fleet(require_listed_machine=True)
    assert ("keys that have no machine: 1\n" in server.restart().log) != has_machine
    for body in [phone.login] + [phone.wrong_login] * 5:
        assert is_refused(log_in(server, body)) and server.cause == cause
    assert is_refused(step_up(server, alice.token, phone.login))
    assert code_of(change(server, alice.token, phone.rotation)) == cause
    assert server.call("POST", "/device/check-in", phone.check_in("n")).status == 403
    assert server.call("POST", "/device/check-in", {"client_key_id": phone.id, "nonce": "n"}).expect(200) == {}
    replies = [admit(server, token), admit(server, cookie=cookie), ask_for_link(server, token), follow(server, link)]
    assert [reply.error for reply in replies] == [(403, "session_not_admitted")] * 4
    assert server.metric("pin_proofs_tested_total") == 0
    assert code_of(change(server, alice.elevate(), Android().registration)) == "no_machine"

    put_machine(server, machine).expect(200) if has_machine else server.reload(fleet())
    assert [admit(server, token).status, admit(server, cookie=cookie).status] == [204, 204]
    assert "lease" in server.call("POST", "/device/check-in", phone.check_in("n")).expect(200)
    log_in(server, phone.login).expect(200)


def test_a_revocation_ends_all_sessions_of_everyone_who_had_a_key_there(pair, request):
    hook = Receiver()
    request.addfinalizer(hook.close)
    config = fleet(hooks=[{"url": hook.url, "events": ["removed"]}])
    server, other = (each.reload(config) for each in pair)
    stolen, its_other_id, safe = (new_machine_id() for _ in range(3))
    for machine, name in {stolen: "shared", its_other_id: "shared", safe: "safe"}.items():
        put_machine(server, machine, name).expect(200)
    alice, bob, carol = (Account(server, f"{name}@example.org") for name in ("alice", "bob", "carol"))
    lost, kept = [enrol_on(stolen, alice), enrol_on(its_other_id, bob)], [enrol_on(safe, alice), enrol_on(safe, carol)]
    tokens = [token_of(log_in(server, phone.login)) for phone in lost + kept]
    cookies = [new_cookie(server, token) for token in tokens]
    link = ask_for_link(server, tokens[0]).expect(201)["url"]

    done = server.command("machine", "revoke", " Shared\r", "--json")
    assert {each["id"]: each["state"] for each in json.loads(done.stdout)} == {
        stolen: "revoked",
        its_other_id: "revoked",
    }
    assert [admit(other, token).status for token in tokens] == [401, 401, 401, 204]
    assert [admit(other, cookie=cookie).status for cookie in cookies] == [401, 401, 401, 204]
    assert [level_of(other, account.token) for account in (alice, bob, carol)] == [None, None, "aal1"]
    assert follow(other, link).status == 403
    for phone in lost:
        assert is_refused(log_in(other, phone.login)) and other.cause == "removed_key"
        assert "revocation" in other.call("POST", "/device/check-in", phone.check_in("n")).expect(200)
    assert all(log_in(other, phone.login).status == 200 for phone in kept)
    events = [hook.next(), hook.next()]
    assert {event.json["client_key_id"] for event in events} == {phone.id for phone in lost}
    assert not any(machine.encode() in event.body for machine in (stolen, its_other_id) for event in events)
    assert change(other, bob.sign_in(), Android().registration).error == (403, "session_aal2_required")


def test_a_revocation_reaches_whoever_removed_their_key_first_and_reaches_them_once(each_server):
    server, machine, alice = each_server, new_machine_id(), Account(each_server)
    phone, code = enrol_on(machine, alice), server.invite(alice.id, expires_in="72h")
    change(server, token_of(log_in(server, phone.login)), phone.removal).expect(200)
    server.config = fleet(templates(api={"jwks_url": "file://missing.json"}))
    server.command("machine", "revoke", machine)
    assert level_of(server, alice.token) is None
    token = alice.sign_in()
    assert change(server, token, Android().registration).error == (403, "session_aal2_required")
    assert step_up(server, token, by_invitation(code)).status == 400
    revoke_machine(server, machine).expect(200)
    assert level_of(server, token) == "aal1"


def test_a_revocation_that_fails_changes_nothing(sqlite_server):
    server, machine = sqlite_server, new_machine_id()
    put_machine(server, machine).expect(200)
    accounts = [Account(server, f"{name}@example.org") for name in ("alice", "bob")]
    tokens = [token_of(log_in(server, enrol_on(machine, account).login)) for account in accounts]
    # The revocation comes to this damaged row after it has removed the other key.
    server.sql("UPDATE keys SET platform = '?' WHERE identity = ?", max(account.id for account in accounts))
    assert revoke_machine(server, machine).status == 503
    assert server.admin("GET", f"/admin/machines/{machine}").expect(200)["state"] == "listed"
    server.sql("UPDATE keys SET platform = 'android'")
    assert [admit(server, token).status for token in tokens] == [204, 204]


def test_the_life_of_an_entry(each_server):
    server, machine, unlisted = each_server, new_machine_id(), new_machine_id()
    path, alice = f"/admin/machines/{machine}", Account(server)
    phone = enrol_on(machine, alice)
    enrol_on(unlisted, alice)
    assert [server.admin(method, path).status for method in ("GET", "DELETE")] == [404, 404]
    assert [revoke_machine(server, each).status for each in (new_machine_id(), "laptop")] == [404, 404]
    put_machine(server, machine.upper()).expect(200)
    entry = put_machine(server, machine, "a" * 63).expect(200)
    key = {"client_key_id": phone.id, "identity_id": alice.id, "last_login_at": alice.keys()[phone.id]["created_at"]}
    assert (
        entry
        == server.admin("GET", path).expect(200)
        == {"id": machine, "name": "a" * 63, "state": "listed", "keys": [key]}
    )
    assert server.admin("DELETE", path).status == 409

    for _ in range(2):
        assert revoke_machine(server, machine).expect(200) == entry | {"state": "revoked", "keys": []}
    assert put_machine(server, machine).status == 409
    assert revoke_machine(server, unlisted).expect(200) == {
        "id": unlisted,
        "name": None,
        "state": "revoked",
        "keys": [],
    }
    assert server.metric("key_events_total", event="removed") == 2
    server.admin("DELETE", path).expect(204)
    assert revoke_machine(server, machine).status == 404
    put_machine(server, machine).expect(200)


def test_what_is_no_id_or_no_name_is_refused(sqlite_server):
    server, machine = sqlite_server, new_machine_id()
    for name in ["", "a" * 64, "Laptop", "a b", "a_b", "a\r\nX-Evil: 1", "é", 7, None]:
        assert put_machine(server, machine, name).status == 400
    assert [put_machine(server, each).status for each in (machine[:-1], machine + "00", "g" * 64)] == [400] * 3
    assert server.admin("PUT", f"/admin/machines/{machine}", {"name": "a", "state": "revoked"}).status == 400
    for query in ["name=", "name=A", "page_size=0", "page_token=x", "state=listed"]:
        assert server.admin("GET", f"/admin/machines?{query}").status == 400
    assert server.admin("GET", "/admin/machines").expect(200) == []
    assert server.call("GET", "/admin/machines").status == 404


def test_machines_come_in_pages_that_keep_their_filter(each_server):
    names = {new_machine_id(): name for name in ["desk"] * 5 + ["laptop"] * 2}
    for machine, name in names.items():
        put_machine(each_server, machine, name).expect(200)

    def ids(path):
        reply = each_server.admin("GET", path)
        following = re.fullmatch(r'<(.*)>; rel="next"', reply.headers.get("Link", ""))
        return [[each["id"] for each in reply.expect(200)], *(ids(following[1]) if following else [])]

    desks = sorted(machine for machine, name in names.items() if name == "desk")
    assert ids("/admin/machines?page_size=2&name=desk") == [desks[:2], desks[2:4], desks[4:]]
    assert ids("/admin/machines?page_size=7") == [sorted(names)]


def test_the_commands_need_no_running_server(new_server):
    server, machine = new_server(), new_machine_id()

    def command(*arguments):
        done = server.command("machine", *arguments, check=False, text=True)
        return done.returncode, (done.stdout if done.returncode == 0 else done.stderr).split()

    assert command("list")[0] == 4
    row = [machine, "laptop", "listed", "0", "-"]
    assert command("add", f"\ufeff{machine.upper()} ", "laptop\r") == (0, row)
    assert command("list") == (0, ["ID", "NAME", "STATE", "KEYS", "LAST_LOGIN", *row])
    refused = [("add", "laptop", machine), ("add", machine, "My Laptop"), ("delete", machine), ("revoke", "other")]
    assert [command(*each)[0] for each in refused] == [2, 2, 1, 4]
    assert "revoked" in command("revoke", machine)[1]
    status, words = command("add", machine, "laptop")
    assert status == 1 and "delete" in words
    assert (command("delete", machine), command("list", "--json")) == ((0, []), (0, ["[]"]))
