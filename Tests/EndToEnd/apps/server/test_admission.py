"""What apps get: nginx's answer, a browser's cookie and a backend's JWT."""

import datetime
import functools
import json
import urllib.parse

import jwt
import pytest

from support.fleet import (
    MAIL,
    WIKI,
    admit,
    ask_for_link,
    cookie_in,
    enrol_on,
    fleet,
    follow,
    new_cookie,
    new_machine_id,
    put_machine,
    templates,
    write_keys,
)
from support.flows import Account, Flow, at_once, by_invitation, level_of, lock_out, log_in, step_up, token_of
from support.phones import Android
from support.programs import run
from support.relying_party import EMAIL


@pytest.fixture
def server(each_server):
    return each_server.reload(with_jwts(each_server))


def with_jwts(server, others=None, **api):
    keys = server.folder / "keys.json"
    url = f"file://{keys}" if keys.exists() else write_keys(keys, "first")
    return fleet(templates(API={"jwks_url": url} | api) | (others or {}))


def admitted(server, email=EMAIL):
    """An account, its key on a listed machine, and the token of a session that this key opened."""
    account, machine = Account(server, email), new_machine_id()
    put_machine(server, machine, "laptop-17").expect(200)
    phone = enrol_on(machine, account)
    return account, phone, token_of(log_in(server, phone.login))


def tokenize(server, token, name="API"):
    return server.call("GET", f"/sessions/whoami?tokenize_as={name}", token=token)


def verified(server, text, audience="API"):
    """The claims, as PyJWT finds them with the keys that it fetches."""
    key = jwt.PyJWKClient(f"{server.url}/.well-known/jwks.json").get_signing_key_from_jwt(text)
    return jwt.decode(text, key, ["ES256"], audience=audience, issuer=server.url)


def test_only_a_session_that_a_key_signed_is_admitted(server):
    email = "zoë+x%41@example.org"
    alice, phone, token = admitted(server, email)
    reply = admit(server, token, origin=None)
    assert (reply.status, reply.body) == (204, b"")
    assert {name: value for name, value in reply.headers.items() if name.startswith(("X-K", "X-D"))} == {
        "X-Kratos-Authenticated-Identity-Id": alice.id,
        "X-Devicebind-Identifier": urllib.parse.quote(email),
        "X-Devicebind-Machine": "laptop-17",
    }
    assert [admit(server).status, admit(server, "dbst_wrong").status] == [401, 401]

    code = server.call("POST", "/device/invitations", {}, token).expect(201)["code"]
    invited = token_of(step_up(server, alice.sign_in(), by_invitation(code)))
    for other in [alice.sign_in(), invited, alice.elevate()]:
        assert [call(server, other).status for call in (admit, ask_for_link, tokenize)] == [403] * 3
    assert level_of(server, invited) == "aal2"
    assert (
        admit(server, token_of(Flow(server, "login", invited, aal="aal2", refresh="true").submit(phone.login))).status
        == 204
    )

    lock_out(server, phone)
    assert admit(server, token).status == 403


def test_a_link_gives_one_cookie_that_counts_at_its_own_origin_until_its_session_ends(server):
    alice, _, token = admitted(server)
    page = f"{MAIL}/inbox?a=1&b=%2F#top"
    link = ask_for_link(server, token, page).expect(201)["url"]
    assert link.startswith(f"{MAIL}/.devicebind/enter?code=")
    assert follow(server, link, "HEAD").status == 405
    reply = follow(server, link)
    cookie = cookie_in(reply)
    assert (reply.headers["Location"], reply.headers["Cache-Control"]) == (page, "no-store")
    assert [cookie[name] for name in ("secure", "httponly", "samesite", "path", "domain")] == [
        True,
        True,
        "Lax",
        "/",
        "",
    ]
    assert 86_000 < int(cookie["max-age"]) <= 86_400
    again = follow(server, link)
    assert again.status == 403 and "Set-Cookie" not in again.headers

    def status(origin=MAIL, token=None):
        return admit(server, token, cookie.value, origin).status

    assert admit(server, cookie=cookie.value, origin=MAIL).headers["X-Kratos-Authenticated-Identity-Id"] == alice.id
    assert [status(each) for each in (MAIL.upper() + "/", WIKI, "https://mail.example.org", None, "mail")] == [
        204,
        401,
        401,
        401,
        400,
    ]
    assert status(token="the app's own") == 204
    assert not any(secret.encode() in server.dump() + server.log.encode() for secret in (cookie.value, link[-40:]))
    server.reload(fleet({"selfservice.allowed_return_urls": [WIKI]}))
    assert status() == 401
    server.reload(fleet())
    assert status() == 204
    server.call("DELETE", "/self-service/logout/api", {"session_token": token}).expect(204)
    assert (status(), server.sql("SELECT count(*) FROM cookies")) == (401, [(0,)])


def test_neither_a_cookie_nor_a_link_nor_a_jwt_is_a_token(server):
    token = admitted(server)[2]
    cookie, code = new_cookie(server, token), ask_for_link(server, token).expect(201)["url"][-40:]
    for secret in [cookie, code, tokenize(server, token).expect(200)["tokenized"]]:
        for headers in [{"X-Session-Token": secret}, {"Authorization": f"Bearer {secret}"}]:
            assert server.call("GET", f"/device/admit?origin={WIKI}", headers=headers).status == 401
    for route in [
        "GET /sessions/whoami",
        "GET /self-service/settings/api",
        "POST /device/invitations",
        "POST /device/browser-links",
    ]:
        assert server.call(*route.split(), headers={"Cookie": f"__Host-devicebind={cookie}"}).status == 401
    assert [admit(server, cookie=secret).status for secret in (token, code)] == [401, 401]


@pytest.mark.parametrize(("seconds", "status"), [(55, 303), (61, 403), (-400, 403)])
def test_a_link_lasts_a_minute_unless_the_clock_ran_ahead(sqlite_server, seconds, status):
    server = sqlite_server.reload(fleet())
    link = ask_for_link(server, admitted(server)[2]).expect(201)["url"]
    server.age("links", seconds=seconds)
    assert follow(server, link).status == status


def test_a_link_leads_only_to_a_listed_origin(sqlite_server):
    server = sqlite_server.reload(fleet())
    token = admitted(server)[2]
    elsewhere = [
        "http://wiki.example.org/",
        f"{WIKI}:8443/",
        f"{WIKI}.evil.example/",
        f"{WIKI}@evil.example/",
        f"{WIKI}\\@evil.example/",
    ]
    unsound = [
        f"{WIKI}/\r\nSet-Cookie: a=b",
        f"{WIKI}/{'a' * 2048}",
        "//wiki.example.org/",
        "/",
        "javascript:1",
        "",
        7,
        None,
    ]
    assert {ask_for_link(server, token, url).status for url in elsewhere + unsound} == {400}
    assert ask_for_link(server, token, "HTTPS://Wiki.Example.org:443").expect(201)["url"].startswith(f"{WIKI}/.")


def test_of_two_instances_one_takes_a_link(pair):
    token = admitted([server.reload(fleet()) for server in pair][0])[2]
    link = ask_for_link(pair[0], token).expect(201)["url"]
    replies = at_once([functools.partial(follow, server, link) for server in pair * 8])
    assert sorted(reply.status for reply in replies) == [303] + [403] * 15
    [cookie] = [cookie_in(reply).value for reply in replies if reply.status == 303]
    assert [admit(server, cookie=cookie).status for server in pair] == [204, 204]


def test_a_session_keeps_its_newest_twenty_cookies_at_each_origin(server):
    token = admitted(server)[2]
    other = new_cookie(server, token, MAIL)
    cookies = [new_cookie(server, token) for _ in range(21)]
    assert [admit(server, cookie=cookie).status for cookie in cookies] == [401] + [204] * 20
    assert admit(server, cookie=other, origin=MAIL).status == 204


def test_only_a_miss_counts_against_the_rate(sqlite_server):
    server = sqlite_server.reload(fleet())
    alice, _, token = admitted(server)
    cookie = new_cookie(server, token)
    server.reload(fleet({"serve.public.limits.requests_per_minute": 3}))
    assert [admit(server, cookie="wrong").status for _ in range(4)] == [401, 401, 401, 429]
    assert Flow(server, "login").id, "misses keep nobody from signing in"
    assert [admit(server, token).status, admit(server, cookie=cookie).status, admit(server, alice.token).status] == [
        204,
        204,
        403,
    ]


def test_stock_libraries_verify_a_jwt(server):
    alice, _, token = admitted(server)
    session = tokenize(server, token, "api").expect(200)
    claims = verified(server, session["tokenized"])
    assert claims == {
        "iss": server.url,
        "sub": alice.id,
        "aud": "API",
        "sid": session["id"],
        "jti": claims["jti"],
        "iat": claims["iat"],
        "nbf": claims["iat"],
        "exp": claims["iat"] + 60,
        "email": EMAIL,
        "machine_name": "laptop-17",
    }
    assert verified(server, tokenize(server, token).json["tokenized"])["jti"] != claims["jti"]
    published = server.call("GET", "/.well-known/jwks.json")
    assert [sorted(key) for key in published.json["keys"]] == [["alg", "crv", "kid", "kty", "use", "x", "y"]]
    payload = run("jose", "jws", "ver", "-i", session["tokenized"], "-k", "-", "-O", "-", input=published.body).stdout
    assert json.loads(payload) == claims
    assert "tokenized" not in tokenize(server, token, "").expect(200)
    assert [tokenize(server, token, "other").status, tokenize(server, None, "other").status] == [400, 401]


def test_a_jwt_ends_with_its_session_and_names_no_unlisted_machine(sqlite_server):
    server = sqlite_server.reload(with_jwts(sqlite_server, {"session.lifespan": "10m"}, ttl="1h"))
    session = tokenize(server, token_of(log_in(server, Account(server).enrol(Android()).login))).expect(200)
    claims = verified(server, session["tokenized"])
    assert claims["exp"] == datetime.datetime.fromisoformat(session["expires_at"]).timestamp()
    assert "machine_name" not in claims


def test_rotation_is_an_edit_and_a_reload(sqlite_server):
    server, file = sqlite_server, sqlite_server.folder / "keys.json"
    write_keys(file, "old", "new")
    old, new = json.loads(file.read_text())["keys"]
    token = admitted(server.reload(with_jwts(server)))[2]

    def signed_under(*keys):
        file.write_text(json.dumps({"keys": keys}))
        return tokenize(server.reload(), token).expect(200)["tokenized"]

    before, after = signed_under(old, new), signed_under(new, old)
    assert [jwt.get_unverified_header(text)["kid"] for text in (before, after)] == ["old", "new"]
    assert verified(server, before)["sub"] == verified(server, after)["sub"]
    signed_under(new)
    with pytest.raises(jwt.PyJWKClientError):
        verified(server, before)
    file.write_text("{}")
    server.reload(expect="the old configuration stays")
    assert verified(server, tokenize(server, token).json["tokenized"])
