"""Web hooks: which events are told, how they are signed, and that none is lost."""

import contextlib
import hmac
import socket
import time
from datetime import datetime

import pytest

from support.flows import Account, change, lock_out, log_in
from support.phones import Android
from support.programs import DEADLINE, wait_until
from support.receiver import Receiver
from support.relying_party import configuration

SECRET = b"what-the-receiver-and-the-server-share"


@pytest.fixture
def receiver():
    with contextlib.closing(Receiver()) as made:
        yield made


def drained(server, receiver):
    wait_until(lambda: server.sql("SELECT count(*) FROM deliveries") == [(0,)], "the outbox is empty")
    return receiver.rest()


def test_one_url_cannot_have_two_secrets(new_server, workspace):
    for name in "ab":
        (workspace / name).touch(0o600)
        (workspace / name).write_text(name * 16)
    hooks = [{"url": "https://example.org/events", "secret_file": str(workspace / name)} for name in "aab"]
    assert "another secret" in new_server(configuration(hooks=hooks)).refusal_to_start()
    new_server(configuration(hooks=hooks[:2])).start()


def test_a_right_pin_on_the_last_try_announces_no_lockout(new_server, database, receiver):
    server = new_server(configuration(hooks=[{"url": receiver.url, "events": ["locked"]}]), database=database).start()
    phone = Account(server).enrol(Android())
    lock_out(server, phone, 4)
    log_in(server, phone.login).expect(200)
    assert drained(server, receiver) == []


def test_each_event_is_posted_once_and_signed(new_server, database, receiver):
    hooks = [
        {"url": f"{receiver.url}/all", "secret_file": "hook"},
        {"url": f"{receiver.url}/some", "events": ["locked"]},
    ]
    server = new_server(configuration(hooks=hooks), database=database)
    (server.folder / "hook").touch(mode=0o600)
    (server.folder / "hook").write_bytes(SECRET + b"\r\n")
    alice = Account(server.start())
    phone = alice.enrol(Android(name='Zoë\'s "phone"'))
    assert change(server, alice.token, Android().registration).status == 403
    lock_out(server, phone, 7)
    alice.rotate(phone)
    change(server, alice.elevate(), phone.removal).expect(200)

    requests = [receiver.next() for _ in range(5)] + drained(server, receiver)
    expected = [("/all", event) for event in ("enrolled", "locked", "removed", "rotated")] + [("/some", "locked")]
    assert sorted((each.path, each.json["event"]) for each in requests) == expected
    assert len({each.json["id"] for each in requests if each.path == "/all"}) == 4
    for each in requests:
        body = each.json
        assert datetime.fromisoformat(body.pop("occurred_at")).tzinfo
        del body["id"], body["event"]
        assert body == {"identity_id": alice.id, "client_key_id": phone.id, "device_name": phone.name}
        signature = "sha256=" + hmac.digest(SECRET, each.body, "sha256").hex()
        assert each.headers["X-Devicebind-Signature"] == (signature if each.path == "/all" else None)
        assert each.headers["Content-Type"] == "application/json"
        assert each.headers["User-Agent"] == "devicebind"


def test_a_transient_payload_goes_with_the_event_that_its_submission_causes(new_server, receiver):
    def carrying(body, payload):
        return lambda nonce: body(nonce) | {"transient_payload": payload}

    server = new_server(configuration(hooks=[{"url": receiver.url}], pin_max_attempts=1)).start()
    alice, phone = Account(server), Android()
    assert change(server, alice.token, carrying(phone.registration, {"a": "x" * 16384})).status == 400
    phone.receive(change(server, alice.token, carrying(phone.registration, {"a": [1.5, "é"]})).expect(200))
    log_in(server, carrying(phone.wrong_login, {"b": None})).expect(400)
    alice.rotate(phone)
    told = {body["event"]: body.get("transient_payload") for body in (receiver.next().json for _ in range(3))}
    assert told == {"enrolled": {"a": [1.5, "é"]}, "locked": {"b": None}, "rotated": None}


@pytest.mark.parametrize("how", ["the key", "the identity", "the command"])
def test_removal_by_an_admin_is_told_too(new_server, receiver, how):
    server = new_server(configuration(hooks=[{"url": receiver.url, "events": ["removed"]}])).start()
    alice = Account(server)
    phones = alice.enrol(Android()), alice.enrol(Android())
    if how == "the command":
        server.identity_command("delete", alice.id, "--yes")
    else:
        below = "/credentials/deviceauthn?identifier=*" * (how == "the key")
        server.admin("DELETE", f"/admin/identities/{alice.id}{below}").expect(204)
    assert {receiver.next().json["client_key_id"] for _ in phones} == {phone.id for phone in phones}


def test_a_failed_delivery_is_repeated_and_a_redirect_is_not_followed(new_server, database, receiver):
    receiver.statuses = [307]
    server = new_server(configuration(hooks=[{"url": f"{receiver.url}/hook"}]), database=database).start()
    Account(server).enrol(Android())
    first, second = receiver.next(), receiver.next()
    assert (first.path, first.body) == (second.path, second.body)
    assert drained(server, receiver) == []
    wait_until(lambda: server.metric("hook_deliveries_total") == 2, "both attempts are counted")


def test_an_event_from_a_clock_that_ran_ahead_is_delivered(new_server, database, receiver):
    server = new_server(configuration(hooks=[{"url": receiver.url}]), database=database).start()
    server.sql("INSERT INTO deliveries VALUES ('id', '', 'removed', '{}', 0, ?, 1)", int(time.time()) + 86400)
    assert receiver.next().json == {}


def test_another_instance_delivers_what_a_killed_one_could_not(new_server, database, receiver):
    receiver.status = 503
    config = configuration(hooks=[{"url": receiver.url}])
    first = new_server(config, database=database).start()
    phone = Account(first).enrol(Android())
    wait_until(lambda: first.metric("hook_deliveries_total"), "an attempt has failed")
    first.kill()
    receiver.status = 200
    new_server(config, database=first.database, secrets_file=first.secrets_file).start()
    while (request := receiver.next()).status != 200:
        continue
    assert request.json["client_key_id"] == phone.id


def test_a_receiver_that_never_answers_holds_up_nobody(new_server):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        server = new_server(configuration(hooks=[{"url": f"http://127.0.0.1:{silent.getsockname()[1]}"}])).start()
        alice = Account(server)
        log_in(server, alice.rotate(alice.enrol(Android())).login).expect(200)
        assert server.sql("SELECT count(DISTINCT id) FROM deliveries") == [(2,)]
        assert server.stop() == 0


def queue_events(server, ids, event="removed"):
    rows = ", ".join(f"""('{id}', '', '{event}', '{{"id": "{id}"}}', 0, 0, {place})""" for place, id in enumerate(ids))
    server.sql(f"INSERT INTO deliveries VALUES {rows}")


def test_refused_events_hold_up_no_other(new_server, database, receiver):
    server = new_server(configuration(hooks=[{"url": receiver.url}]), database=database).start()
    receiver.status = 422
    queue_events(server, ["from a later release"], event="unknown")
    queue_events(server, range(120))
    seen = set()
    while len(seen) < 120:
        seen.add(receiver.next().json["id"])
    receiver.status = 200
    drained(server, receiver)


def test_a_call_that_hangs_holds_up_no_other_event_or_hook(new_server, receiver):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        silent.settimeout(DEADLINE)
        hooks = [{"url": f"http://127.0.0.1:{silent.getsockname()[1]}"}, {"url": receiver.url}]
        server = new_server(configuration(hooks=hooks)).start()
        queue_events(server, ["a", "b"])
        with silent.accept()[0], silent.accept()[0]:
            assert {receiver.next().json["id"] for _ in range(2)} == {"a", "b"}
            assert "did not take the event" not in server.log


def test_androids_revocation_list_may_come_from_a_url(new_server, receiver):
    receiver.content = b'{"entries": {"1": {"status": "REVOKED"}}}'
    server = new_server(configuration(android_revocation_list=f"{receiver.url}/status")).start()
    request = receiver.next()
    assert (request.path, request.headers["User-Agent"]) == ("/status", "devicebind")
    alice = Account(server)
    assert b'"revoked"' in change(server, alice.token, Android().registration).body
    receiver.status = 500
    server.reload()
    assert change(server, alice.token, Android().registration).status == 400
    receiver.status, receiver.content = 200, b'{"entries": {}}'
    server.reload()
    alice.enrol(Android())
