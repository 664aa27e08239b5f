"""Identities without a password, changes of password, suspension, and what the log says of a login."""

import datetime
import functools
import json
import time

import pytest

from support.fleet import admit, fleet, new_cookie, put_identity
from support.flows import (
    WRONG_INVITATION,
    WRONG_PASSWORD,
    Account,
    Flow,
    at_once,
    by_invitation,
    by_password,
    change,
    code_of,
    is_refused,
    level_of,
    lock_out,
    log_in,
    message_of,
    nodes,
    step_up,
    token_of,
)
from support.phones import Android
from support.relying_party import EMAIL, PASSWORD, configuration

NEW_PASSWORD = "seven geese walk north"
TOO_OLD, NEEDS_KEY = (403, "session_refresh_required"), (403, "session_aal2_required")


def to_password(password=NEW_PASSWORD):
    return {"method": "password", "password": password}


def without_password(server, email=EMAIL):
    return server.identity_command("add", email, "--no-password").stdout.decode().strip()


def invited(server, identity):
    return token_of(log_in(server, by_invitation(server.invite(identity), EMAIL)))


def enrol(server, token):
    phone = Android()
    return phone.receive(change(server, token, phone.registration).expect(200))


def opens_nothing(server, code, email=EMAIL):
    return message_of(log_in(server, by_invitation(code, email)))["id"] == WRONG_INVITATION


def test_an_invitation_starts_and_recovers_an_identity_without_a_password(each_server):
    server = each_server
    identity = without_password(server)
    code = server.invite(identity)
    reply = log_in(server, by_invitation(code.lower(), f" {EMAIL.upper()} ")).expect(200)
    assert [(each["method"], each["aal"]) for each in reply["session"]["authentication_methods"]] == [
        ("lookup_secret", "aal1")
    ]
    assert opens_nothing(server, code)
    first = reply["session_token"]
    phone = enrol(server, first)
    assert (level_of(server, first), admit(server, first).status) == ("aal1", 403)
    assert server.call("POST", "/device/invitations", {}, first).error == NEEDS_KEY

    lock_out(server, phone)
    phone.receive(change(server, invited(server, identity), phone.rotation).expect(200))
    by_key = token_of(log_in(server, phone.login))
    assert [change(server, by_key, body).error for body in (phone.rotation, Android().registration)] == [TOO_OLD] * 2

    on_new_laptop = invited(server, identity)
    replacement = enrol(server, on_new_laptop)
    change(server, on_new_laptop, phone.removal).expect(200)
    assert [level_of(server, token) for token in (first, by_key, on_new_laptop)] == [None, None, "aal1"]
    assert server.sql("SELECT count(*) FROM sessions") == [(1,)], "the one that rotated is gone with the key"
    log_in(server, replacement.login).expect(200)


def test_a_users_own_code_opens_no_session_nor_any_code_beside_a_password(each_server):
    server, bob = each_server, Account(each_server, "bob@example.org")
    identity = without_password(server)
    token = token_of(log_in(server, enrol(server, invited(server, identity)).login))
    own = server.call("POST", "/device/invitations", {"expires_in": "72h"}, token).expect(201)
    assert seconds_left(own) <= 600
    assert opens_nothing(server, own["code"]) and server.cause == "wrong_invitation"
    raised = token_of(Flow(server, "login", token, aal="aal2", refresh="true").submit(by_invitation(own["code"])))
    assert change(server, raised, Android().registration).error == TOO_OLD

    code = server.invite(bob.id)
    for email, cause in {bob.email: "has_password", EMAIL: "wrong_invitation", "nobody": "unknown_identity"}.items():
        assert opens_nothing(server, code, email) and server.cause == cause
    step_up(server, bob.token, by_invitation(code)).expect(200)


def test_with_passwords_off_every_identity_counts_as_having_none(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    server.reload(configuration({"selfservice.methods.password.enabled": False}))
    assert [node["attributes"]["name"] for node in Flow(server, "login").json["ui"]["nodes"]][:2] == [
        "identifier",
        "lookup_secret",
    ]
    token = invited(server, alice.id)
    assert (level_of(server, alice.token), change(server, token, to_password()).error) == (None, TOO_OLD)
    enrol(server, token)
    assert level_of(server.reload(configuration()), token) is None


def test_an_invitation_opens_nothing_without_first_factor_and_is_not_spent(sqlite_server):
    server = sqlite_server.reload(configuration(first_factor=False))
    added = server.identity_command("add", EMAIL, "--no-password", text=True)
    assert "first_factor" in added.stderr
    body = by_invitation(server.invite(added.stdout.strip()), EMAIL)
    assert "first_factor is not enabled" in message_of(log_in(server, body))["text"]
    log_in(server.reload(configuration()), body).expect(200)


def test_an_invited_sessions_rights_run_out_and_enrolling_does_not_renew_them(sqlite_server):
    server = sqlite_server
    token = invited(server, without_password(server))
    server.age("proofs", minutes=58)
    phone = enrol(server, token)
    server.age("proofs", minutes=3)
    assert change(server, token, phone.rotation).error == TOO_OLD
    assert change(server, token, phone.removal).error == NEEDS_KEY


def seconds_left(invitation):
    return datetime.datetime.fromisoformat(invitation["expires_at"]).timestamp() - time.time()


def test_an_administrators_invitation_lasts_as_asked_up_to_a_week(each_server):
    server = each_server
    identity = without_password(server)
    made = json.loads(server.identity_command("invite", EMAIL, "--expires-in", "72h", "--json").stdout)
    assert 72 * 3600 - 60 < seconds_left(made) <= 72 * 3600
    week, short, ahead = (
        server.invite(identity, expires_in="168h"),
        server.invite(identity),
        server.invite(identity, expires_in="1h"),
    )
    server.age("invitations", minutes=-6)
    assert opens_nothing(server, ahead), "it was made while the clock ran ahead"
    server.age("invitations", hours=73)
    assert opens_nothing(server, made["code"]) and opens_nothing(server, short)
    log_in(server, by_invitation(week, EMAIL)).expect(200)
    for duration in ["169h", "0s", "-1h", "soon", "", 60]:
        assert (
            server.admin("POST", "/device/invitations", {"identity_id": identity, "expires_in": duration}).status == 400
        )
    assert server.identity_command("invite", EMAIL, "--expires-in", "8d", check=False).returncode == 2


def test_a_change_of_password_ends_every_other_session_and_keeps_the_keys(pair):
    server, other = (each.reload(fleet()) for each in pair)
    alice = Account(server)
    phone = alice.enrol(Android())
    by_key, bob = token_of(log_in(server, phone.login)), Account(server, "bob@example.org")
    assert change(server, alice.token, to_password()).error == NEEDS_KEY
    assert change(server, by_key, to_password()).error == TOO_OLD
    token = alice.step_up(phone.login)
    cookies = [new_cookie(server, each) for each in (token, by_key)]
    assert code_of(change(server, token, to_password("short"))) == "unacceptable_password"
    assert code_of(change(server, token, to_password(None))) == "malformed"

    assert change(server, token, to_password()).expect(200)["state"] == "success"
    assert [level_of(other, each) for each in (token, by_key, bob.token)] == ["aal2", None, "aal1"]
    assert [admit(other, cookie=cookie).status for cookie in cookies] == [204, 401]
    assert [
        log_in(other, body).status for body in (by_password(), by_password(password=NEW_PASSWORD), phone.login)
    ] == [400, 200, 200]


def test_the_old_password_counts_for_an_hour_and_briefly_beside_a_key(sqlite_server):
    server, alice, bob = sqlite_server, Account(sqlite_server), Account(sqlite_server, "bob@example.org")
    bob.step_up(bob.enrol(Android()).login)
    server.age("proofs", minutes=59)
    assert [change(server, each.token, to_password()).status for each in (alice, bob)] == [200, 403]
    server.age("proofs", minutes=2)
    assert change(server, alice.token, to_password()).error == TOO_OLD


def test_no_user_adds_a_first_password_and_an_administrator_can(each_server):
    server = each_server
    identity = without_password(server)
    token = invited(server, identity)
    phone = enrol(server, token)
    token = token_of(step_up(server, token, phone.login))
    assert not nodes(Flow(server, "settings", token).json, "password")
    assert change(server, token, to_password()).error == TOO_OLD
    server.identity_command("set-password", EMAIL, "--password-file", "-", input=f"{PASSWORD}\r\n".encode())
    assert level_of(server, token) is None
    assert nodes(Flow(server, "settings", token_of(log_in(server, by_password()))).json, "password")
    assert opens_nothing(server, server.invite(identity)) and log_in(server, phone.login).status == 200


@pytest.mark.parametrize(
    "fields", [{"state": "inactive"}, {"credentials": {"password": {"config": {"password": NEW_PASSWORD}}}}]
)
def test_no_login_that_is_under_way_outlives_the_change(pair, fields):
    identity = pair[0].add_identity()
    logins = [functools.partial(Flow(pair[0], "login").submit, by_password()) for _ in range(4)]
    update, *replies = at_once([lambda: put_identity(pair[1], identity, EMAIL, **fields), *logins])
    assert update.status == 200 and {reply.status for reply in replies} <= {200, 400}
    assert pair[0].sql("SELECT count(*) FROM sessions") == [(0,)]


def test_a_suspension_ends_sessions_and_invitations_and_keeps_the_keys(pair):
    server, other = (each.reload(fleet()) for each in pair)
    alice = Account(server)
    phone = alice.enrol(Android())
    token, code = token_of(log_in(server, phone.login)), server.invite(alice.id)
    cookie, wrong = new_cookie(server, token), message_of(log_in(server, by_password(password="not the password")))

    server.identity_command("suspend", EMAIL)
    assert json.loads(server.identity_command("list", "--json").stdout)[0]["state"] == "inactive"
    assert message_of(log_in(other, by_password())) == wrong and (wrong["id"], other.cause) == (
        WRONG_PASSWORD,
        "suspended",
    )
    for body in [phone.login] + [phone.wrong_login] * 5:
        assert is_refused(log_in(other, body)) and other.cause == "suspended"
    assert other.call("POST", "/device/check-in", phone.check_in("n")).status == 403
    assert other.call("POST", "/device/check-in", {"client_key_id": phone.id, "nonce": "n"}).expect(200) == {}

    server.identity_command("resume", alice.id)
    assert [admit(other, token).status, admit(other, alice.token).status, admit(other, cookie=cookie).status] == [
        401
    ] * 3
    assert message_of(step_up(other, alice.sign_in(), by_invitation(code)))["id"] == WRONG_INVITATION
    log_in(other, phone.login).expect(200)


def test_an_identity_can_be_made_suspended_and_no_invitation_opens_it(sqlite_server):
    server = sqlite_server
    made = server.admin("POST", "/admin/identities", {"traits": {"email": EMAIL}, "state": "inactive"}).expect(201)
    code = server.invite(made["id"])
    assert opens_nothing(server, code) and server.cause == "suspended"
    assert put_identity(server, made["id"], EMAIL, state=None).expect(200)["state"] == "inactive"
    put_identity(server, made["id"], EMAIL).expect(200)
    log_in(server, by_invitation(code, EMAIL)).expect(200)


def test_an_update_sets_the_traits_whole_or_not_at_all(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    before = server.admin("GET", f"/admin/identities/{alice.id}").expect(200)
    assert put_identity(server, alice.id, bob.email.upper(), state="inactive").status == 409
    for fields in [
        {"traits": {}},
        {"traits": None},
        {"state": "gone"},
        {"metadata_admin": {"a": 1}},
        {"traits": {"email": "a\u200b"}},
    ]:
        assert put_identity(server, alice.id, EMAIL, **fields).status == 400
    assert put_identity(server, bob.id[::-1], EMAIL).status == 404
    assert server.admin("GET", f"/admin/identities/{alice.id}").expect(200) == before

    traits = {"email": "Ada@example.org", "unit": "Purchasing"}
    assert put_identity(server, alice.id, "", traits=traits).expect(200)["traits"] == traits
    assert [log_in(server, by_password(email)).status for email in (EMAIL, "ada@example.org")] == [400, 200]
    assert level_of(server, alice.token) == "aal1"


def test_each_login_has_one_line_with_its_true_cause_and_nothing_that_was_typed(sqlite_server):
    server, alice, bob = sqlite_server, Account(sqlite_server), Account(sqlite_server, "bob@example.org")
    phone, second, stranger = alice.enrol(Android()), alice.enrol(Android("none")), Android()
    nameless = without_password(server, "carol@example.org")
    earlier = len(server.attempts())
    cases = [
        (by_password(PASSWORD), "unknown_identity", None, None),
        (by_password(password="x"), "wrong_password", alice.id, None),
        (by_password("carol@example.org"), "no_password", nameless, None),
        ({"method": f"{PASSWORD}\n"}, "unknown_method", None, None),
        ({"method": "deviceauthn", "client_key_id": PASSWORD}, "malformed", None, None),
        (stranger.login, "unknown_key", None, stranger.id),
        (lambda _: phone.login(bytes(32)), "bad_signature", alice.id, phone.id),
        (second.login, "not_first_factor", alice.id, second.id),
        (phone.login, None, alice.id, phone.id),
        *[(phone.wrong_login, "wrong_pin", alice.id, phone.id)] * 5,
        (phone.login, "locked_key", alice.id, phone.id),
    ]
    for body, *_ in cases:
        log_in(server, body)
    step_up(server, bob.token, second.login)
    logged = [(line.get("cause"), line.get("identity"), line.get("key")) for line in server.attempts()[earlier:]]
    assert logged == [case[1:] for case in cases] + [("other_identity", alice.id, second.id)]
    while log_in(server, by_password(password="x")).status != 429:
        pass
    assert (server.cause, server.attempts()[-1]["identity"]) == ("too_many_requests", alice.id)
    assert "horse" not in server.log and "example.org" not in server.log
