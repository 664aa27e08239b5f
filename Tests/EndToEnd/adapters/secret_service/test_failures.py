"""An app takes an empty search for a first start. So a lock, a missing daemon or damage must never look like one."""

import signal
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.gates import BY_LASTING_PRESENCE, PASSCODE
from support.secret_service import COLLECTION, DEFAULT, ITEM, LOGIN, MEMORY, PROMPT, ROOT, SERVICE, fails


@pytest.fixture
def locked(login):
    """An app and its item, in a collection that is locked."""
    login.daemon.client.set_passcode(PASSCODE)
    app = login.serve("--accessibility", "when-unlocked").app().listen()
    item = app.store({"a": "b"}, b"v")
    assert app.call(ROOT, SERVICE, "Lock", "ao", [DEFAULT, MEMORY]) == ([DEFAULT], "/")
    return app, item


def test_a_locked_item_is_found_and_described_but_neither_read_nor_changed(login, locked):
    app, item = locked
    assert login.daemon.client.state()["locked"]
    assert (app.search({"a": "b"}), app.get(item, ITEM, "Label"), app.get(item, ITEM, "Locked")) == (
        ([], [item]),
        "label",
        True,
    )
    before = login.daemon.client.secrets()
    for call in [
        lambda: app.read(item),
        lambda: app.read_all([item]),
        lambda: app.store({"new": "item"}, b"w"),
        lambda: app.store({"a": "b"}, b"w", replace=True),
        lambda: app.call(item, ITEM, "SetSecret", "(oayays)", (app.session, b"", b"w", "")),
        lambda: app.set(item, ITEM, "Label", "other"),
        lambda: app.set(LOGIN, COLLECTION, "Label", "other"),
        lambda: app.call(item, ITEM, "Delete"),
        lambda: app.call(LOGIN, COLLECTION, "Delete"),
        lambda: app.call(ROOT, SERVICE, "SetAlias", "so", "default", "/"),
        lambda: app.create_collection("other"),
    ]:
        with fails("IsLocked"):
            call()
    assert login.daemon.client.secrets() == before


def test_by_default_a_lock_closes_nothing_and_a_restart_everything(login, app):
    login.daemon.client.set_passcode(PASSCODE)
    item = app.store({}, b"v")
    assert app.call(ROOT, SERVICE, "Lock", "ao", [LOGIN, item]) == ([], "/")
    assert not login.daemon.client.state()["locked"]
    login.daemon.client.lock()
    assert app.read(item) == b"v"
    login.daemon.restart()
    assert app.search({}) == ([], [item])


def test_without_a_prompter_a_prompt_is_dismissed_and_the_log_says_why(login, locked):
    app, item = locked
    unlocked, prompt = app.unlock(DEFAULT, item, MEMORY)
    assert unlocked == [MEMORY]
    app.call(prompt, PROMPT, "Prompt", "s", "")
    assert app.signal("Completed", prompt) == (True, ("ao", []))
    assert "prompt is dismissed. The keystore is locked" in login.log


def test_a_prompt_gives_each_path_as_it_was_given_and_keeps_no_other_call_waiting(login, locked):
    (app, item), other = locked, login.app()
    prompter = login.daemon.connect().watch_prompts()
    assert app.get(item, ITEM, "Locked")
    prompt = app.unlock(DEFAULT, item)[1]
    with fails("NoSuchObject"):
        other.call(prompt, PROMPT, "Prompt", "s", "")
    app.call(prompt, PROMPT, "Prompt", "s", "")
    asked = prompter.next_prompt()
    with fails("IsLocked"):
        other.read(item)
    login.daemon.client.answer(asked, PASSCODE)
    assert app.signal("PropertiesChanged", item)[1] == {"Locked": ("b", False)}
    assert app.signal("Completed", prompt) == (False, ("ao", [DEFAULT, item]))
    assert app.read(item) == b"v"

    assert not app.get(LOGIN, COLLECTION, "Locked")
    login.daemon.client.lock()
    assert app.signal("PropertiesChanged", LOGIN)[1] == {"Locked": ("b", True)}


@pytest.mark.parametrize("how", ["dismisses", "leaves"])
def test_the_question_ends_when_its_client_gives_up(login, locked, how):
    app, _ = locked
    prompter = login.daemon.connect().watch_prompts()
    prompt = app.unlock(LOGIN)[1]
    app.call(prompt, PROMPT, "Prompt", "s", "")
    asked = prompter.next_prompt()
    if how == "leaves":
        app.close()
    else:
        app.call(prompt, PROMPT, "Dismiss")
        assert app.signal("Completed", prompt) == (True, ("ao", []))
    assert prompter.next_ended() == asked["id"]


def test_an_item_takes_the_authentication_of_its_collection(login, app):
    client = login.daemon.client
    client.set_secret("desktop/bank", b"", policy=BY_LASTING_PRESENCE)
    bank, prompter = f"{ROOT}/collection/bank", login.daemon.connect().watch_prompts()

    def unlock(path):
        prompt = app.listen().unlock(path)[1]
        app.call(prompt, PROMPT, "Prompt", "s", "")
        client.approve(prompter.next_prompt())
        assert app.signal("Completed", prompt) == (False, ("ao", [path]))

    unlock(bank)
    item = app.store({}, b"v", collection=bank)
    with fails("IsLocked"):
        app.read(item)
    unlock(item)
    assert app.read(item) == b"v"


@pytest.mark.parametrize("trouble", ["stopped", "hung", "without a store"])
def test_while_the_daemon_cannot_serve_every_call_is_no_reply(login, app, trouble):
    daemon, item = login.daemon, app.store({"a": "b"}, b"v")
    calls = [
        lambda app: app.search({"a": "b"}),
        lambda app: app.alias("default"),
        lambda app: app.get(ROOT, SERVICE, "Collections"),
        lambda app: app.get(LOGIN, COLLECTION, "Items"),
        lambda app: app.get(item, ITEM, "Label"),
        lambda app: app.unlock(item),
        lambda app: app.read(item),
        lambda app: app.read_all([item]),
        lambda app: app.store({"c": "d"}, b"w"),
    ]

    def attempt(call, app):
        with fails("NoReply"):
            call(app)

    if trouble == "hung":
        daemon.process.send_signal(signal.SIGSTOP)
    else:
        daemon.stop()
        files = daemon.stored_files()
    if trouble == "without a store":
        daemon.restore(files | {"device.key": bytes(32)}).start()
    with ThreadPoolExecutor(len(calls)) as pool:
        list(pool.map(attempt, calls, [login.app() for _ in calls]))

    if trouble == "hung":
        daemon.process.send_signal(signal.SIGCONT)
    else:
        if daemon.process:
            daemon.stop()
        daemon.restore(files).start()
    assert app.contents() == [("label", b"v")]


def test_a_call_outlasts_a_restart_of_the_daemon(login, app):
    item = app.store({"a": "b"}, b"v")
    login.daemon.stop()
    with ThreadPoolExecutor(1) as pool:
        found = pool.submit(app.search, {"a": "b"})
        login.daemon.start()
        assert found.result() == ([item], [])


@pytest.mark.parametrize("column", ["facts", "secret", "tag", "id"])
def test_a_damaged_item_is_still_found_and_takes_no_other_with_it(login, app, column):
    older, damaged, sound = (app.store({"key": key}, b"v") for key in "aab")
    login.daemon.stop()
    names = ["desktop/login", "desktop/login/" + damaged.rpartition("/")[2]]
    for number, name in enumerate(names):
        login.daemon.sql(f"UPDATE secrets SET {column} = ? WHERE alias = ?", sqlite3.Binary(bytes([number] * 40)), name)
    login.daemon.start()
    assert app.search({"key": "a"})[0] == [damaged, older]
    with fails("NoReply") as caught:
        app.read_all([damaged])
    assert "is damaged" in caught.value.args[1]
    assert app.read_all([damaged, sound]) == {sound: b"v"}
    assert app.read(app.store({"key": "c"}, b"new")) == b"new"
    app.call(damaged, ITEM, "Delete")
    assert not any(each["damaged"] for each in login.daemon.client.secrets().values())
