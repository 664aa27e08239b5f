"""Stock clients, unchanged: libsecret's secret-tool, Python's keyring, and secretstorage under that."""

import subprocess

import secretstorage

from support.gates import PASSCODE
from support.programs import DEADLINE
from support.secret_service import NAME, ROOT

KEYRING = ["/usr/bin/python3", "-m", "keyring", "--keyring-backend", "keyring.backends.SecretService.Keyring"]


def test_secret_tool_stores_finds_replaces_and_clears(login):
    login.serve()
    for value in [b"first", "zwölf\n".encode()]:
        login.run("secret-tool", "store", "--label", "Mail", "host", "mail", "user", "me", input=value)
        assert login.run("secret-tool", "lookup", "host", "mail").stdout == value
    assert login.run("secret-tool", "search", "--all", "user", "me", text=True).stdout.count("label = Mail") == 1
    [name] = login.daemon.client.secrets(attributes={"host": "mail"})
    assert login.ctl("secret", "get", name, "--previous").stdout == "first"

    login.run("secret-tool", "clear", "host", "mail")
    missing = login.run("secret-tool", "lookup", "host", "mail", check=False)
    assert (missing.returncode, missing.stdout, missing.stderr) == (1, b"", b"")


def test_pythons_keyring_sets_gets_and_deletes(login):
    login.serve()
    for value in ["old", "new"]:
        login.run(*KEYRING, "set", "forge", "me", input=value + "\n", text=True)
    assert login.run(*KEYRING, "get", "forge", "me", text=True).stdout == "new\n"
    assert login.run("secret-tool", "lookup", "service", "forge").stdout == b"new"
    login.run(*KEYRING, "del", "forge", "me")
    assert login.run(*KEYRING, "get", "forge", "me", check=False).returncode == 1


def test_libsecret_reads_a_password_that_was_stored_with_its_character_set(login, app):
    app.store({"service": "gh:example.org"}, b"token", content_type="text/plain; charset=utf8")
    assert login.run("secret-tool", "lookup", "service", "gh:example.org").stdout == b"token"


def test_secretstorage_gets_an_encrypted_session(login, app):
    item = secretstorage.Item(app.connection, app.store({"a": "b"}, b"value"))
    assert (item.get_secret(), item.session.encrypted) == (b"value", True)
    item.set_secret(bytes(32))
    assert app.read(item.item_path) == bytes(32)


def test_libsecret_has_the_prompter_unlock_and_then_gets_the_secret(login):
    client = login.daemon.client
    client.set_passcode(PASSCODE)
    login.serve("--accessibility", "when-unlocked")
    login.run("secret-tool", "store", "--label", "Mail", "host", "mail", input=b"hunter2")
    client.lock()
    assert login.run("secret-tool", "lookup", "host", "mail", check=False).stdout == b"", "there is no prompter"

    prompter = login.daemon.connect().watch_prompts()
    for words in [["lookup"], ["search", "--unlock"]]:
        client.lock()
        command = ["secret-tool", *words, "host", "mail"]
        with subprocess.Popen(command, env=login.environment, stdout=subprocess.PIPE) as tool:
            prompt = prompter.next_prompt()
            assert (prompt["operation"], prompt["alias"], prompt["secret"]) == ("unlock", "desktop/login", True)
            assert prompt["requester"] == tool.pid
            client.answer(prompt, PASSCODE)
            assert b"hunter2" in tool.communicate(timeout=DEADLINE)[0]


def test_busctl_walks_the_tree_and_reads_the_interfaces(login, app):
    busctl = ["busctl", f"--address={login.bus.address}"]
    assert f"{ROOT}/collection/login" in login.run(*busctl, "--list", "tree", NAME, text=True).stdout
    members = login.run(*busctl, "introspect", NAME, app.store({}, b"v", label="Mine"), text=True).stdout
    assert ".GetSecret" in members and '"Mine"' in members
