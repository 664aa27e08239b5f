"""Moving in from real gnome-keyring, and out again."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from jeepney.bus_messages import message_bus

from support.gates import PASSCODE
from support.kit import Code
from support.programs import unpacked, wait_until
from support.secret_service import COLLECTION, GNOME_INTERNAL, ITEM, LOGIN, MEMORY, NAME, ROOT, SERVICE, Login

NOTE = {"xdg:schema": "org.gnome.keyring.Note"}
PORTAL_KEY = os.urandom(64)


def create_keyring(app, label):
    properties, password = {f"{COLLECTION}.Label": ("s", label)}, (app.session, b"", b"password", "text/plain")
    return app.call(ROOT, GNOME_INTERNAL, "CreateWithMasterPassword", "a{sv}(oayays)", properties, password)[0]


def counts(login, command, status=0):
    result = login.ctl("secret-service", command, "--json", check=False)
    assert result.returncode == status, result
    return {name: value for name, value in json.loads(result.stdout).items() if value and name != "remarks"}


def files_in(home):
    return {
        str(path.relative_to(home)): os.readlink(path) if path.is_symlink() else path.read_bytes()
        for path in home.rglob("*")
        if path.is_symlink() or path.is_file()
    }


@pytest.fixture
def theirs(login):
    return login.serve_gnome_keyring().app()


@pytest.fixture
def ours(login):
    """On a second bus, so that both providers can be looked at."""
    with contextlib.closing(Login(login.daemon, "second")) as second:
        yield second.start().serve().app()


def test_import_copies_collections_the_default_items_and_times_and_leaves_the_source(login, theirs, ours):
    mail = theirs.store({"host": "mail"}, bytes(range(256)), label="Mail ✓")
    for label, text in [("Note", b"one"), ("Note", b"two")]:
        theirs.store(NOTE, text, label=label)
    for label in ["Alice", "Bob"]:
        theirs.store({"service": "chat"}, label.encode(), label=label)
    theirs.store({"app_id": "org.example.App"}, PORTAL_KEY)
    theirs.store({"a": "b"}, b"fleeting", collection=MEMORY)
    work = create_keyring(theirs, "work")
    theirs.store({"host": "vpn"}, b"", collection=work)
    theirs.call(ROOT, SERVICE, "SetAlias", "so", "default", work)
    before = files_in(login.home)

    assert counts(login, "import") == {"copied": 7}
    assert counts(login, "import") == {"present": 7}
    assert files_in(login.home) == before
    assert (ours.alias("default"), ours.contents(work), ours.contents(MEMORY)) == (work, [("label", b"")], [])
    assert ours.contents(LOGIN) == [each for each in theirs.contents(LOGIN) if each[1] != PORTAL_KEY]
    assert login.daemon.client.secret("portal/org.example.App") == PORTAL_KEY
    [copy], _ = ours.search({"host": "mail"})
    for name in ["Created", "Modified", "Attributes"]:
        assert ours.get(copy, ITEM, name) == theirs.get(mail, ITEM, name)


def test_of_two_equal_items_the_newer_wins_in_either_direction(login, theirs, ours):
    client = login.daemon.client
    for host, modified in [("stale", 1), ("fresh", 2**33)]:
        theirs.store({"host": host, "xdg:schema": "org.freedesktop.Secret.Generic"}, b"theirs", label="Theirs")
        client.set_secret(f"desktop/login/{host}", b"ours", attributes={"host": host}, label="Ours", modified=modified)
    assert counts(login, "import") == {"copied": 1, "older": 1}
    assert ours.contents() == [("Ours", b"ours"), ("Theirs", b"theirs")]
    assert client.secret("desktop/login/stale", previous=True) == b"ours"
    assert counts(login, "export") == {"copied": 1, "present": 1}
    assert theirs.contents() == [*ours.contents(), ("Theirs (replaced by keystorectl)", b"theirs")]
    assert [theirs.read(each) for each in theirs.search({"host": "fresh"})[0]] == [b"ours"]


def test_the_same_one_of_two_twins_wins_each_time_and_the_other_is_named(login, theirs, ours):
    for number in range(6):
        for value in [b"first", b"second"]:
            theirs.store({"number": str(number)}, value, label="Twin")
    assert "The item 'Twin' of 'Login' was left behind" in login.ctl("secret-service", "import").stdout
    login.stop_provider()
    login.serve_gnome_keyring()
    assert (counts(login, "import"), ours.contents()) == ({"present": 6, "older": 6}, [("Twin", b"second")] * 6)


def test_an_empty_collection_does_not_become_the_default(login, theirs):
    theirs.store({"application": "chromium"}, b"key", collection=(work := create_keyring(theirs, "work")))
    theirs.call(ROOT, SERVICE, "SetAlias", "so", "default", work)
    assert (counts(login, "export"), theirs.alias("default")) == ({}, work)


def test_an_apps_own_item_is_not_taken_for_its_portal_key(login, theirs, ours):
    theirs.store({"app_id": "org.example.App"}, PORTAL_KEY)
    theirs.store({"app_id": "org.example.App", "xdg:schema": "org.example.Token"}, b"token")
    assert counts(login, "import") == {"copied": 2}
    assert (ours.contents(), login.daemon.client.secret("portal/org.example.App")) == (
        [("label", b"token")],
        PORTAL_KEY,
    )


def test_export_gives_gnome_keyring_the_items_and_the_portal_keys_and_overwrites_no_other(login, theirs, ours):
    theirs.store({"host": "mail", "user": "me"}, b"wider", label="Wider")
    ours.store({"host": "mail"}, b"narrow", label="Narrow")
    ours.store({}, b"v", collection=ours.create_collection("Work"))
    work = create_keyring(theirs, "Work")
    login.daemon.client.set_secret("portal/org.example.App", PORTAL_KEY, label="Key")
    login.daemon.client.set_secret("own", b"stays")
    before = login.daemon.client.secrets()
    assert counts(login, "export") == {"copied": 3}
    assert theirs.contents(LOGIN) == [("Key", PORTAL_KEY), ("Narrow", b"narrow"), ("Wider", b"wider")]
    assert theirs.contents(work) == [("label", b"v")]
    assert login.run("secret-tool", "lookup", "app_id", "org.example.App").stdout == PORTAL_KEY
    assert counts(login, "export") == {"present": 3}
    assert login.daemon.client.secrets() == before


def test_what_stays_locked_or_is_too_large_fails_alone_and_nothing_is_enabled(login, theirs, ours):
    login.daemon.client.new_code()
    theirs.store({"a": "b"}, b"v")
    theirs.store({"c": "d"}, bytes(1 << 20) + b"x", label="Huge")
    odd = theirs.store({"e": "f"}, b"v", label="\ufffe")
    theirs.call(ROOT, SERVICE, "Lock", "ao", [create_keyring(theirs, "work")])
    report = counts(login, "enable", status=1)
    assert (report["copied"], ours.contents()) == (1, [("label", b"v")])
    assert sorted(each.split(":")[0] for each in report["failed"]) == [
        "The collection 'work' was not copied",
        "The item 'Huge' of 'Login' was not copied",
        f"The item at {odd} was not copied",
    ]
    assert not (login.home / ".config").exists()


def test_enable_does_not_leave_a_keyring_behind_that_is_not_running(login, theirs):
    login.daemon.client.new_code()
    login.stop_provider()
    for start in [lambda: None, login.serve]:
        start()
        result = login.ctl("secret-service", "enable", check=False)
        assert (result.returncode, "--no-import" in result.stderr, (login.home / ".config").exists()) == (
            1,
            True,
            False,
        )
    login.ctl("secret-service", "enable", "--no-import", "--accessibility", "when-unlocked")
    login.ctl("secret-service", "enable")
    assert "--accessibility when-unlocked" in (login.home / f".local/share/dbus-1/services/{NAME}.service").read_text()


def test_a_file_that_the_user_has_replaced_is_never_lost_and_leaves_no_mask(login):
    login.daemon.client.new_code()
    activation = login.home / f".local/share/dbus-1/services/{NAME}.service"
    for text in ["first", "second", "third"]:
        login.ctl("secret-service", "enable")
        activation.write_text(text)
    login.ctl("secret-service", "disable")
    shutil.rmtree(login.home / ".local/share/keystored")
    assert sorted(files_in(login.home).values()) == [b"first", b"second", b"third"]


def test_a_locked_keystore_is_unlocked_first(login, theirs):
    theirs.store({"a": "b"}, b"v")
    login.daemon.client.set_passcode(PASSCODE)
    login.daemon.restart()
    assert login.ctl("secret-service", "import", check=False).returncode == 3
    result = login.ctl("secret-service", "import", "--passcode-file", "-", input=PASSCODE.decode())
    assert "copied and read back: 1." in result.stdout


def test_an_export_to_the_keystore_itself_is_refused(login, app):
    login.daemon.client.set_secret("portal/org.example.App", PORTAL_KEY)
    assert "no other program has" in login.ctl("secret-service", "export", check=False).stderr
    assert app.search({}) == ([], [])


def test_enable_wins_the_next_login_and_disable_puts_every_file_back(login, theirs):
    theirs.store({"host": "mail"}, b"hunter2")
    services, units = login.home / ".local/share/dbus-1/services", login.home / ".config/systemd/user"
    for folder in [services, units]:
        folder.mkdir(parents=True)
    (services / f"{NAME}.service").write_text("# The user's own.\n")
    (units / "gnome-keyring-daemon.socket").symlink_to("/dev/null")
    before = files_in(login.home)
    refusal = login.ctl("secret-service", "enable", check=False)
    assert "recovery new-code" in refusal.stderr
    assert (refusal.returncode, files_in(login.home), login.daemon.client.secrets()) == (1, before, {})
    code = Code(login.daemon.client.new_code())
    for _ in range(2):
        assert "From your next login" in login.ctl("secret-service", "enable").stdout
    [kit] = login.home.glob(".local/share/keystored/*.kit")
    assert [b"hunter2"] in [each["values"] for each in code.read(kit.read_text().splitlines()).values()]
    kit.unlink()
    assert os.readlink(units / "gnome-keyring-daemon.service") == "/dev/null"
    assert "Hidden=true" in (login.home / ".config/autostart/gnome-keyring-secrets.desktop").read_text()

    with contextlib.closing(Login(login.daemon, "next")) as following:
        configuration = following.bus.folder / "bus.conf"
        configuration.write_text(configuration.read_text().replace("<auth>", "<standard_session_servicedirs/><auth>"))
        variables = {"XDG_DATA_HOME": str(login.home / ".local/share"), "XDG_DATA_DIRS": str(unpacked("usr/share"))}
        following.bus.start(DBUS_SESSION_BUS_ADDRESS=following.bus.address, **variables)
        assert following.run("secret-tool", "lookup", "host", "mail").stdout == b"hunter2"
        [pid] = following.app().exchange(message_bus.GetConnectionUnixProcessID(NAME))
        assert Path(f"/proc/{pid}/comm").read_text() == "keystorectl\n"
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not following.bus.has(NAME), "the provider ends")

    for _ in range(2):
        assert "secret-service export" in login.ctl("secret-service", "disable").stdout
        assert files_in(login.home) == before
