"""The admin listener and the `identity` commands."""

import json
import os
import re
import urllib.parse
import uuid

from support.flows import Account, by_invitation, by_password, is_refused, level_of, log_in, step_up, token_of
from support.phones import Android
from support.programs import program, run
from support.relying_party import EMAIL, PASSWORD, configuration


def creation(email=EMAIL, password=PASSWORD):
    return {"traits": {"email": email}, "credentials": {"password": {"config": {"password": password}}}}


def test_every_admin_route_needs_the_token_and_is_not_public(sqlite_server):
    server, alice = sqlite_server, Account(sqlite_server)
    phone, token = alice.enrol(Android()), server.admin_token
    routes = [
        ("GET", "/metrics", None),
        ("GET", "/admin/identities", None),
        ("POST", "/admin/identities", creation("eve@example.org")),
        ("GET", f"/admin/identities/{alice.id}", None),
        ("DELETE", f"/admin/identities/{alice.id}", None),
        ("DELETE", f"/admin/identities/{alice.id}/credentials/deviceauthn?identifier=*", None),
        ("POST", "/device/invitations", {"identity_id": alice.id}),
    ]
    wrong = ["Bearer", f"Bearer {token[:-1]}", f"Bearer {token}0", f"Basic {token}", f"Bearer {alice.elevate()}"]
    for route in routes:
        for headers in [{}] + [{"Authorization": each} for each in wrong]:
            assert server.call(*route, headers=headers, url=server.admin_url).status == 401, (route, headers)
        assert server.call(*route, headers={"Authorization": f"Bearer {token}"}).status in (401, 404), route
    assert len(server.admin("GET", "/admin/identities").json) == 1
    assert list(alice.keys()) == [phone.id]


def test_an_identity_needs_an_address_and_a_fit_password(each_server):
    server = each_server
    unfit = [creation(email) for email in ("", " ", None, 7, "a\nb@example.org", "a" * 2000 + "@example.org")]
    unfit += [creation(password=password) for password in ("", "seven!!", "é" * 7, "x" * 1025, 12345678)]
    for body in unfit:
        assert server.admin("POST", "/admin/identities", body).expect(400)["error"]["reason"], body
    assert server.admin("GET", "/admin/identities").json == []
    for index, password in enumerate(["eight!!!", "x" * 1024]):
        server.add_identity(f"{index}@example.org", password)
        log_in(server, by_password(f"{index}@example.org", password)).expect(200)
    assert server.admin("POST", "/admin/identities", creation(" 0@EXAMPLE.org")).status == 409


def test_what_an_admin_asks_for_is_done_or_refused_by_name(sqlite_server):
    server = sqlite_server
    password = creation()["credentials"]["password"]
    unkept = {
        "metadata_public": {"metadata_public": {"role": "reader"}},
        "verifiable_addresses": {"verifiable_addresses": [{"value": EMAIL}]},
        "schema_id": {"schema_id": "staff"},
        "state": {"state": "on leave"},
        "credentials.totp": {"credentials": {"password": password, "totp": {"config": {"totp_url": "x"}}}},
        "credentials.password.password": {"credentials": {"password": password["config"]}},
        "hashed_password": {"credentials": {"password": {"config": {"hashed_password": "x"}}}},
        "\\u{200b}": {"traits": {"email": "al\u200bice@example.org"}},
    }
    for name, fields in unkept.items():
        assert name in server.admin("POST", "/admin/identities", creation() | fields).expect(400)["error"]["reason"]
    empty = {"metadata_admin": None, "metadata_public": {}, "recovery_addresses": []}
    identity = server.admin("POST", "/admin/identities", creation() | empty).expect(201)["id"]
    assert server.admin("POST", "/device/invitations", {"identity_id": identity, "flow_type": "api"}).status == 400
    for query in "ids=x", "page=2", "page_size=1&page_size=2", "consistency=weak":
        assert server.admin("GET", f"/admin/identities?{query}").status == 400
    assert server.admin("GET", f"/admin/identities?credentials_identifier=a&page_token={identity}").status == 400
    assert server.admin("GET", f"/admin/identities/{identity}?include_credential=deviceauth").status == 400
    assert server.admin("DELETE", f"/admin/identities/{identity}?dry_run=true").status == 400
    assert server.admin("GET", "/admin/identities?credentials_identifier=").json == []
    assert [each["id"] for each in server.admin("GET", "/admin/identities").json] == [identity]


def test_a_stored_identifier_with_an_invisible_character_still_signs_in(sqlite_server):
    Account(sqlite_server)
    sqlite_server.sql("UPDATE identities SET identifier = ?", hidden := "al\u200bice@example.org")
    log_in(sqlite_server, by_password(hidden)).expect(200)


def test_min_password_length_binds_the_listener_and_the_command(new_server):
    server = new_server(configuration({"selfservice.methods.password.config.min_password_length": 12})).start()
    assert server.admin("POST", "/admin/identities", creation(password="x" * 11)).status == 400
    assert b"12" in server.identity_command("add", EMAIL, "--password-file", "-", input=b"x" * 11, check=False).stderr
    server.add_identity(password="x" * 12)


def pages_of(server, size):
    pages, path = [], f"/admin/identities?page_size={size}"
    while path:
        reply = server.admin("GET", path)
        pages.append([each["id"] for each in reply.expect(200)])
        link = re.search(r'<([^>]*)>; rel="next"', reply.headers.get("Link", ""))
        path = link and urllib.parse.urlsplit(link[1])._replace(scheme="", netloc="").geturl()
    return pages


def insert_identities(server, count, **traits):
    """Returns their ids by their addresses."""
    made = {f"user{number:04}@example.org": str(uuid.uuid4()) for number in reversed(range(count))}
    rows = [f"('{id}', '{email}', '{json.dumps(traits | {'email': email})}', 0)" for email, id in made.items()]
    server.sql(f"INSERT INTO identities (id, identifier, traits, created) VALUES {', '.join(rows)}")
    return made


def test_a_page_of_large_identities_ends_early_and_leads_on(sqlite_server):
    made = insert_identities(sqlite_server, 100, notes="x" * 16_000)
    pages = pages_of(sqlite_server, 1000)
    assert ([len(page) for page in pages], sum(pages, [])) == ([33, 33, 33, 1], sorted(made.values()))


def test_a_list_of_several_pages_is_whole_and_in_order(each_server):
    def listed(*options):
        return each_server.identity_command("list", *options).stdout.decode()

    assert (listed().split(), listed("--json")) == (["ID", "EMAIL", "CREATED", "STATE"], "[]\n")
    expected = sorted(insert_identities(each_server, 2001).items())
    assert [(each["traits"]["email"], each["id"]) for each in json.loads(listed("--json"))] == expected
    assert [tuple(line.split()[1::-1]) for line in listed().splitlines()] == [("EMAIL", "ID"), *expected]


def test_identities_come_in_pages(each_server):
    made = [each_server.add_identity(f"user+{index}@example.org") for index in range(5)]
    pages = pages_of(each_server, 2)
    assert ([len(page) for page in pages], sorted(sum(pages, []))) == ([2, 2, 1], sorted(made))
    found = each_server.admin("GET", "/admin/identities?credentials_identifier=User%2B3%40example.org").json
    assert [each["id"] for each in found] == [made[3]]


def test_an_admin_sees_no_hash_and_no_secret(sqlite_server):
    alice = Account(sqlite_server)
    phone = alice.enrol(Android())
    query = "include_credential=password&include_credential=deviceauthn"
    body = sqlite_server.admin("GET", f"/admin/identities/{alice.id}?{query}").body
    assert phone.id.encode() in body
    assert not re.search(rb"argon2|hashed_password|pin_secret", body)


def test_deleting_an_identity_ends_its_keys_and_sessions_and_frees_its_address(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    phone, code = alice.enrol(Android()), server.invite(alice.id)
    token = token_of(log_in(server, phone.login))
    server.admin("DELETE", f"/admin/identities/{alice.id}").expect(204)
    assert [level_of(server, each) for each in (alice.token, token, bob.token)] == [None, None, "aal1"]
    assert log_in(server, by_password()).status == 400
    for unknown in alice.id, uuid.uuid4():
        assert server.admin("DELETE", f"/admin/identities/{unknown}").status == 404
    successor = Account(server)
    assert is_refused(log_in(server, phone.login))
    assert step_up(server, successor.token, by_invitation(code)).status == 400


def test_removing_keys_needs_to_be_told_which(sqlite_server):
    alice = Account(sqlite_server)
    phone = alice.enrol(Android())
    for query in "", "?identifier=", "?identifier=%25":
        reply = sqlite_server.admin("DELETE", f"/admin/identities/{alice.id}/credentials/deviceauthn{query}")
        assert reply.status in (400, 404)
    assert list(alice.keys()) == [phone.id]


def test_the_commands_add_list_invite_and_delete(new_server, database):
    server = new_server(database=database)
    saved_on_windows = b"\xef\xbb\xbf" + PASSWORD.encode() + b"\r\n"
    added = server.identity_command(
        "add", "Alice@Example.org", "--password-file", "-", "--json", input=saved_on_windows
    )
    identity = json.loads(added.stdout)["id"]
    token = token_of(log_in(server.start(), by_password()))
    server.add_identity("bob@example.org")
    listing = server.identity_command("list").stdout.decode()
    assert re.search(rf"{identity} +{EMAIL}|{EMAIL} +{identity}", listing) and "bob@example.org" in listing

    code = server.identity_command("invite", EMAIL).stdout.decode().strip()
    token = token_of(step_up(server, token, by_invitation(code)))
    unconfirmed = server.identity_command("delete", identity, check=False)
    assert unconfirmed.returncode and b"--yes" in unconfirmed.stderr
    assert level_of(server, token) == "aal2"
    server.identity_command("delete", identity, "--yes")
    assert level_of(server, token) is None
    assert EMAIL.encode() not in server.identity_command("list", "--json").stdout


def test_adding_names_the_database_that_it_chose_by_itself(workspace):
    words = [program("devicebind-server"), "identity", "add", EMAIL, "--password-file", "-"]
    added = run(*words, input=PASSWORD.encode(), env=os.environ | {"STATE_DIRECTORY": str(workspace)})
    assert uuid.UUID(added.stdout.decode().strip())
    assert f"{workspace}/devicebind.db" in added.stderr.decode()


def test_the_commands_say_what_is_wrong(sqlite_server):
    def failure(*arguments, **options):
        result = sqlite_server.identity_command(*arguments, check=False, **options)
        assert result.stdout == b""
        return result.returncode, result.stderr.decode()

    sqlite_server.add_identity()
    status, text = failure("add", "bob@example.org")
    assert status and "--password-file" in text
    status, text = failure("add", "bob@example.org", "--password-file", "-", input=b"short")
    assert status and "8" in text
    status, text = failure("add", EMAIL, "--password-file", "-", input=b"another password")
    assert status == 1 and "exists" in text
    assert failure("invite", "bob@example.org")[0] == 4
    status, text = failure("delete", "bob@example.org", "--yes", "--json")
    assert status == 4 and json.loads(text)["error"]
    log_in(sqlite_server, by_password()).expect(200)
