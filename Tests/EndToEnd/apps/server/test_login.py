"""Who gets a session from a device key, and that a refusal tells nothing."""

import json
import os
import re
import time

import pytest

from support.flows import (
    Account,
    Flow,
    by_password,
    change,
    code_of,
    is_refused,
    level_of,
    lock_out,
    log_in,
    nodes,
    step_up,
    token_of,
)
from support.forged import APP, SERIAL
from support.phones import PACKAGE, Android, IPhone, b64
from support.relying_party import configuration, merged


def appearance(reply):
    """All that a caller sees of a refusal, except what differs between any two flows."""
    flow = reply.json
    text = reply.body.decode()
    for each in flow["id"], flow["issued_at"], flow["expires_at"]:
        text = text.replace(each, "")
    text = text.replace(nodes(flow, "deviceauthn_nonce")[0]["attributes"]["value"], "")
    return reply.status, text, tuple(sorted(each for each in reply.headers.items() if each[0] != "Date"))


def test_all_failed_logins_look_alike(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    pin, locked, removed, finger = (alice.enrol(Android(level)) for level in ("pin", "pin", "pin", "platform"))
    plain, iphone, bobs = alice.enrol(Android("none")), alice.enrol(IPhone()), bob.enrol(Android())
    lock_out(server, locked)
    change(server, alice.elevate(), removed.removal).expect(200)
    failures = {
        "an unknown key": Android().login,
        "no key's id": lambda nonce: pin.login(nonce, client_key_id="phone"),
        "a locked key": locked.login,
        "a removed key": removed.login,
        "another key's signature": lambda nonce: pin.login(nonce, signature=b64(finger.sign(nonce))),
        "a signature that is no DER": lambda nonce: pin.login(nonce, signature=b64(b"none")),
        "an assertion that is no CBOR": lambda nonce: iphone.login(nonce, signature=b64(b"none")),
        "another nonce": lambda _: pin.login(os.urandom(32)),
        "a wrong proof": pin.wrong_login,
        "a short proof": lambda nonce: pin.login(nonce, pin_proof=b64(b"short")),
        "no proof": lambda nonce: pin.login(nonce, pin_proof=None),
        "a proof for a key without a PIN": finger.wrong_login,
    }
    first_factor = failures | {"a key that is not eligible": plain.login}
    replies = {name: log_in(server, body) for name, body in first_factor.items()}
    assert is_refused(replies["an unknown key"])
    assert {name: appearance(each) for name, each in replies.items()} == dict.fromkeys(
        replies, appearance(replies["an unknown key"])
    )

    log_in(server, pin.login).expect(200)
    token = alice.sign_in()
    replies = {name: step_up(server, token, body) for name, body in (failures | {"Bob's key": bobs.login}).items()}
    assert is_refused(replies["an unknown key"])
    assert {name: appearance(each) for name, each in replies.items()} == dict.fromkeys(
        replies, appearance(replies["an unknown key"])
    )
    assert level_of(server, token) == "aal1"


def test_even_the_quickest_refusal_is_held_back(sqlite_server):
    """Only the floor is judged, which a slow machine cannot break."""
    flow, start = Flow(sqlite_server, "login"), time.monotonic()
    assert is_refused(flow.submit({"method": "deviceauthn"}))
    assert time.monotonic() - start >= 0.05


@pytest.mark.parametrize("opt_in", [False, True])
def test_the_level_of_a_key_decides_whether_it_is_a_first_factor(new_server, opt_in):
    server = new_server(configuration(ios_biometric_first_factor=opt_in)).start()
    alice = Account(server)
    expected = {(Android, "none"): False, (Android, "platform"): True, (Android, "pin"): True}
    expected |= {(IPhone, "none"): False, (IPhone, "platform"): opt_in, (IPhone, "pin"): True}
    for (kind, level), is_first_factor in expected.items():
        phone, token = alice.enrol(kind(level)), alice.sign_in()
        reply = log_in(server, phone.login)
        assert level_of(server, token_of(reply)) == "aal2" if is_first_factor else is_refused(reply), (kind, level)
        assert level_of(server, token_of(step_up(server, token, phone.login))) == "aal2"


def test_a_key_is_only_a_second_factor_unless_first_factor_is_on(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone, earlier = alice.enrol(Android()), Flow(server, "login")
    server.reload(configuration(first_factor=None))
    assert is_refused(earlier.submit(phone.login))
    assert nodes(Flow(server, "login").json, "deviceauthn_nonce") == []
    assert nodes(Flow(server, "login", alice.token, refresh="true").json, "deviceauthn_nonce") == []
    step_up(server, alice.token, phone.login).expect(200)


def test_a_disabled_method_neither_logs_in_nor_enrols(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone, token = alice.enrol(Android()), alice.sign_in()
    flows = [Flow(server, "login"), Flow(server, "login", token, aal="aal2"), Flow(server, "settings", alice.elevate())]
    server.reload(merged(server.config, {"selfservice": {"methods": {"deviceauthn": {"enabled": False}}}}))
    for flow, body in zip(flows, [phone.login, phone.login, Android().registration], strict=True):
        assert flow.submit(body).status in (400, 404)
    assert nodes(Flow(server, "login").json, "deviceauthn_nonce") == []
    assert (level_of(server, token), list(alice.keys())) == ("aal1", [phone.id])
    log_in(server, by_password()).expect(200)


def test_a_nonce_serves_one_submission_to_its_own_flow(each_server):
    server, phone = each_server, Account(each_server).enrol(Android())
    flow, other = Flow(server, "login"), Flow(server, "login")
    nonce = flow.nonce
    assert len(nonce) == 32
    assert is_refused(other.submit(phone.login(nonce)))
    assert is_refused(flow.submit(Android().login))
    assert flow.nonce != nonce
    assert is_refused(flow.submit(phone.login(nonce)))
    body = phone.login(flow.nonce)
    flow.submit(body).expect(200)
    assert flow.submit(body).status in (400, 404, 410)


def test_a_step_up_flow_serves_only_its_own_identity(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    phones = alice.enrol(Android()), bob.enrol(Android())
    for phone in phones:
        for token in bob.token, None:
            flow = Flow(server, "login", alice.token, aal="aal2")
            flow.token = token
            assert not re.search(f"{alice.id}|{alice.email}|{phones[0].id}", json.dumps(flow.fetch().expect(200)))
            assert flow.submit(phone.login).status == (403 if token else 401)
    assert level_of(server, alice.token) == level_of(server, bob.token) == "aal1"


def test_an_iphones_counter_must_rise(each_server):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(IPhone())
    log_in(server, phone.login).expect(200)
    phone.counter -= 1
    assert is_refused(log_in(server, phone.login))
    alice.rotate(phone)
    phone.counter -= 1
    assert is_refused(log_in(server, phone.login))
    phone.counter = 2**32 - 2
    log_in(server, phone.login).expect(200)


def test_an_iphones_app_is_checked_at_enrolment_and_at_each_login(new_server):
    server = new_server(configuration(ios_app_ids=[APP])).start()
    alice = Account(server)
    phone = alice.enrol(IPhone())
    token = token_of(log_in(server, phone.login))
    server.reload(configuration(ios_app_ids=[APP + "2"], android_app_ids=["org.example.app"]))
    assert is_refused(log_in(server, phone.login)) and level_of(server, token) is None
    for other in IPhone(), Android():
        assert code_of(change(server, alice.elevate(), other.registration)) == "wrong_app"


@pytest.mark.parametrize("is_from_0_1_0", [False, True])
def test_an_android_key_stops_when_its_app_is_taken_out(new_server, is_from_0_1_0):
    server = new_server(configuration(android_app_ids=[PACKAGE, "org.example.other"])).start()
    alice = Account(server)
    phone = alice.enrol(Android())
    if is_from_0_1_0:
        server.sql("UPDATE keys SET provenance = ''")
    token = token_of(log_in(server, phone.login))
    server.reload(configuration(android_app_ids=["org.example.other"])).restart()
    assert is_refused(log_in(server, phone.login)) and is_refused(step_up(server, alice.token, phone.login))
    assert (level_of(server, token), server.call("POST", "/device/check-in", phone.check_in("n")).status) == (None, 403)
    server.reload(configuration(android_app_ids=[PACKAGE]))
    assert is_refused(log_in(server, phone.login)) == is_from_0_1_0
    server.reload(configuration(android_app_ids=["org.example.new", "org.example.other", PACKAGE]))
    assert level_of(server, token) == "aal2"


def test_a_revoked_android_key_stops_working(new_server):
    server = new_server(configuration(android_revocation_list="revoked.json"))
    revoked = server.folder / "revoked.json"
    revoked.write_text('{"entries": {}}')
    alice = Account(server.start())
    phone = alice.enrol(Android())
    log_in(server, phone.login).expect(200)
    revoked.write_text(f'{{"entries": {{"{SERIAL:x}": {{"status": "REVOKED"}}}}}}')
    server.reload()
    assert is_refused(log_in(server, phone.login))
    assert change(server, alice.token, phone.rotation).status == 400
    assert code_of(change(server, alice.elevate(), Android().registration)) == "revoked"


def test_android_is_refused_while_the_revocation_list_has_never_loaded(new_server):
    server = new_server(configuration(android_revocation_list="missing.json")).start()
    alice = Account(server)
    assert code_of(change(server, alice.token, Android().registration)) == "revocation_unavailable"
    log_in(server, alice.enrol(IPhone()).login).expect(200)


@pytest.mark.parametrize("kind", [Android, IPhone])
def test_a_relaxed_key_works_only_while_the_setting_is_on(sqlite_server, kind):
    server, alice = sqlite_server, Account(sqlite_server)
    phone = alice.enrol(kind())
    server.reload(configuration(insecure_allow_relaxed_attestation=False))
    assert is_refused(log_in(server, phone.login))
    assert change(server, alice.token, phone.rotation).status == 400
    assert code_of(change(server, alice.elevate(), kind().registration)) == "untrusted_root"
    server.reload(configuration())
    log_in(server, phone.login).expect(200)
