"""The Secret Service API, call by call."""

import pytest
from jeepney.bus_messages import message_bus

from support.bus import PROPERTIES
from support.programs import wait_until
from support.secret_service import COLLECTION, DEFAULT, ITEM, LOGIN, MEMORY, NAME, ROOT, SERVICE, SESSION, fails

GENERIC = {"xdg:schema": "org.freedesktop.Secret.Generic"}


def test_a_new_keyring_has_login_as_its_default_and_stores_nothing_yet(login, app):
    assert app.get(ROOT, SERVICE, "Collections") == [LOGIN, MEMORY]
    assert [app.alias(name) for name in ["default", "session", "other", "", "a/b"]] == [LOGIN, MEMORY, "/", "/", "/"]
    assert (app.get(DEFAULT, COLLECTION, "Label"), app.get(DEFAULT, COLLECTION, "Locked")) == ("Login", False)
    assert login.daemon.client.secrets() == {}


def test_an_item_keeps_its_path_and_all_its_fields_across_restarts(login, app):
    attributes = {"": "", "é": "1", "e\u0301": "2", "line": "a\nb'\"<"}
    path = app.store(attributes, bytes(range(256)), label="Ünï\n", content_type="application/x-raw")
    login.stop_provider()
    login.daemon.restart()
    app = login.serve().app()
    assert app.search({"e\u0301": "2"}) == ([path], [])
    assert app.search({"e\u0301": "1"}) == ([], [])
    assert (app.get(path, ITEM, "Attributes"), app.get(path, ITEM, "Label")) == (attributes, "Ünï\n")
    assert app.call(path, ITEM, "GetSecret", "o", app.session)[0][2:] == (bytes(range(256)), "application/x-raw")
    app.call(path, ITEM, "Delete")
    assert app.store(attributes, b"again") != path
    with fails("NoSuchObject"):
        app.read(path)


def test_only_names_under_desktop_are_in_sight(login, app):
    for name in ["own", "portal/org.example.App", "desktop/odd-name/x", "desktop/session/x", "desktopx/login/x"]:
        login.daemon.client.set_secret(name, b"v", attributes={"a": "b"})
    path = app.store({"a": "b"}, b"v")
    assert app.search({"a": "b"}) == app.search({}) == ([path], [])
    assert app.get(ROOT, SERVICE, "Collections") == [LOGIN, MEMORY]


@pytest.mark.parametrize("collection", [LOGIN, MEMORY])
def test_replace_needs_equal_attributes_but_for_a_schema_that_was_left_out(app, collection):
    def store(attributes, value, replace=True):
        return app.store(attributes, value, collection=collection, replace=replace)

    wider, imported = store({"a": "1", "b": "2"}, b"wider"), store({"c": "3"} | GENERIC, b"imported")
    note = store({"xdg:schema": "org.gnome.keyring.Note"}, b"note")
    narrow = store({"a": "1"}, b"narrow")
    assert store({"a": "1"}, b"replaced") == narrow != wider
    assert store({"c": "3"}, b"renewed") == imported
    assert store({"c": "3", "xdg:schema": "other"}, b"other") != imported
    assert store({}, b"bare") != note
    assert [app.read(each) for each in [wider, narrow, imported, note]] == [b"wider", b"replaced", b"renewed", b"note"]
    assert app.get(imported, ITEM, "Attributes") == {"c": "3"} | GENERIC
    assert store({"a": "1"}, b"twin", replace=False) != narrow


def test_matches_come_newest_first(login, app):
    paths = [app.store({"a": "b"}, b"v") for _ in range(5)]
    assert app.search({"a": "b"})[0] == paths[::-1]
    login.daemon.client.set_secret("desktop/login/" + paths[1].rpartition("/")[2], modified=2**33)
    assert app.call(DEFAULT, COLLECTION, "SearchItems", "a{ss}", {"a": "b"})[0][0] == paths[1]


def test_the_collection_session_never_reaches_the_daemon(login, app):
    path = app.store({"a": "b"}, b"fleeting", collection=f"{ROOT}/aliases/session")
    assert (app.search({"a": "b"})[0], app.read(path), login.daemon.client.secrets()) == ([path], b"fleeting", {})
    with fails("LimitsExceeded"):
        for _ in range(17):
            app.store({}, bytes(1 << 20), collection=MEMORY)
    login.stop_provider()
    assert login.serve().app().search({}) == ([], [])


def test_collections_are_made_named_and_deleted(login, app):
    work = app.create_collection("Work ✓", alias="work")
    assert app.create_collection("Another", alias="work") == work == app.alias("work")
    app.call(ROOT, SERVICE, "SetAlias", "so", "default", work)
    item = app.store({"a": "b"}, b"v")
    app.set(DEFAULT, COLLECTION, "Label", "Job")
    assert (item.rpartition("/")[0], app.get(work, COLLECTION, "Label")) == (work, "Job")
    assert app.unlock(DEFAULT, item, f"{ROOT}/collection/none") == ([DEFAULT, item], "/")

    app.call(work, COLLECTION, "Delete")
    assert (app.alias("default"), app.search({}), app.get(ROOT, SERVICE, "Collections")) == (
        "/",
        ([], []),
        [LOGIN, MEMORY],
    )
    assert list(login.daemon.client.secrets()) == ["desktop/.aliases"]
    assert app.create_collection("Work ✓") != work
    with fails("NotSupported"):
        app.call(LOGIN, COLLECTION, "Delete")


def test_changes_are_signalled_and_items_is_only_invalidated(login, app):
    listener = login.app().listen()
    path = app.store({"a": "b"}, b"v")
    assert listener.signal("ItemCreated", LOGIN) == (path,)
    assert listener.signal("PropertiesChanged", LOGIN) == (COLLECTION, {}, ["Items"])
    app.set(path, ITEM, "Attributes", {"c": "d"})
    assert listener.signal("PropertiesChanged", path)[1]["Attributes"] == ("a{ss}", {"c": "d"})
    assert listener.signal("ItemChanged", LOGIN) == (path,)
    assert (app.search({"a": "b"})[0], app.search({"c": "d"})[0]) == ([], [path])
    app.call(path, ITEM, "Delete")
    assert listener.signal("ItemDeleted", LOGIN) == (path,)
    work = app.create_collection("work")
    app.set(work, COLLECTION, "Label", "job")
    app.call(work, COLLECTION, "Delete")
    assert [listener.signal(f"Collection{each}") for each in ["Created", "Changed", "Deleted"]] == [(work,)] * 3


def test_a_session_serves_only_its_client_until_it_is_closed(login, app):
    path, other = app.store({}, b"v"), login.app()
    with fails("NoSession"):
        other.call(path, ITEM, "GetSecret", "o", app.session)
    with fails("NoSession"):
        other.call(app.session, SESSION, "Close")
    assert app.read(path) == b"v"
    app.call(app.session, SESSION, "Close")
    with fails("NoSession"):
        app.read(path)


def test_bad_calls_get_errors_and_change_nothing(login, app):
    path = app.store({}, b"v")
    encrypted = "dh-ietf1024-sha256-aes128-cbc-pkcs7"
    session = app.call(ROOT, SERVICE, "OpenSession", "sv", encrypted, ("ay", b"\x04"))[1]
    calls = [
        ("NotSupported", ROOT, SERVICE, "OpenSession", "sv", "rot13", ("s", "")),
        *(
            ("InvalidArgs", ROOT, SERVICE, "OpenSession", "sv", encrypted, value)
            for value in [("ay", b""), ("ay", b"\x01"), ("ay", b"\xff" * 128), ("ay", b"\x02" * 4096), ("s", "x")]
        ),
        ("InvalidArgs", ROOT, SERVICE, "SearchItems", "s", "x"),
        ("InvalidArgs", ROOT, SERVICE, "SearchItems", "a{ss}", {"a": "\ufffe"}),
        ("InvalidArgs", ROOT, SERVICE, "SetAlias", "so", "a b", LOGIN),
        ("InvalidArgs", path, ITEM, "SetSecret", "(oayays)", (session, bytes(16), b"short", "")),
        ("InvalidArgs", path, PROPERTIES, "Set", "ssv", ITEM, "Label", ("u", 1)),
        ("LimitsExceeded", path, ITEM, "SetSecret", "(oayays)", (app.session, b"", bytes((1 << 20) + 1), "")),
        ("LimitsExceeded", path, ITEM, "SetSecret", "(oayays)", (app.session, b"", bytes(3 << 20), "")),
        ("PropertyReadOnly", path, PROPERTIES, "Set", "ssv", ITEM, "Locked", ("b", True)),
        ("UnknownProperty", path, PROPERTIES, "Get", "ss", ITEM, "Colour"),
        ("UnknownMethod", path, COLLECTION, "Delete"),
        ("NoSuchObject", f"{LOGIN}/{'x' * 300}", ITEM, "Delete"),
        ("NoSuchObject", "/elsewhere", ITEM, "Delete"),
    ]
    for error, *words in calls:
        with fails(error):
            app.call(*words)
    assert app.contents() == [("label", b"v")]


def test_text_that_the_bus_cannot_carry_hides_no_item(login, app):
    login.daemon.client.set_secret("desktop/login/x", b"v", label="a\0b\uffff")
    assert app.contents() == [("a\ufffdb\ufffd", b"v")]


def test_a_second_provider_exits_1_and_doctor_names_the_owner_and_the_queue(login, app):
    second = login.ctl("secret-service", check=False)
    assert (second.returncode, f"keystorectl (pid {login.provider.pid}) has {NAME}" in second.stderr) == (1, True)
    queued = login.start_gnome_keyring()
    wait_until(lambda: len(app.exchange(message_bus.ListQueuedOwners(NAME))[0]) == 2, "gnome-keyring queues")
    report = login.ctl("doctor", check=False).stdout
    assert f"has {NAME}, and in the queue for it: gnome-keyring-daemon (pid {queued.pid})" in report
