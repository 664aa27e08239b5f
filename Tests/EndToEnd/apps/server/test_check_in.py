"""Check-ins by simulated phones. PyJWT judges what the server signs."""

import jwt
import pytest
from cryptography.hazmat.primitives.serialization import load_der_public_key

from support.client import decode, refused
from support.flows import Account, Flow, change, is_refused, lock_out, log_in
from support.phones import Android, IPhone, b64
from support.relying_party import configuration

HOUR, DAY, NONCE = 3600, 86_400, "a-nonce"


def issuer_of(server):
    return decode(server.call("GET", "/device/lease-issuer").expect(200)["issuer"])


def check_in(server, body):
    return server.call("POST", "/device/check-in", body)


def unsigned(phone):
    return {"client_key_id": phone.id, "nonce": NONCE}


def statement(server, body, kind):
    """The claims of the reply's only member, which must be a statement of this kind about this request."""
    reply = check_in(server, body).expect(200)
    assert list(reply) == [kind]
    key = load_der_public_key(issuer_of(server))
    found = jwt.decode_complete(reply[kind], key, ["ES256"], subject=body["client_key_id"], leeway=60)
    assert found["header"] == {"alg": "ES256", "typ": f"keystored-{kind}+jwt"}
    assert (found["payload"]["sub"], found["payload"]["nonce"]) == (body["client_key_id"], body["nonce"])
    return found["payload"]


def lease_of(server, phone):
    return statement(server, phone.check_in(NONCE), "lease")


def length(lease):
    return lease["exp"] - lease["iat"]


def assert_refused(reply):
    assert (reply.status, list(reply.json)) == (403, ["error"])


@pytest.mark.parametrize("kind", [Android, IPhone])
def test_a_key_gets_a_lease_without_a_session(each_server, kind):
    server, phone = each_server, Account(each_server).enrol(kind())
    issuer = issuer_of(server)
    server.age("sessions", days=2)
    lease = lease_of(server.restart(), phone)
    assert (issuer_of(server), length(lease)) == (issuer, 72 * HOUR)
    assert lease["policy"] == {
        "version": 1,
        "factors": ["password", "pin", "fingerprint"],
        "pin_attempts": 3,
        "idle_timeout": 300,
        "max_sign_in_age": 30 * DAY,
    }
    assert check_in(server, unsigned(phone)).expect(200) == {}
    log_in(server, phone.login).expect(200)


def test_the_daemon_takes_the_servers_lease_and_never_its_revocation_for_one(sqlite_server, file_daemon):
    server, client, alice = sqlite_server, file_daemon.client, Account(sqlite_server)
    phone = alice.enrol(Android())
    terms = {"issuer": issuer_of(server), "subject": phone.id}
    nonce = client.call("BeginLease", terms=terms)["nonce"]
    lease = check_in(server, phone.check_in(nonce)).expect(200)["lease"]
    change(server, alice.elevate(), phone.removal).expect(200)
    with refused("LeaseRejected"):
        client.call("RenewLease", terms=terms, lease=check_in(server, phone.check_in(nonce)).json["revocation"])
    assert 71 * HOUR < client.call("RenewLease", terms=terms, lease=lease)["secondsLeft"] <= 72 * HOUR


@pytest.mark.parametrize("way", ["user", "admin", "identity"])
def test_a_tombstone_yields_a_revocation(each_server, way):
    server, alice = each_server, Account(each_server)
    phones = [alice.enrol(Android()), alice.enrol(IPhone())]
    kept = Account(server, "bob@example.org").enrol(Android())
    if way == "user":
        for phone in phones:
            change(server, alice.elevate(), phone.removal).expect(200)
    else:
        rest = "/credentials/deviceauthn?identifier=*" if way == "admin" else ""
        server.admin("DELETE", f"/admin/identities/{alice.id}{rest}").expect(204)
    for phone in phones:
        for body in phone.check_in(NONCE), unsigned(phone), phone.check_in("other") | {"nonce": NONCE}:
            assert statement(server, body, "revocation").keys() == {"sub", "nonce", "iat"}
    lease_of(server, kept)


def test_a_key_that_the_server_has_lost_is_not_revoked(each_server):
    server, phone = each_server, Account(each_server).enrol(Android())
    server.sql("DELETE FROM keys")
    assert_refused(check_in(server, phone.check_in(NONCE)))
    assert check_in(server, unsigned(phone)).expect(200) == {}


def test_a_database_that_fails_revokes_nothing(each_server):
    server, phone = each_server, Account(each_server).enrol(Android())
    server.sql("ALTER TABLE keys RENAME TO mislaid")
    for body in phone.check_in(NONCE), unsigned(phone):
        reply = check_in(server, body)
        assert (reply.status, list(reply.json)) == (503, ["error"])
    server.sql("ALTER TABLE mislaid RENAME TO keys")
    lease_of(server, phone)


def test_a_locked_key_gets_neither_statement_until_it_is_rotated(each_server):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(Android())
    lock_out(server, phone, 4)
    # A check-in proves no PIN, so it must not zero the count.
    lease_of(server, phone)
    lock_out(server, phone, 1)
    assert_refused(check_in(server, phone.check_in(NONCE)))
    assert check_in(server, unsigned(phone)).expect(200) == {}
    lease_of(server, alice.rotate(phone))


def test_only_the_keys_signature_of_this_request_counts_and_others_lock_nothing(new_server, database):
    server = new_server(configuration(pin_max_attempts=1), database=database).start()
    phone, stranger = Account(server).enrol(Android()), Android()
    stranger.id = phone.id
    unknown = check_in(server, Android().check_in(NONCE))
    for body in stranger.check_in(NONCE), phone.check_in("other") | {"nonce": NONCE}:
        reply = check_in(server, body)
        assert_refused(reply)
        assert reply.json == unknown.json
    for nonce in "", "a b", "é", "x" * 257:
        assert check_in(server, phone.check_in(nonce)).status == 400
    lease_of(server, phone)


def test_a_check_in_and_a_login_never_pass_for_each_other(each_server):
    server, phone = each_server, Account(each_server).enrol(Android("platform"))
    flow = Flow(server, "login")
    signature = b64(phone.sign(f"keystored/check-in/v1{phone.id}".encode() + flow.nonce))
    assert is_refused(flow.submit(phone.login, signature=signature))
    # A login signs the bare nonce.
    assert_refused(check_in(server, unsigned(phone) | {"signature": phone.login(b"a-nonce")["signature"]}))
    sessions = server.sql("SELECT * FROM sessions")
    lease_of(server, phone)
    assert server.sql("SELECT * FROM sessions") == sessions
    flow.submit(phone.login).expect(200)


def test_an_iphones_check_in_cannot_be_replayed(each_server):
    body = Account(each_server).enrol(IPhone()).check_in(NONCE)
    statement(each_server, body, "lease")
    assert_refused(check_in(each_server, body))


def test_leases_end_at_the_maximum_age_of_the_last_login_by_that_key(new_server, database):
    server = new_server(configuration(offline={"max_sign_in_age": "10d"}), database=database).start()
    alice = Account(server)
    phone = alice.enrol(Android())
    server.age("keys", days=9)
    assert DAY - 600 < length(lease_of(server, phone)) <= DAY
    server.age("keys", days=1)
    alice.sign_in()
    lock_out(server, phone, 1)
    assert check_in(server, phone.check_in(NONCE)).error == (403, "session_refresh_required")
    log_in(server, phone.login).expect(200)
    assert length(lease_of(server, phone)) == 72 * HOUR


def test_a_key_whose_attestation_is_no_longer_accepted_gets_no_lease(new_server):
    server = new_server(configuration(offline={"max_sign_in_age": "90d"})).start()
    phone = Account(server).enrol(Android())
    server.age("keys", days=30)
    assert_refused(check_in(server, phone.check_in(NONCE)))


def test_the_offline_block_shapes_leases_and_never_stops_revocations(new_server):
    block = {"window": "8h", "version": 7, "factors": ["PIN"], "pin_attempts": 10}
    server = new_server(configuration(offline=block | {"idle_timeout": "1m", "max_sign_in_age": "2d"})).start()
    alice = Account(server)
    phone = alice.enrol(Android())
    lease = lease_of(server, phone)
    assert length(lease) == 8 * HOUR
    policy = {"version": 7, "factors": ["password", "pin"], "pin_attempts": 10}
    assert lease["policy"] == policy | {"idle_timeout": 60, "max_sign_in_age": 2 * DAY}
    server.reload(configuration(offline={"enabled": False}))
    assert_refused(check_in(server, phone.check_in(NONCE)))
    change(server, alice.elevate(), phone.removal).expect(200)
    statement(server, phone.check_in(NONCE), "revocation")


@pytest.mark.parametrize(
    ("block", "words"),
    [
        ({"windw": "1h"}, "Did you mean 'window'?"),
        ({"window": "0s"}, "'0s' is no duration"),
        ({"pin_attempts": 11}, "from 1 to 10"),
        ({"factors": ["face"]}, "password, pin, fingerprint"),
        ({"version": 0}, "'0' is out of range"),
    ],
)
def test_a_faulty_offline_block_stops_the_start(new_server, block, words):
    assert words in new_server(configuration(offline=block)).refusal_to_start()
