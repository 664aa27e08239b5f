"""The Secret Service beside gnome-keyring, with few items and with many."""

import itertools
import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import secretstorage

from support.daemon import Daemon
from support.secret_service import GNOME_INTERNAL, LOGIN, ROOT, App, Login

from .bed import Bed, megabytes
from .figures import Figure, Row, interleave

FEW: int = 10
MANY: int = 10_000
CALLS_IN_ROUND: int = 5
SCHEMA: str = "org.freedesktop.Secret.Generic"


def _attributes(name: str) -> dict[str, str]:
    """All items share the schema and the user, as an app's do."""
    return {"xdg:schema": SCHEMA, "user": "me", "service": name}


def _login(bed: Bed, daemon: Daemon) -> Login:
    login: Login = Login(daemon)
    bed.cleanup.callback(login.close)
    return login.start()


def _ours(bed: Bed, count: int, backend: str = "file") -> Login:
    daemon: Daemon = bed.daemon(backend).start()
    daemon.client.set_passcode(b"open sesame")
    login: Login = _login(bed, daemon).serve()
    app: App = login.app()
    for number in range(count):
        app.store(_attributes(str(number)), str(number).encode())
    return login


def _gnome_keyring(bed: Bed, count: int) -> Login:
    """It rewrites its file for each item. So it gets them all in its unencrypted format, and then a password."""
    login: Login = _login(bed, bed.daemon())
    lines: list[str] = ["[keyring]", "display-name=Login"]
    for number in range(count):
        lines += [f"[{number + 1}]", "item-type=0", "display-name=label", f"secret={number}"]
        for index, (name, value) in enumerate(_attributes(str(number)).items()):
            lines += [f"[{number + 1}:attribute{index}]", f"name={name}", "type=string", f"value={value}"]
    file: Path = login.home / ".local/share/keyrings/login.keyring"
    file.parent.mkdir(parents=True)
    file.write_text("\n".join(lines) + "\n")
    app: App = login.serve_gnome_keyring().app()
    app.unlock(LOGIN)
    old, new = ((app.session, b"", password, "text/plain") for password in (b"login password", b"another"))
    app.call(ROOT, GNOME_INTERNAL, "ChangeWithMasterPassword", "o(oayays)(oayays)", LOGIN, old, new)
    assert file.read_bytes().startswith(b"GnomeKeyring"), "its file is not encrypted"
    return login


class Contestant:
    """Each function returns the milliseconds of one call. What was stored is deleted again, which is not timed."""

    def __init__(self, login: Login, count: int) -> None:
        self.login: Login = login
        self._collection: secretstorage.Collection = login.collection()
        self._names: Iterator[str] = (str(number * 7919 % count) for number in itertools.count())

    def library_lookup(self) -> float:
        name: str = next(self._names)
        start: float = time.perf_counter()
        [item] = self._collection.search_items(_attributes(name))
        assert item.get_secret() == name.encode()
        return (time.perf_counter() - start) * 1000

    def library_store(self) -> float:
        start: float = time.perf_counter()
        item: secretstorage.Item = self._collection.create_item("label", _attributes("new"), b"value", replace=True)
        taken: float = time.perf_counter() - start
        item.delete()
        return taken * 1000

    def replace(self) -> float:
        """Three writes to one item: its own value, other attributes, and its own attributes again."""
        name: str = next(self._names)
        start: float = time.perf_counter()
        item: secretstorage.Item = self._collection.create_item("label", _attributes(name), name.encode(), replace=True)
        item.set_attributes(_attributes("other"))
        item.set_attributes(_attributes(name))
        return (time.perf_counter() - start) * 1000

    def tool_lookup(self) -> float:
        name: str = next(self._names)
        start: float = time.perf_counter()
        assert self.login.run("secret-tool", "lookup", "user", "me", "service", name).stdout == name.encode()
        return (time.perf_counter() - start) * 1000

    def tool_store(self) -> float:
        start: float = time.perf_counter()
        self.login.run("secret-tool", "store", "--label", "label", "user", "me", "service", "new", input=b"value")
        taken: float = time.perf_counter() - start
        self.login.run("secret-tool", "clear", "service", "new")
        return taken * 1000


def beside_gnome_keyring(bed: Bed) -> list[Row]:
    many: int = bed.size(MANY)
    contestants: dict[str, Contestant] = {
        f"{FEW} items": Contestant(_ours(bed, FEW), FEW),
        "many": Contestant(_ours(bed, many), many),
        "theirs, few": Contestant(_gnome_keyring(bed, FEW), FEW),
        "theirs, many": Contestant(_gnome_keyring(bed, many), many),
    }

    def rows(work: str, call: Callable[[Contestant], float], lead: float | None) -> list[Row]:
        def turn_of(contestant: Contestant) -> Callable[[], float]:
            return lambda: statistics.median(call(contestant) for _ in range(CALLS_IN_ROUND))

        times: dict[str, list[float]] = interleave(
            bed.rounds, {name: turn_of(each) for name, each in contestants.items()}
        )
        ours_few, ours_many = (Figure(name, times[name], "ms") for name in (f"{FEW} items", "many"))
        theirs_few, theirs_many = (Figure("gnome-keyring", times[f"theirs, {size}"], "ms") for size in ("few", "many"))
        return [
            Row(f"{work}, {FEW} items", ours_few, theirs_few, at_most=1),
            Row(f"Among {many:,} items", ours_many, theirs_many, at_most=lead and 1 / lead),
            Row("", ours_many, ours_few, at_least=1 / 1.5, at_most=1.5),
        ]

    timed: list[Row] = [
        *rows("Look up a secret with secretstorage", Contestant.library_lookup, lead=5),
        *rows("Store one with secretstorage", Contestant.library_store, lead=50),
        *rows("Replace one, and change its attributes twice", Contestant.replace, lead=50),
        # Starting the program takes most of the time here, whoever serves it.
        *rows("`secret-tool lookup`", Contestant.tool_lookup, lead=None),
        *rows("`secret-tool store`", Contestant.tool_store, lead=None),
    ]
    ours, theirs = contestants["many"].login, contestants["theirs, many"].login
    memory: Row = Row(
        f"Memory of daemon and provider, {many:,} items",
        Figure("keystored", [megabytes(ours.daemon.process.pid) + megabytes(ours.provider.pid)], "MB"),
        Figure("gnome-keyring", [megabytes(theirs.provider.pid)], "MB"),
    )
    return [*timed, memory, _tpm_commands(bed)]


def _tpm_commands(bed: Bed) -> Row:
    contestant: Contestant = Contestant(_ours(bed, FEW, "tpm"), FEW)
    bed.wait_until_idle(contestant.login.daemon)
    with contestant.login.daemon.manager.recording() as commands:
        for call in (
            contestant.library_lookup,
            contestant.library_store,
            contestant.tool_lookup,
            contestant.tool_store,
        ):
            call()
    return Row("TPM commands for all those calls", Figure("keystored", [len(commands)], ""), at_most=0)
