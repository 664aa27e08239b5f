"""Passwords, sessions, invitations, and how long each lasts."""

import time
import uuid
from datetime import UTC, datetime, timedelta

import pytest

from support.flows import (
    WRONG_INVITATION,
    WRONG_PASSWORD,
    Account,
    Flow,
    at_once,
    by_invitation,
    by_password,
    is_refused,
    level_of,
    log_in,
    message_of,
    step_up,
    token_of,
    whoami,
)
from support.phones import Android
from support.programs import wait_until
from support.relying_party import EMAIL, configuration

WRONG = "not the password"


def lifespan(item, start="issued_at", end="expires_at"):
    return datetime.fromisoformat(item[end]) - datetime.fromisoformat(item[start])


def test_a_wrong_password_and_an_unknown_identifier_get_one_answer(each_server):
    each_server.add_identity()
    wrong = message_of(log_in(each_server, by_password(password=WRONG)))
    assert wrong["id"] == WRONG_PASSWORD
    assert message_of(log_in(each_server, by_password("nobody@example.org"))) == wrong
    assert message_of(log_in(each_server, by_password("' OR 1=1 --"))) == wrong


def test_identifiers_and_passwords_are_normalised(each_server):
    identity = each_server.add_identity(" Alice@Example.ORG ", "caf\u00e9 au lait 12")
    session = log_in(each_server, by_password("ALICE@example.org\n", "cafe\u0301 au lait \uff11\uff12")).expect(200)
    assert session["session"]["identity"]["id"] == identity
    assert log_in(each_server, by_password(password="CAF\u00c9 au lait 12")).status == 400


@pytest.mark.parametrize("email", [EMAIL, "nobody@example.org"])
def test_parallel_guesses_at_a_password_are_throttled_whether_or_not_it_exists(each_server, email):
    server = each_server
    Account(server)
    Account(server, "bob@example.org")
    spellings = [" " * count + email.upper() for count in range(20)]
    replies = at_once([lambda each=each: log_in(server, by_password(each, WRONG)) for each in spellings])
    throttled = [reply for reply in replies if reply.status != 400]
    # Delays of 1, 2, 4, 8, 16 and 32 seconds let no more through before the requests time out.
    assert 5 <= len(replies) - len(throttled) <= 11
    assert all(reply.status == 429 and int(reply.headers["Retry-After"]) >= 1 for reply in throttled)
    log_in(server, by_password("bob@example.org")).expect(200)


def test_the_delay_doubles_up_to_a_quarter_of_an_hour_and_the_right_password_ends_it(each_server):
    server = each_server
    Account(server)
    for _ in range(5):
        assert log_in(server, by_password(password=WRONG)).status == 400
    delays = []
    for _ in range(12):
        server.age("throttles", minutes=16)
        before = int(time.time())
        assert log_in(server, by_password(password=WRONG)).status == 400
        [(until,)] = server.sql("SELECT until FROM throttles")
        delays.append((until - int(time.time()) - 1, until - before))
    assert all(least <= min(2 << index, 900) <= most for index, (least, most) in enumerate(delays)), delays
    assert log_in(server.restart(), by_password()).status == 429
    server.age("throttles", minutes=16)
    log_in(server, by_password()).expect(200)
    assert [log_in(server, by_password(password=WRONG)).status for _ in range(2)] == [400, 400]


def test_a_session_is_found_by_either_header_until_its_logout(each_server):
    server, alice = each_server, Account(each_server)
    other = alice.sign_in()
    session = whoami(server, alice.token)
    assert "no-store" in session.headers["Cache-Control"]
    assert (
        server.call("GET", "/sessions/whoami", headers={"Authorization": f"Bearer {alice.token}"}).json == session.json
    )
    for token in None, alice.token[:-1], alice.token + "A", session.json["id"], server.admin_token:
        assert level_of(server, token) is None
    server.call("DELETE", "/self-service/logout/api", {"session_token": alice.token}).expect(204)
    assert (level_of(server, alice.token), level_of(server, other)) == (None, "aal1")


def test_a_password_is_no_second_factor_and_an_invitation_no_first(each_server):
    server, alice = each_server, Account(each_server)
    assert step_up(server, alice.token, by_password()).status == 400
    assert log_in(server, by_invitation(server.invite(alice.id))).status == 400
    assert (
        Flow(server, "login", alice.token, refresh="true").submit(by_invitation(server.invite(alice.id))).status == 400
    )
    assert level_of(server, alice.token) == "aal1"


def test_a_refresh_takes_only_its_own_identity(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    phone = bob.enrol(Android())
    assert Flow(server, "login", alice.token, refresh="true").submit(by_password(bob.email)).status in (400, 403)
    assert is_refused(Flow(server, "login", alice.token, refresh="true").submit(phone.login))
    assert whoami(server, alice.token).json["identity"]["id"] == alice.id
    assert level_of(server, alice.token) == "aal1"


def test_an_invitation_raises_one_session_of_its_identity(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    token = token_of(log_in(server, alice.enrol(Android()).login))
    code = server.call("POST", "/device/invitations", {"identity_id": bob.id}, token).expect(201)["code"]
    assert message_of(step_up(server, bob.token, by_invitation(code)))["id"] == WRONG_INVITATION
    assert message_of(step_up(server, alice.token, by_invitation(code[::-1])))["id"] == WRONG_INVITATION
    tokens = [alice.sign_in() for _ in range(3)]
    replies = at_once([lambda each=each: step_up(server, each, by_invitation(code)) for each in tokens])
    assert sorted(reply.status for reply in replies) == [200, 400, 400]
    tokens = [reply.json.get("session_token", token) for reply, token in zip(replies, tokens, strict=True)]
    assert sorted(level_of(server, each) for each in tokens) == ["aal1", "aal1", "aal2"]
    assert server.call("POST", "/device/invitations", {"identity_id": alice.id}).error == (401, "session_inactive")
    assert server.admin("POST", "/device/invitations", {"identity_id": str(uuid.uuid4())}).status == 404


def test_an_invitation_lasts_ten_minutes(each_server):
    server, alice = each_server, Account(each_server)
    old = server.invite(alice.id)
    server.age("invitations", minutes=2)
    young = server.invite(alice.id)
    server.age("invitations", minutes=9)
    assert message_of(step_up(server, alice.token, by_invitation(old)))["id"] == WRONG_INVITATION
    step_up(server, alice.token, by_invitation(young)).expect(200)


def test_lifespans_have_defaults_and_can_be_set(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)

    def lifespans():
        flows = Flow(server, "login").json, Flow(server, "settings", alice.token).json
        return [lifespan(each) for each in (*flows, whoami(server, alice.sign_in()).json)]

    assert lifespans() == [timedelta(minutes=10), timedelta(minutes=10), timedelta(hours=24)]
    flows = {"selfservice.flows.login.lifespan": "90s", "selfservice.flows.settings.lifespan": "1h30m"}
    server.reload(configuration(flows | {"session.lifespan": "720h"}))
    assert lifespans() == [timedelta(seconds=90), timedelta(minutes=90), timedelta(days=30)]


def test_an_expired_session_is_inactive(each_server):
    alice = Account(each_server)
    each_server.age("sessions", hours=24, seconds=1)
    assert level_of(each_server, alice.token) is None


def test_an_expired_flow_names_a_successor_of_its_kind(each_server):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(Android("none"))
    flows = [(Flow(server, "login", alice.token, aal="aal2"), phone.login)]
    flows += [
        (Flow(server, "settings", token_of(step_up(server, alice.sign_in(), phone.login))), Android().registration)
    ]
    server.age("flows", minutes=11)
    for flow, body in flows:
        reply = flow.submit(body)
        assert reply.error == flow.fetch().error == (410, "self_service_flow_expired")
        flow.id = reply.json["use_flow_id"]
        flow.json = flow.fetch().expect(200)
        flow.submit(body).expect(200)


def test_a_relaxed_key_lasts_thirty_days(each_server):
    server, alice = each_server, Account(each_server)
    phone = alice.enrol(Android())
    key = alice.keys()[phone.id]
    assert lifespan(key, "created_at", "relaxed_attestation_expires_at") == timedelta(days=30)
    assert abs(datetime.fromisoformat(key["created_at"]) - datetime.now(UTC)) < timedelta(hours=1)
    server.age("keys", days=30, seconds=1)
    assert is_refused(log_in(server, phone.login))


def test_what_has_expired_is_cleaned_up_and_the_rest_stays(each_server):
    server, alice = each_server, Account(each_server)
    tables = ["flows", "sessions", "invitations", "throttles"]

    def counts():
        return [server.sql(f"SELECT count(*) FROM {table}")[0][0] for table in tables]

    def use(name):
        server.invite(alice.id)
        assert log_in(server, by_password(name)).status == 400

    phone = alice.enrol(Android())
    use("nobody@example.org")
    for table in tables:
        server.age(table, days=7)
    old = counts()
    token = token_of(log_in(server, phone.login))
    use("somebody@example.org")
    young = [now - before for now, before in zip(counts(), old, strict=True)]
    assert all(old) and all(young)
    server.restart()
    wait_until(lambda: counts() == young, "only the young rows are left")
    assert level_of(server, token) == "aal2"
