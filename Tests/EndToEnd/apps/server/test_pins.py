"""The count of wrong PINs, the lock, and rotation as the way back."""

import pytest

from support.flows import Account, change, code_of, is_refused, level_of, lock_out, log_in, step_up
from support.phones import Android, IPhone, b64, new_transport_key
from support.relying_party import configuration


@pytest.mark.parametrize(("setting", "allowed"), [(None, 5), (1, 1), (3, 3), (1000, 10)])
def test_a_good_proof_zeroes_the_count_and_the_last_allowed_failure_locks(new_server, database, setting, allowed):
    server = new_server(configuration(pin_max_attempts=setting), database=database).start()
    alice = Account(server)
    phone = alice.enrol(Android())
    for _ in range(2):
        lock_out(server, phone, allowed - 1)
        log_in(server, phone.login).expect(200)
    lock_out(server, phone, allowed)
    assert alice.keys()[phone.id]["state"] == "locked"
    assert is_refused(log_in(server, phone.login))
    assert is_refused(step_up(server, alice.token, phone.login))


def test_step_ups_and_logins_share_one_count(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone = alice.enrol(IPhone())
    lock_out(server, phone, 4)
    assert is_refused(step_up(server, alice.token, phone.wrong_login))
    assert alice.keys()[phone.id]["state"] == "locked"


def test_nobody_without_the_key_can_lock_it(new_server):
    server = new_server(configuration(pin_max_attempts=1)).start()
    phone, stranger = Account(server).enrol(Android()), Android()
    stranger.id = phone.id
    assert is_refused(log_in(server, stranger.wrong_login))
    assert is_refused(log_in(server, lambda _: phone.wrong_login(bytes(32))))
    assert server.metric("pin_proofs_tested_total") == 0
    log_in(server, phone.login).expect(200)


def test_a_good_proof_beside_a_bad_signature_does_not_zero_the_count(sqlite_server):
    server, phone = sqlite_server, Account(sqlite_server).enrol(Android())
    lock_out(server, phone, 4)
    assert is_refused(log_in(server, phone.login, signature=b64(phone.sign(b"something else"))))
    lock_out(server, phone, 1)
    assert is_refused(log_in(server, phone.login))


@pytest.mark.parametrize("failures", [4, 5])
def test_a_password_and_the_key_rotate_to_a_fresh_secret_and_count(each_server, failures):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(Android())
    old = phone.secret
    lock_out(server, phone, failures)
    new = alice.rotate(phone).secret
    assert level_of(server, alice.token) == "aal1"
    assert {name: key["state"] for name, key in alice.keys().items()} == {phone.id: "confirmed"}
    phone.secret = old
    assert is_refused(log_in(server, phone.login))
    phone.secret = new
    lock_out(server, phone, 3)
    log_in(server, phone.login).expect(200)


@pytest.mark.parametrize("kind", [Android, IPhone])
def test_a_swapped_transport_key_gets_no_secret(sqlite_server, kind):
    server, alice, phone = sqlite_server, Account(sqlite_server), kind()
    swapped = b64(new_transport_key()[1])
    reply = change(server, alice.token, phone.registration, transport_public_key=swapped)
    assert (code_of(reply), alice.keys()) == ("wrong_challenge", {})
    assert b"show_pin_entry_ui" not in reply.body

    alice.enrol(phone)
    reply = change(server, alice.token, phone.rotation, transport_public_key=swapped)
    assert reply.status == 400
    assert b"show_pin_entry_ui" not in reply.body
    log_in(server, phone.login).expect(200)


def test_a_transport_key_of_low_order_changes_nothing(each_server):
    server, alice = each_server, Account(each_server)
    phone, zero = alice.enrol(Android()), bytes(32)

    def rotation(nonce):
        return phone.rotation(nonce, transport_public_key=b64(zero), signature=b64(phone.sign(nonce + zero)))

    assert change(server, alice.token, rotation).status == 400
    log_in(server, phone.login).expect(200)


def test_rotation_needs_ones_own_pin_key_and_its_signature(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    phone, plain, stranger = alice.enrol(Android()), alice.enrol(Android("none")), Android()
    attempts = [
        (bob.token, phone.rotation),
        (alice.token, plain.rotation),
        (alice.token, stranger.rotation),
        (alice.token, lambda nonce: stranger.rotation(nonce, client_key_id=phone.id)),
        (alice.token, lambda nonce: phone.rotation(nonce, signature=b64(phone.sign(nonce)))),
        (alice.token, lambda _: phone.rotation(bytes(32))),
    ]
    assert [change(server, token, body).status for token, body in attempts] == [400] * len(attempts)
    assert alice.keys()[plain.id]["user_verification"] == "none"
    log_in(server, phone.login).expect(200)
