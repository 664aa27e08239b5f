"""A server that answers wrongly, late or never."""

import contextlib
import time

import pytest

from support.client import encode
from support.devicebind import (
    FAILED,
    NEW_PIN,
    OPEN_LOGIN,
    OPEN_SETTINGS,
    PIN,
    REFUSED,
    SUBMIT_LOGIN,
    SUBMIT_SETTINGS,
    UNREACHABLE,
    WHOAMI,
    nonce_node,
    routes,
)
from support.proxy import Proxy, Reply
from support.relying_party import EMAIL, PASSWORD

HTML = b"<!DOCTYPE html><html><body>Welcome to the guest network</body></html>"
BAD, NONE = (FAILED, "BadReply"), (UNREACHABLE, "NoReply")
SPOILED = {
    "not HTTP": (b"\x00\xff\x1b[2J garbage\r\n\r\n", BAD),
    "not JSON": (Reply(200, bytes(range(256))), BAD),
    "HTML": (Reply(200, HTML, {"Content-Type": "text/html"}), BAD),
    "HTML, not found": (Reply(404, HTML), BAD),
    "HTML from a gateway": (Reply(502, HTML), (UNREACHABLE, "ServerUnavailable")),
    "an empty body": (Reply(200), BAD),
    "other JSON": (Reply.of(200, {"ui": 7, "session": [], "id": None}), BAD),
    "a list": (Reply.of(400, []), BAD),
    "deep nesting": (Reply(200, b"[" * 500_000), BAD),
    "a huge body": (Reply(200, b'"' + b"a" * 20_000_000 + b'"'), BAD),
    "half a body": (Reply(200, b'{"id":', {"Content-Length": 100}), NONE),
    "a closed connection": (b"", NONE),
}


@pytest.fixture
def plain(new_site, new_device, file_daemon):
    """A device with a software key and no PIN, which makes each command cheap."""
    device = new_device(new_site(insecure_allow_relaxed_attestation=True), file_daemon).sign_in()
    device.call("enroll", "--verification", "none", "--attestation", "x509")
    return device


@pytest.fixture
def elsewhere():
    """Another origin, which must hear nothing."""
    with contextlib.closing(Proxy()) as other, other.intercepting(lambda _: Reply(500)):
        yield other
    assert other.requests == []


def test_a_spoiled_reply_is_a_clear_error_that_changes_nothing(plain):
    site, before = plain.site, plain.stored_files()
    commands = {OPEN_LOGIN: "step-up", SUBMIT_LOGIN: "step-up", OPEN_SETTINGS: "devices", WHOAMI: "whoami"}
    for what, (answer, expected) in SPOILED.items():
        for route, command in commands.items():
            with site.proxy.intercepting(lambda _, answer=answer: answer, route):
                failure = plain.attempt(command)
            assert failure and (failure.status, failure.name) == expected, (what, route, failure)
            assert site.url in failure.words and failure.words.isprintable() and len(failure.words) < 300
    assert (plain.stored_files(), plain.level) == (before, "aal1")


def test_a_silent_server_is_given_up(plain):
    with plain.site.proxy.intercepting(plain.site.proxy.stay_silent):
        assert "in time" in plain.fails(*NONE, "whoami").words


def test_a_servers_words_stay_text(plain):
    proxy, words = plain.site.proxy, "\x1b]0;title\x07\r\nsecond line\u202e"

    def rename(flow):
        for node in flow["ui"]["nodes"]:
            if node["attributes"]["name"] == "deviceauthn_remove":
                node["meta"]["label"]["context"]["device_name"] = words

    with proxy.editing(rename, OPEN_SETTINGS):
        table = plain.run("devices").stdout
    with proxy.intercepting(lambda _: Reply.of(400, {"error": {"reason": words * 1000}})):
        error = plain.run("whoami", check=False).stderr
    for text in [table, error]:
        assert "second line" in text and len(text) < 2000
        assert [line.isprintable() for line in text.split("\n")[:-1]] == [True, True], text


def test_a_malformed_nonce_or_token_is_not_used(plain):
    proxy, before = plain.site.proxy, plain.stored_files()
    for value in ["", "not base64", encode(b'{"nonce":"c2hvcnQ="}'), 7]:
        with proxy.editing(lambda flow, value=value: nonce_node(flow).update(value=value), OPEN_LOGIN):
            with proxy.recording() as requests:
                plain.fails(*BAD, "step-up")
            assert routes(requests) == [OPEN_LOGIN]
    with proxy.editing(lambda body: body.update(session_token="a\r\nX-Other: b"), SUBMIT_LOGIN):
        plain.fails(*BAD, "signin", EMAIL, password=PASSWORD)
    assert plain.stored_files() == before


def test_a_secret_that_does_not_open_is_not_kept(device, site):
    def spoil(flow):
        flow["continue_with"][0]["data"]["ciphertext"] = encode(bytes(48))

    with site.proxy.editing(spoil, SUBMIT_SETTINGS):
        device.fails(FAILED, "Unfinished", "enroll", pin=PIN)
    assert device.roles == ["session", "sign"]
    device.enroll(pin=NEW_PIN)
    device.assert_logs_in(NEW_PIN)


def test_a_redirect_is_not_followed(plain, elsewhere):
    proxy = plain.site.proxy
    for status in [301, 302, 303, 307, 308]:
        for origin in [elsewhere.url, proxy.url]:
            redirect = Reply.of(status, {}, {"Location": f"{origin}/moved"})
            with proxy.intercepting(lambda _, redirect=redirect: redirect, SUBMIT_LOGIN), proxy.recording() as requests:
                assert "redirect" in plain.fails(*BAD, "step-up").words
            assert routes(requests) == [OPEN_LOGIN, SUBMIT_LOGIN]


def test_a_form_on_another_origin_is_not_submitted(plain, elsewhere):
    proxy, there = plain.site.proxy, elsewhere.url.removeprefix("http://")
    origins = [elsewhere.url, f"{proxy.url}@{there}", f"//{there}", proxy.url.replace("127.0.0.1", "localhost")]
    for origin in origins:

        def move(flow, origin=origin):
            flow["ui"]["action"] = flow["ui"]["action"].replace(proxy.url, origin)

        with proxy.editing(move, OPEN_LOGIN), proxy.editing(move, OPEN_SETTINGS), proxy.recording() as requests:
            plain.fails(*BAD, "signin", EMAIL, password=PASSWORD)
            plain.fails(*BAD, "step-up")
            plain.fails(*BAD, "remove", plain.key_id)
        assert routes(requests) == [OPEN_LOGIN, OPEN_LOGIN, OPEN_SETTINGS]


def test_plain_http_goes_through_no_proxy_of_the_environments(plain, elsewhere):
    plain.environment |= {"http_proxy": elsewhere.url, "ALL_PROXY": elsewhere.url}
    assert plain.call("step-up")["identity"]["id"] == plain.site.identity


def test_an_expired_flow_is_restarted_once(device, site):
    def expire(request):
        site.server.sql("UPDATE flows SET expires = issued - 1")
        return site.proxy.forward(request)

    for command, route in [("enroll", SUBMIT_SETTINGS), ("login", SUBMIT_LOGIN), ("rotate", SUBMIT_SETTINGS)]:
        roles = device.sign_in().roles
        with site.proxy.intercepting(expire, route) as submissions:
            device.fails(FAILED, "FlowExpired", command, pin=PIN)
        assert ([each.reply.status for each in submissions], device.roles) == ([410, 410], roles)
        with site.proxy.intercepting(expire, route, times=1), site.proxy.recording() as requests:
            device.call(command, pin=PIN)
        assert [each.reply.status for each in requests if each.route == route] == [410, 200]
    device.assert_logs_in()


def test_a_short_retry_after_is_waited_out_and_a_long_one_is_reported(plain):
    proxy, arrivals = plain.site.proxy, []

    def throttle(seconds):
        def action(_):
            arrivals.append(time.monotonic())
            return Reply.of(429, {"error": {"code": 429}}, {"Retry-After": seconds})

        return action

    with proxy.intercepting(throttle(1), SUBMIT_LOGIN, times=2):
        plain.call("step-up")
    assert arrivals[1] - arrivals[0] >= 1
    assert plain.level == "aal2"

    for seconds, tries in [(1, 3), (900, 1)]:
        with proxy.intercepting(throttle(seconds)) as requests:
            assert plain.fails(REFUSED, "Throttled", "whoami").parameters["retrySeconds"] == seconds
        assert len(requests) == tries
