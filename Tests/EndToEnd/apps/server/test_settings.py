"""Who may add and remove keys, and which registrations are refused."""

import pytest

from support.flows import (
    Account,
    Flow,
    at_once,
    by_invitation,
    by_password,
    change,
    code_of,
    is_refused,
    level_of,
    log_in,
    message_of,
    nodes,
    step_up,
    token_of,
)
from support.phones import Android, IPhone, b64
from support.relying_party import configuration

NEEDS_AAL2, NEEDS_REFRESH = (403, "session_aal2_required"), (403, "session_refresh_required")


def test_a_password_alone_neither_adds_nor_removes_a_key(each_server):
    server, alice = each_server, Account(each_server)
    stolen = alice.sign_in()
    opened_earlier = Flow(server, "settings", stolen)
    phone = alice.enrol(Android())
    assert opened_earlier.submit(Android().registration).error == NEEDS_AAL2
    by_old_name = {"method": "deviceauthn", "delete": {"client_key_id": phone.id}}
    for body in Android().registration, IPhone("none").registration, phone.removal, by_old_name:
        assert change(server, stolen, body).error == NEEDS_AAL2
    assert server.call("POST", "/device/invitations", {}, stolen).error == NEEDS_AAL2
    assert server.call("POST", "/device/invitations", {"identity_id": alice.id}, stolen).error == NEEDS_AAL2
    assert list(alice.keys()) == [phone.id]

    alice.step_up(phone.login)
    change(server, alice.token, Android().registration).expect(200)
    change(server, alice.token, phone.removal).expect(200)


def test_locking_a_key_does_not_let_a_password_replace_it(new_server):
    server = new_server(configuration(pin_max_attempts=1)).start()
    alice = Account(server)
    assert is_refused(log_in(server, alice.enrol(Android()).wrong_login))
    assert change(server, alice.token, Android().registration).error == NEEDS_AAL2


def test_of_parallel_first_enrolments_by_password_one_succeeds(each_server):
    alice = Account(each_server)
    flows = [Flow(each_server, "settings", alice.token) for _ in range(8)]
    bodies = [Android().registration(flow.nonce) for flow in flows]
    replies = at_once(
        [lambda flow=flow, body=body: flow.submit(body) for flow, body in zip(flows, bodies, strict=True)]
    )
    assert sorted(reply.status for reply in replies) == [200] + [403] * 7
    assert len(alice.keys()) == 1


def test_required_aal_aal1_lets_a_password_do_both(new_server):
    server = new_server(configuration({"selfservice.flows.settings.required_aal": "aal1"})).start()
    alice = Account(server)
    first, second = alice.enrol(Android()), Android()
    change(server, alice.token, second.registration).expect(200)
    change(server, alice.token, first.removal).expect(200)
    assert list(alice.keys()) == [second.id]


def test_settings_need_a_recent_first_factor_and_a_step_up_is_none(each_server):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(Android())
    server.age("sessions", minutes=59)
    alice.rotate(phone)
    server.age("sessions", minutes=2)
    alice.step_up(phone.login)
    step_up_again = Flow(server, "login", alice.token, aal="aal2", refresh="true")
    alice.token = token_of(step_up_again.submit(by_invitation(server.invite(alice.id))))
    for body in Android().registration, phone.removal, phone.rotation:
        assert change(server, alice.token, body).error == NEEDS_REFRESH

    alice.token = token_of(Flow(server, "login", alice.token, refresh="true").submit(by_password()))
    alice.rotate(phone)
    change(server, token_of(log_in(server, phone.login)), phone.removal).expect(200)


def test_a_settings_flow_belongs_to_its_identity(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    flow = Flow(server, "settings", alice.token)
    for flow.token, error in (bob.token, (403, "security_identity_mismatch")), (None, (401, "session_inactive")):
        assert flow.fetch().error == flow.submit(Android().registration).error == error
    assert alice.keys() == bob.keys() == {}
    flow.token = alice.token
    flow.submit(Android().registration).expect(200)


def test_nobody_removes_anothers_key(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    phone = alice.enrol(Android())
    assert change(server, bob.elevate(), phone.removal).status == 400
    assert (
        server.admin("DELETE", f"/admin/identities/{bob.id}/credentials/deviceauthn?identifier={phone.id}").status
        == 404
    )
    log_in(server, phone.login).expect(200)


def test_every_submission_spends_the_nonce_and_the_secret_is_shown_once(each_server):
    alice, phone = Account(each_server), Android()
    flow = Flow(each_server, "settings", alice.elevate())
    spent = flow.nonce
    assert flow.submit({"method": "deviceauthn"}).status == 400
    reply = flow.submit(phone.registration(spent))
    assert code_of(reply) == "wrong_challenge"
    assert "challenge" in message_of(reply)["text"]
    phone.receive(flow.submit(phone.registration).expect(200))
    assert not flow.fetch().expect(200).get("continue_with")

    body = phone.rotation(flow.nonce)
    phone.receive(flow.submit(body).expect(200))
    assert flow.submit(body).status == 400
    log_in(each_server, phone.login).expect(200)


def test_a_key_is_enrolled_once_by_anyone_and_never_after_its_removal(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    phone = alice.enrol(Android())
    for token in alice.elevate(), bob.token:
        assert change(server, token, phone.registration).status == 400
    log_in(server, phone.login).expect(200)
    change(server, alice.token, phone.removal).expect(200)
    assert change(server, alice.token, phone.registration).status == 400
    assert alice.keys() == bob.keys() == {}
    assert server.sql("SELECT count(*) FROM keys") == [(1,)]


def test_max_keys_holds_in_a_race_and_counts_no_removed_key(new_server, database):
    server = new_server(configuration(max_keys=2), database=database).start()
    alice = Account(server)
    first, token = alice.enrol(Android()), alice.elevate()
    replies = at_once([lambda: change(server, token, Android().registration)] * 6)
    assert sorted(reply.status for reply in replies) == [200] + [400] * 5
    change(server, token, first.removal).expect(200)
    alice.enrol(Android())
    assert len(alice.keys()) == 2


@pytest.mark.parametrize("by", ["its owner", "an admin"])
def test_removing_a_key_ends_what_came_of_it(each_server, by):
    server, alice = each_server, Account(each_server)
    lost, kept = alice.enrol(Android()), alice.enrol(IPhone())
    opened, other = (token_of(log_in(server, phone.login)) for phone in (lost, kept))
    raised, plain = token_of(step_up(server, alice.sign_in(), lost.login)), alice.sign_in()
    code = server.call("POST", "/device/invitations", {}, opened).expect(201)["code"]
    if by == "its owner":
        change(server, other, lost.removal).expect(200)
    else:
        server.admin("DELETE", f"/admin/identities/{alice.id}/credentials/deviceauthn?identifier={lost.id}").expect(204)
    assert [level_of(server, token) for token in (opened, raised, other, plain)] == [None, None, "aal2", "aal1"]
    assert step_up(server, plain, by_invitation(code)).status == 400
    assert is_refused(log_in(server, lost.login))


def test_removing_a_key_ends_the_sessions_that_it_invited_at_any_remove(each_server):
    server, alice = each_server, Account(each_server)
    lost, kept = alice.enrol(Android()), alice.enrol(Android())

    def invited_by(token):
        code = server.call("POST", "/device/invitations", {}, token).expect(201)["code"]
        return token_of(step_up(server, alice.sign_in(), by_invitation(code)))

    first = token_of(log_in(server, lost.login))
    second = invited_by(first)
    server.call("DELETE", "/self-service/logout/api", {"session_token": first}).expect(204)
    third, other = invited_by(second), invited_by(token_of(log_in(server, kept.login)))
    change(server, other, lost.removal).expect(200)
    assert [level_of(server, token) for token in (second, third, other, alice.token)] == [None, None, "aal2", "aal1"]


def test_old_names_absent_fields_nulls_and_unknown_fields_are_taken(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    token, old, plain, implied = alice.elevate(), Android(), IPhone("none"), Android()

    def by_old_name(nonce):
        return {"method": "deviceauthn", "add": old.registration(nonce)["deviceauthn_register"], "delete": None, "x": 1}

    old.receive(change(server, token, by_old_name).expect(200))
    change(server, token, plain.registration, version=None, user_verification=None, colour="red").expect(200)
    implied.receive(change(server, token, implied.registration, user_verification=None).expect(200))
    log_in(server, old.login, transient_payload={"a": [1.5]}, csrf_token=None).expect(200)
    change(server, token, {"method": "deviceauthn", "delete": {"client_key_id": old.id}}).expect(200)
    assert {name: key["user_verification"] for name, key in alice.keys().items()} == {
        plain.id: "none",
        implied.id: "pin",
    }


def test_a_registration_that_is_incomplete_or_at_odds_with_itself_is_refused(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    flaws = [
        ("pin", {"version": 2}),
        ("pin", {"transport_public_key": None}),
        ("pin", {"transport_public_key": b64(bytes(31))}),
        ("pin", {"user_verification": "platform"}),
        ("none", {"user_verification": "pin"}),
        ("none", {"user_verification": "face"}),
        # The evidence says that this key needs no user.
        ("none", {"user_verification": "platform"}),
        ("none", {"device_name": None}),
        ("none", {"device_name": "x" * 10_000}),
        ("none", {"certificate_chain_android": None}),
        ("none", {"certificate_chain_android": []}),
        ("none", IPhone().evidence(b"")),
    ]
    for level, flaw in flaws:
        assert message_of(change(server, alice.token, Android(level).registration, **flaw))["text"], flaw
    phone = Android()
    assert change(server, alice.token, lambda nonce: phone.registration(nonce) | phone.removal()).status == 400
    assert alice.keys() == {}


def test_a_devices_name_stays_text(each_server):
    name = 'Zoë\'s "phone" \\ <b>; DROP TABLE keys; -- $1 ? %s 📱'
    alice = Account(each_server)
    alice.enrol(Android(name=name))
    [node] = nodes(Flow(each_server, "settings", alice.token).json, "deviceauthn_remove")
    assert node["meta"]["label"]["context"]["device_name"] == name
