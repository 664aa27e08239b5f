"""One factor never turns into two, and a session counts only while the settings accept what it rests on."""

import pytest

from support.flows import (
    Account,
    Flow,
    by_invitation,
    by_password,
    change,
    level_of,
    log_in,
    step_up,
    token_of,
    whoami,
)
from support.phones import Android
from support.relying_party import configuration, merged

NEEDS_AAL2, NEEDS_REFRESH = (403, "session_aal2_required"), (403, "session_refresh_required")


def remove_as_admin(account, key_id):
    path = f"/admin/identities/{account.id}/credentials/deviceauthn?identifier={key_id}"
    account.server.admin("DELETE", path).expect(204)


def test_whoami_refuses_a_password_alone_once_there_is_a_key(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    whoami(server, alice.token).expect(200)
    alice.enrol(Android())
    refusal = whoami(server, alice.token)
    assert refusal.error == NEEDS_AAL2 and alice.id.encode() not in refusal.body
    whoami(server.reload(configuration({"session.whoami.required_aal": "aal1"})), alice.token).expect(200)


def test_no_token_gains_from_a_later_proof(each_server):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(Android())
    proofs = [
        (alice.sign_in(), {"aal": "aal2"}, phone.login),
        (alice.sign_in(), {"aal": "aal2"}, by_invitation(server.invite(alice.id))),
        (alice.sign_in(), {"refresh": "true"}, phone.login),
        (token_of(log_in(server, phone.login)), {"refresh": "true"}, by_password()),
    ]
    for old, query, body in proofs:
        new = token_of(Flow(server, "login", old, **query).submit(body))
        assert (level_of(server, old), level_of(server, new)) == (None, "aal2")


def test_a_keys_session_chooses_no_pin_without_a_recent_password(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone, other = alice.enrol(Android()), alice.enrol(Android("platform"))
    stale = alice.step_up(phone.login)
    server.sql("UPDATE proofs SET completed = completed - 3601")
    stale = token_of(Flow(server, "login", stale, refresh="true").submit(phone.login))
    for token in stale, *(token_of(log_in(server, each.login)) for each in (phone, other)):
        for body in phone.rotation, Android().registration:
            assert change(server, token, body).error == NEEDS_REFRESH
    alice.token = token_of(Flow(server, "login", token, refresh="true").submit(by_password()))
    alice.rotate(phone)


def test_the_password_of_an_ordinary_sign_in_chooses_no_pin_after_five_minutes(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone = alice.enrol(Android())
    signed, unsigned = alice.step_up(phone.login), alice.sign_in()
    server.sql("UPDATE proofs SET completed = completed - 301")
    for body in phone.rotation, Android().registration:
        assert change(server, signed, body).error == NEEDS_REFRESH
    change(server, unsigned, phone.rotation).expect(200)


def test_only_the_password_earns_an_address_its_own_guesses(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone = alice.enrol(Android())
    server.sql("DELETE FROM familiar")
    log_in(server, phone.login).expect(200)
    assert server.sql("SELECT count(*) FROM familiar") == [(0,)]
    alice.sign_in()
    assert server.sql("SELECT count(*) FROM familiar") == [(1,)]


def test_removing_all_keys_ends_invitations_and_what_they_raised(each_server):
    server, alice = each_server, Account(each_server)
    invited, code = alice.elevate(), server.invite(alice.id)
    remove_as_admin(alice, "*")
    assert level_of(server, invited) is None
    assert step_up(server, alice.sign_in(), by_invitation(code)).status == 400


@pytest.mark.parametrize("by", ["an admin", "an invited session"])
def test_the_password_does_not_replace_a_lost_device(each_server, by):
    server, alice = each_server, Account(each_server)
    lost, thief = alice.enrol(Android()), alice.sign_in()
    if by == "an admin":
        remove_as_admin(alice, lost.id)
    else:
        change(server, alice.elevate(), lost.removal).expect(200)
    assert change(server, thief, Android().registration).error == whoami(server, thief).error == NEEDS_AAL2

    alice.elevate()
    replacement = alice.enrol(Android())
    remove_as_admin(alice, replacement.id)
    assert level_of(server, alice.token) is None


def test_a_key_that_removes_itself_leaves_an_identity_as_new(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    remove_as_admin(alice, "*")
    assert change(server, alice.token, Android().registration).error == NEEDS_AAL2
    alice.elevate()
    phone = alice.enrol(Android())
    change(server, token_of(log_in(server, phone.login)), phone.removal).expect(200)
    change(server, alice.sign_in(), Android().registration).expect(200)


def test_an_invited_session_does_not_outlast_the_one_that_invited_it(each_server):
    server, alice = each_server, Account(each_server)
    alice.elevate()
    server.age("sessions", hours=20)
    code = server.call("POST", "/device/invitations", {}, alice.token).expect(201)["code"]
    invited = step_up(server, alice.sign_in(), by_invitation(code)).expect(200)["session"]
    assert invited["expires_at"] == whoami(server, alice.token).json["expires_at"]


@pytest.mark.parametrize(
    ("methods", "ended"),
    [
        ({"password": {"enabled": False}}, {"password", "invited"}),
        ({"lookup_secret": {"enabled": False}}, {"invited"}),
        ({"deviceauthn": {"enabled": False}}, {"key", "raised"}),
        ({"deviceauthn": {"config": {"first_factor": False}}}, {"key"}),
    ],
)
def test_a_method_that_is_turned_off_opens_no_session_and_keeps_none(sqlite_server, methods, ended):
    server, alice = sqlite_server, Account(sqlite_server)
    phone, code, low = alice.enrol(Android()), server.invite(alice.id), alice.sign_in()
    tokens = {"password": alice.sign_in(), "invited": alice.elevate(), "key": token_of(log_in(server, phone.login))}
    tokens["raised"] = token_of(step_up(server, alice.sign_in(), phone.login))
    attempts = {"password": (Flow(server, "login"), by_password()), "key": (Flow(server, "login"), phone.login)}
    attempts["invited"] = Flow(server, "login", low, aal="aal2"), by_invitation(code)
    server.reload(merged(server.config, {"selfservice": {"methods": methods}}))
    assert {name for name, token in tokens.items() if level_of(server, token) is None} == ended
    assert {name for name, (flow, body) in attempts.items() if flow.submit(body).status != 200} == ended - {"raised"}


def test_nothing_that_was_made_while_the_clock_ran_ahead_outlasts_its_term(each_server):
    server, alice = each_server, Account(each_server)
    phone, code, flow = alice.enrol(Android()), server.invite(alice.id), Flow(server, "login")
    for _ in range(5):
        log_in(server, by_password(password="another")).expect(400)
    for table in "sessions", "invitations", "flows", "keys", "throttles":
        server.age(table, days=-365)
    assert level_of(server, alice.token) is None
    assert flow.submit(by_password()).status == 410
    assert step_up(server, alice.sign_in(), by_invitation(code)).status == 400
    assert server.call("POST", "/device/check-in", phone.check_in("n")).error == NEEDS_REFRESH
