"""What the database holds and does not hold, its versions, and the secrets that go with it."""

import base64
import json
import os
import re
import socket
import stat

import psycopg
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from support.flows import (
    Account,
    Flow,
    by_invitation,
    by_password,
    change,
    code_of,
    level_of,
    log_in,
    nodes,
    step_up,
    token_of,
)
from support.memory import pieces, spellings
from support.phones import Android
from support.programs import program, run
from support.relying_party import PASSWORD
from support.users import needs_root


def traces(contents, secrets):
    """The names of the secrets of which either end is in the contents, as bytes, hexadecimal or base64."""

    def forms(secret):
        parts = pieces(secret) if len(secret) >= 32 else [secret]
        return [form for part in parts for form in (*spellings(part), part.hex().encode())]

    return {name for name, secret in secrets.items() if any(form in contents for form in forms(secret))}


def test_neither_a_dump_nor_the_log_holds_a_secret(each_server):
    server, alice = each_server, Account(each_server)
    phone, code = alice.enrol(Android()), server.invite(alice.id)
    first = phone.secret
    server.add_identity("bob@example.org")
    flow = Flow(server, "login")
    body = alice.rotate(phone).login(flow.nonce)
    token = token_of(flow.submit(body))
    # Users type their password into the wrong field, and careless apps put tokens in URLs.
    assert log_in(server, by_password(PASSWORD, "mistyped password")).status == 400
    for path in f"/sessions/whoami?token={token}", f"/{token}", f"/self-service/login/flows?id={token}":
        assert server.call("GET", path).status >= 400

    texts = {"password": PASSWORD, "typo": "mistyped password", "aal1": alice.token, "aal2": token}
    texts |= {"code": code, "bare code": code.replace("-", ""), "admin token": server.admin_token}
    secrets = {name: text.encode() for name, text in texts.items()} | {"first": first, "second": phone.secret}
    secrets["proof"] = base64.b64decode(body["pin_proof"])
    keys = json.loads(server.secrets_file.read_text())
    secrets |= {name: base64.b64decode(keys[name]) for name in ("pinSecretKey", "attestationIssuerKey", "leaseKey")}
    [(public_key,)] = server.sql("SELECT public_key FROM keys")
    assert traces(server.dump(), secrets | {"public key": public_key}) == {"public key"}
    assert server.stop() == 0
    assert traces(server.log.encode(), secrets | {"route": b"/self-service/login"}) == {"route"}


def test_a_password_is_stored_as_a_salted_argon2id_hash(sqlite_server):
    for email in "alice@example.org", "bob@example.org":
        sqlite_server.add_identity(email)
    first, second = (json.loads(stored) for (stored,) in sqlite_server.sql("SELECT password FROM identities"))
    assert first["salt"] != second["salt"]
    assert first["memoryKiB"] >= 64 * 1024 and first["passes"] >= 3
    costs = {"memory_cost": first["memoryKiB"], "iterations": first["passes"], "lanes": first["lanes"]}
    derived = Argon2id(salt=base64.b64decode(first["salt"]), length=32, **costs).derive(PASSWORD.encode())
    assert derived == base64.b64decode(first["argon2id"])


def test_nothing_stored_serves_as_a_token_or_a_code(each_server):
    server, alice = each_server, Account(each_server)
    server.invite(alice.id)
    [(session, token)], [(code,)] = (
        server.sql("SELECT id, token FROM sessions"),
        server.sql("SELECT code FROM invitations"),
    )
    for text in session, token.hex(), base64.b64encode(token).decode(), alice.token[:5] + token.hex():
        assert level_of(server, text) is None
    assert step_up(server, alice.token, by_invitation(code.hex())).status == 400


def test_a_pin_secret_copied_to_another_key_opens_nothing(each_server):
    server, alice, bob = each_server, Account(each_server), Account(each_server, "bob@example.org")
    stolen, own = alice.enrol(Android()), bob.enrol(Android())
    server.sql("UPDATE keys SET secret = (SELECT secret FROM keys WHERE id = ?)", own.id)
    stolen.secret = own.secret
    assert log_in(server, stolen.login).status != 200
    log_in(server, own.login).expect(200)


def test_the_database_and_its_secrets_belong_together(new_server, each_server):
    server, phone = each_server, Account(each_server).enrol(Android())
    strangers = new_server().start().secrets_file
    assert "secrets" in new_server(database=server.database, secrets_file=strangers).refusal_to_start()
    mistaken = new_server(database=server.database, secrets_file=strangers).identity_command("list", check=False)
    assert b"not the secrets file" in mistaken.stderr
    without = new_server(database=server.database)
    assert "secrets.json" in without.refusal_to_start()
    assert not without.secrets_file.exists()
    assert server.stop() == 0
    server.secrets_file.chmod(0o644)
    assert "chmod 600" in server.refusal_to_start()
    server.secrets_file.chmod(0o600)
    log_in(server.start(), phone.login).expect(200)


def test_a_newer_database_is_refused_untouched(each_server):
    server, alice = each_server, Account(each_server)
    assert server.stop() == 0
    [(version,)] = server.sql("SELECT value FROM meta WHERE name = 'version'")
    server.sql("UPDATE meta SET value = ? WHERE name = 'version'", str(int(version) + 1))

    def contents():
        # pg_dump guards each dump with a random key.
        return re.sub(rb"\\(un)?restrict \w+", b"", server.dump())

    before = contents()
    assert "newer" in server.refusal_to_start()
    assert b"newer" in server.identity_command("delete", alice.id, "--yes", check=False).stderr
    assert contents() == before
    server.sql("UPDATE meta SET value = ? WHERE name = 'version'", version)
    assert level_of(server.start(), alice.token) == "aal1"


def test_a_migration_that_fails_leaves_nothing_half_done(new_server, database):
    server = new_server(database=database)
    server.sql("CREATE TABLE throttles (of_another_program TEXT)")
    assert "throttles" in server.refusal_to_start()
    assert b"identities" not in server.dump()
    server.sql("DROP TABLE throttles")
    Account(server.start())


def test_a_file_that_is_no_database_is_left_alone(new_server):
    server, content = new_server(), b"somebody's notes\n" * 1000
    server.database.write_bytes(content)
    assert str(server.database) in server.refusal_to_start()
    assert server.database.read_bytes() == content


def test_no_database_is_made_through_a_link(new_server):
    """Root hands a new database to the folder's owner, who must not get to choose where it lies."""
    server = new_server()
    elsewhere = server.folder / "elsewhere"
    server.database.symlink_to(elsewhere)
    assert str(server.database) in server.refusal_to_start()
    assert not elsewhere.exists()


def test_a_mistyped_database_is_named_and_not_made(new_server):
    server = new_server()
    for words in ["list"], ["invite", "alice@example.org"], ["delete", "alice@example.org", "--yes"]:
        result = server.identity_command(*words, check=False)
        assert result.returncode == 4 and str(server.database) in result.stderr.decode()
    assert not server.database.exists()


def test_it_starts_with_no_set_up_and_keeps_its_files_private(new_server):
    server = new_server()
    state = server.folder / "state"
    server.environment["STATE_DIRECTORY"] = str(state)
    server.start([program("devicebind-server"), "serve", "--listen", "127.0.0.1:0", "--admin-listen", "127.0.0.1:0"])
    server.database = state / "devicebind.db"
    server.admin_token = (state / "admin-token").read_text().strip()
    alice = Account(server)
    assert server.admin_token not in server.log
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in state.iterdir()}
    assert modes.keys() >= {"devicebind.db", "secrets.json", "admin-token"} and set(modes.values()) == {0o600}
    assert nodes(Flow(server, "login").json, "deviceauthn_nonce") == []
    assert code_of(change(server, alice.token, Android().registration)) == "untrusted_root"


def test_postgresql_needs_a_secrets_file_and_no_password_in_its_url(new_server, postgres):
    server = new_server(database=postgres.new_database())
    words = server.command_line()
    del words[words.index("--secrets-file") : words.index("--secrets-file") + 2]
    assert b"--secrets-file" in run(*words, env=server.environment, check=False).stderr
    url = server.database
    for server.database in url.replace("tests@", "tests:hunter2@"), url + "&password=hunter2":
        refusal = server.refusal_to_start()
        assert "passfile" in refusal and "hunter2" not in refusal
    server.database = postgres.url("missing")
    assert "missing" in server.refusal_to_start()


def test_postgresql_may_be_named_by_keywords(new_server, postgres):
    url = postgres.new_database()
    server = new_server(database=psycopg.conninfo.make_conninfo(url, application_name="two words")).start()
    identity, server.database = server.add_identity(), url
    assert server.sql("SELECT id FROM identities") == [(identity,)]


def test_a_database_on_another_host_needs_a_stated_sslmode(new_server):
    server = new_server()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        # 0.0.0.0 is no loopback address, and yet could lead only to this listener.
        port, usual = listener.getsockname()[1], server.environment
        (server.folder / "services").write_text("[db]\nhost=0.0.0.0\n")
        for query, variables in [
            ("host=0.0.0.0", {}),
            ("host=0.0.0.0&hostaddr=", {}),
            ("host=localhost", {"PGHOSTADDR": "0.0.0.0"}),
            ("user=tests", {"PGHOST": "0.0.0.0"}),
            ("service=db", {"PGSERVICEFILE": str(server.folder / "services")}),
        ]:
            server.database, server.environment = f"postgres:///tests?port={port}&{query}", usual | variables
            assert "sslmode=verify-full" in server.refusal_to_start(), query


@needs_root
def test_another_users_link_to_a_database_is_not_followed(new_server):
    server = new_server().start()
    server.stop()
    target = server.database.rename(server.folder / "elsewhere")
    server.database.symlink_to(target)
    os.lchown(server.database, 54321, 54321)
    assert "another user's link" in server.refusal_to_start()
