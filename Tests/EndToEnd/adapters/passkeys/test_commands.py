"""`keystorectl passkeys list`, `delete`, and what keeps `serve` from starting."""

import json

from support.recipes import run_recipe


def listed(daemon):
    passkeys = json.loads(daemon.ctl("passkeys", "list", "--json").stdout)["passkeys"]
    return sorted((passkey["site"], passkey["user"]) for passkey in passkeys)


def test_list_shows_passkeys_and_no_other_key(authenticator, daemon):
    assert "there are no passkeys" in daemon.ctl("passkeys", "list", text=True).stderr
    authenticator.register("example.com", "alice\x1b[2J")
    daemon.client.create("passkeys/click")
    heading, row = (line.split() for line in daemon.ctl("passkeys", "list", text=True).stdout.splitlines())
    assert heading == ["SITE", "USER", "CREATED", "LAST", "USED"]
    shown = daemon.ctl("list", "--prefix", "passkeys/example.com/", text=True).stdout.split()
    assert row[:2] == ["example.com", "alice[2J"]
    assert len(row) == 4 and set(row[2:]) <= set(shown)


def test_delete_takes_all_that_match_and_exits_4_if_none_does(authenticator, daemon):
    long = "a" * 70
    accounts = [("example.com", "alice"), ("example.com", "bob"), ("example.com", long), ("example.com/x", "bob")]
    for number, (site, name) in enumerate([*accounts, ("example.com", "alice")]):
        authenticator.register(site, name, bytes([number]))
    for arguments in [["example"], ["example.com", "--user", "carol"], ["example.com", "--user", "Bob"], ["\n"]]:
        refusal = daemon.ctl("passkeys", "delete", *arguments, check=False, text=True)
        assert refusal.returncode == 4 and "keystorectl passkeys list" in refusal.stderr

    daemon.client.lock()
    done = run_recipe("passkeys.md", "list and delete", env=daemon.environment, cwd=daemon.folder, text=True)
    assert done.stdout.endswith("Deleted 2 passkeys for 'example.com' as 'alice'.\n")
    daemon.ctl("passkeys", "delete", "example.com", "--user", long)
    assert listed(daemon) == [("example.com", "bob"), ("example.com/x", "bob")]
    assert json.loads(daemon.ctl("passkeys", "delete", "example.com", "--json").stdout) == {"deleted": 1}
    assert listed(daemon) == [("example.com/x", "bob")]


def test_serve_needs_a_passcode(daemon):
    refusal = daemon.ctl("passkeys", "serve", "--socket", daemon.folder / "passkeys", check=False, text=True)
    assert refusal.returncode == 1 and "you have no passcode" in refusal.stderr
    assert not (daemon.folder / "passkeys").exists()


def test_serve_leaves_a_socket_that_is_in_use(authenticator, daemon):
    refusal = daemon.ctl("passkeys", "serve", "--socket", authenticator.socket, check=False, text=True)
    assert refusal.returncode == 1 and "Use the one that listens there" in refusal.stderr
    assert authenticator.device().ping(b"hello") == b"hello"
