"""Every change to the server's database, with a fault at each write and sync, or each statement to PostgreSQL."""

import contextlib
import copy
import dataclasses
import http.client
import os
import signal
import subprocess
import time
from collections.abc import Callable

import pytest

from support.command_sweep import NEVER, keep_sign_ins_recent, trials
from support.faulty_disk import Fault, FaultyDisk
from support.faulty_sockets import Break, PostgreSQLRelay
from support.flows import (
    Account,
    Flow,
    by_invitation,
    by_password,
    is_refused,
    level_of,
    lock_out,
    log_in,
    step_up,
    token_of,
)
from support.phones import Android, IPhone
from support.programs import DEADLINE, wait_until

# How many of an operation's steps are worth a restart of the server in an ordinary run.
MOST = 10
CUTS = [Break.REFUSED, Break.UNANSWERED]
# Those that others refer to come first.
TABLES = ["identities", "keys", "sessions", "proofs", "flows", "invitations", "throttles", "familiar", "deliveries"]
COUNTS = {
    "identities": "count(*) FROM identities",
    "sessions": "count(*) FROM sessions",
    "proofs": "count(*) FROM proofs",
    "invitations": "count(*) FROM invitations",
    "wrong passwords": "sum(failures) FROM throttles",
    "wrong PINs": "sum(failures) FROM keys",
    "assertions": "sum(counter) FROM keys",
    "keys": "count(identity) FROM keys",
    "PIN secrets": "count(secret) FROM keys",
}


class UnavailableError(Exception):
    pass


@dataclasses.dataclass
class Operation:
    perform: Callable
    """Takes a `World`, and may return a check of what the server handed out."""
    changes: dict
    """What it adds to each count, and what becomes of the other facts."""
    counted: dict = dataclasses.field(default_factory=dict)
    """What only a request that fails may leave: a guess that was counted, and not yet given back for being right."""


class World:
    """Alice, with a session at aal2, one at aal1, an invitation, and two phones, of which one has one guess left."""

    def __init__(self, server):
        self.server, alice = server, Account(server)
        self.identity, self.phone = alice.id, alice.enrol(Android())
        self.weary, self.iphone = alice.enrol(Android()), alice.enrol(IPhone("none"))
        server.sql("DELETE FROM sessions")
        self.token, self.low, self.code = (
            token_of(step_up(server, alice.sign_in(), self.phone.login)),
            alice.sign_in(),
            server.invite(alice.id),
        )
        lock_out(server, self.weary, attempts=4)
        wait_until(lambda: not server.sql("SELECT 1 FROM deliveries"), "the events are gone")

    def observe(self):
        server = self.server
        [counts] = server.sql("SELECT " + ", ".join(f"coalesce((SELECT {each}), 0)" for each in COUNTS.values()))
        facts = dict(zip(COUNTS, counts, strict=True))
        facts |= {"session": level_of(server, self.token), "low": level_of(server, self.low)}
        asked = server.call("POST", "/device/check-in", {"client_key_id": self.phone.id, "nonce": "n"})
        facts["revoked"] = "revocation" in asked.expect(200)
        return facts | {"phone": log_in(server, self.phone.login).status == 200}

    def session_check(self, reply, level):
        token = token_of(reply)
        return lambda: level_of(self.server, token) == level

    def change(self, phone, body):
        phone.receive(Flow(self.server, "settings", self.token).submit(body).expect(200))
        return lambda: log_in(self.server, phone.login).status == 200

    def enrol(self):
        return self.change(phone := Android(), phone.registration)

    def rotate(self):
        return self.change(phone := copy.copy(self.phone), phone.rotation)

    def remove(self):
        Flow(self.server, "settings", self.token).submit(self.phone.removal).expect(200)

    def guess(self, phone):
        assert is_refused(log_in(self.server, phone.wrong_login))

    def guess_password(self):
        log_in(self.server, by_password(password="another")).expect(400)

    def invite(self):
        code = self.server.call("POST", "/device/invitations", {}, self.token).expect(201)["code"]
        return lambda: step_up(self.server, self.low, by_invitation(code)).status == 200

    def redeem(self):
        return self.session_check(step_up(self.server, self.low, by_invitation(self.code)), "aal2")

    def check_in(self):
        body = copy.copy(self.iphone).check_in("n")
        assert "lease" in self.server.call("POST", "/device/check-in", body).expect(200)
        return lambda: self.server.call("POST", "/device/check-in", body).status == 403

    def log_out(self):
        self.server.call("DELETE", "/self-service/logout/api", {"session_token": self.token}).expect(204)

    def add_identity(self):
        added = self.server.admin("POST", "/admin/identities", {"traits": {"email": "bob@example.org"}}).expect(201)
        return lambda: self.server.admin("GET", f"/admin/identities/{added['id']}").status == 200

    def delete(self, path=""):
        self.server.admin("DELETE", f"/admin/identities/{self.identity}{path}").expect(204)


OPENED = {"sessions": 1, "proofs": 1}
REMOVED = {
    "keys": -1,
    "PIN secrets": -1,
    "sessions": -1,
    "proofs": -2,
    "session": None,
    "revoked": True,
    "phone": False,
}
ALL_REMOVED = REMOVED | {"keys": -3, "PIN secrets": -2, "invitations": -1}
OPERATIONS = {
    "add identity": Operation(World.add_identity, {"identities": 1}),
    "delete identity": Operation(
        World.delete, ALL_REMOVED | {"identities": -1, "sessions": -2, "proofs": -3, "low": None}
    ),
    "remove all keys": Operation(lambda world: world.delete("/credentials/deviceauthn?identifier=*"), ALL_REMOVED),
    "sign in": Operation(
        lambda world: world.session_check(log_in(world.server, by_password()), "aal1"), OPENED, {"wrong passwords": 1}
    ),
    "wrong password": Operation(World.guess_password, {"wrong passwords": 1}),
    "enrol": Operation(World.enrol, {"keys": 1, "PIN secrets": 1}),
    "login": Operation(
        lambda world: world.session_check(log_in(world.server, world.weary.login), "aal2"), OPENED | {"wrong PINs": -4}
    ),
    "wrong PIN": Operation(lambda world: world.guess(world.phone), {"wrong PINs": 1}),
    "last wrong PIN": Operation(lambda world: world.guess(world.weary), {"wrong PINs": 1, "PIN secrets": -1}),
    "rotate": Operation(World.rotate, {"phone": False}),
    "remove": Operation(World.remove, REMOVED),
    "invite": Operation(World.invite, {"invitations": 1}),
    "redeem": Operation(World.redeem, {"invitations": -1, "proofs": 1, "low": None}),
    "check in": Operation(World.check_in, {"assertions": 1}),
    "log out": Operation(World.log_out, {"sessions": -1, "proofs": -2, "session": None}),
}


class OnSQLite:
    faults, most = Fault, MOST

    def __init__(self, server):
        self.server, self.spoiler = server, FaultyDisk(server.folder / "state")
        server.database, server.secrets_file = (self.spoiler.root / name for name in ["devicebind.db", "secrets.json"])
        server.environment |= self.spoiler.variables

    def save(self):
        assert self.server.stop() == 0
        self._image = self.spoiler.image()

    def restore(self):
        halt(self.server)
        self.spoiler.restore(self._image)
        self.server.start()

    def recover(self, fault, is_done):
        """A server that has met an error goes on as it is. What it has acknowledged must outlast a power cut."""
        if is_done or fault.is_fatal:
            halt(self.server)
            self.spoiler.cut_power() if is_done else self.spoiler.after_death()
            self.server.start()


class OnPostgreSQL:
    faults, most = CUTS, None

    def __init__(self, server, cluster):
        self.server, self.spoiler = server, PostgreSQLRelay(server.folder, cluster)
        options, address = server.options, server.database.replace(str(cluster.folder), str(server.folder))
        server.options = lambda: [address if word == server.database else word for word in options()]

    def save(self):
        self.server.sql(
            "; ".join(
                f"DROP TABLE IF EXISTS saved_{name}; CREATE TABLE saved_{name} AS TABLE {name}" for name in TABLES
            )
        )

    def restore(self):
        statements = [f"DELETE FROM {name}" for name in reversed(TABLES)]
        self.server.sql("; ".join(statements + [f"INSERT INTO {name} TABLE saved_{name}" for name in TABLES]))

    def recover(self, *_):
        """The server must go on by itself."""


@pytest.fixture
def storage(request, new_server, database):
    server = new_server(database=database)
    if not database:
        yield OnSQLite(server)
    else:
        made = OnPostgreSQL(server, request.getfixturevalue("postgres"))
        with contextlib.closing(made.spoiler):
            yield made


def halt(server):
    if server.process:
        server.stop(signal.SIGKILL)


def attempt(world, operation):
    """Whether the server acknowledged it, and the check of what it handed out."""
    call = world.server.call

    def strictly(*arguments, **options):
        reply = call(*arguments, **options)
        if reply.status == 503:
            assert "database" in reply.json["error"]["reason"] and reply.headers["Retry-After"]
            raise UnavailableError
        return reply

    world.server.call = strictly
    try:
        return True, operation.perform(world)
    except (UnavailableError, ConnectionError, http.client.IncompleteRead):
        return False, None
    finally:
        del world.server.call


def changed(facts, changes):
    return facts | {name: facts[name] + value if name in COUNTS else value for name, value in changes.items()}


@pytest.mark.long
def test_each_request_leaves_the_old_state_or_the_new(storage):
    world, spoiler = World(storage.server.start()), storage.spoiler
    storage.save()
    storage.restore()
    old, saved = world.observe(), time.monotonic()

    def trial(operation, number, fault):
        nonlocal saved
        if time.monotonic() > saved + 60:
            storage.restore()
            keep_sign_ins_recent(storage.server)
            storage.save()
            saved = time.monotonic()
        storage.restore()
        spoiler.spoil(number, fault)
        (is_done, check), steps = attempt(world, operation), spoiler.steps
        spoiler.mend()
        print(f"  {fault.name} at {number}: {is_done}")
        assert is_done or steps >= number, "it fails with no fault"
        storage.recover(fault, is_done)
        new = changed(old, operation.changes)
        assert world.observe() in ([new] if is_done else [old, new, changed(old, operation.counted)])
        assert not check or check()
        return steps

    for name, operation in OPERATIONS.items():
        steps = trial(operation, NEVER, next(iter(storage.faults)))
        for number, fault in trials(name, steps, storage.faults, storage.most):
            trial(operation, number, fault)


def starts(server):
    """Whether it gets as far as listening. If not, it was killed or has named a cause and a next step."""
    words = [word for word in server.command_line() if word not in ("--admin-token-file", server.admin_token_file)]
    (server.folder / "log").write_bytes(b"")
    with open(server.folder / "log", "ab") as log:
        server.process = subprocess.Popen(words, env=server.environment, stdin=subprocess.DEVNULL, stderr=log)
    wait_until(lambda: server.process.poll() is not None or "admin listening" in server.log, "it listens or ends")
    if "admin listening" in server.log:
        return True
    status, server.process = server.process.wait(DEADLINE), None
    has_advice = "Check the files, the database and" not in server.log
    assert status == -signal.SIGKILL or (status == 1 and has_advice), server.log
    return False


@pytest.mark.sample
def test_a_first_start_can_be_repeated_and_what_it_then_makes_is_kept(storage):
    server, spoiler = storage.server, storage.spoiler
    is_on_disk = not server.is_on_postgres
    made = [server.secrets_file, server.secrets_file.with_name("admin-token")]

    def trial(number, fault):
        halt(server)
        if is_on_disk:
            spoiler.restore({})
        else:
            server.sql("DROP SCHEMA public CASCADE; CREATE SCHEMA public")
            for path in made:
                path.unlink(missing_ok=True)
        spoiler.spoil(number, fault)
        has_started, steps = starts(server), spoiler.steps
        spoiler.mend()
        print(f"  {fault.name} at {number}: {server.log}")
        if is_on_disk and not has_started:
            spoiler.after_death()
        assert has_started or starts(server), server.log
        secrets = [path.read_bytes() for path in made]
        halt(server)
        if is_on_disk:
            assert set(os.listdir(spoiler.root)) - {"devicebind.db-wal", "devicebind.db-shm"} == {
                path.name for path in [*made, server.database]
            }
            spoiler.cut_power()
        Account(server.start())
        assert [path.read_bytes() for path in made] == secrets
        return steps

    for number, fault in trials("first start", trial(NEVER, next(iter(storage.faults))), storage.faults, storage.most):
        trial(number, fault)


@pytest.mark.sample
def test_a_stop_that_fails_to_fold_the_log_loses_nothing(new_server):
    storage = OnSQLite(new_server())
    server, disk = storage.server.start(), storage.spoiler
    phone = Account(server).enrol(Android())
    halt(server)
    image = disk.image()

    def trial(number, fault):
        halt(server)
        disk.restore(image)
        server.start()
        disk.spoil(number, fault)
        assert server.stop() in (0, -signal.SIGKILL)
        steps = disk.steps
        disk.mend()
        disk.after_death() if fault.is_fatal else disk.cut_power()
        log_in(server.start(), phone.login).expect(200)
        return steps

    for number, fault in trials("stop", trial(NEVER, Fault.ERROR), Fault, most=MOST):
        trial(number, fault)


def test_a_database_that_cannot_store_a_lockout_tells_nothing_of_the_last_guess(new_server, postgres):
    server = new_server(database=postgres.new_database()).start()
    phone = Account(server).enrol(Android())
    lock_out(server, phone, attempts=4)
    server.sql("ALTER TABLE deliveries ADD CONSTRAINT is_full CHECK (event = 'none') NOT VALID")
    assert [log_in(server, body).status for body in (phone.wrong_login, phone.login)] == [503, 503]
    server.sql("ALTER TABLE deliveries DROP CONSTRAINT is_full")
    log_in(server, phone.login).expect(200)


def test_sessions_are_still_checked_on_a_full_disk(new_server):
    storage = OnSQLite(new_server())
    alice = Account(server := storage.server.start())
    storage.spoiler.spoil(1, Fault.FULL)
    assert server.call("GET", "/self-service/login/api").status == 503
    assert level_of(server, alice.token) == "aal1"
    assert "disk is full" in server.log


@pytest.mark.parametrize("fault", [Fault.FULL, Fault.READ_ONLY])
def test_the_server_is_ready_only_while_its_disk_takes_writes(new_server, fault):
    def statuses():
        return [server.call("GET", f"/health/{name}").status for name in ("ready", "alive")]

    storage = OnSQLite(new_server())
    server = storage.server.start()
    assert statuses() == [200, 200]
    storage.spoiler.spoil(1, fault)
    # More probes than may write.
    assert [statuses() for _ in range(150)] == [[503, 200]] * 150
    storage.spoiler.mend()
    wait_until(lambda: statuses() == [200, 200], "it is ready again")
    assert server.sql("SELECT count(*) FROM flows") == [(0,)]


def test_the_server_is_not_ready_while_postgresql_refuses_its_writes(new_server, postgres):
    server = new_server(database=postgres.new_database()).start()
    server.sql("ALTER TABLE flows ADD CONSTRAINT is_full CHECK (false)")
    assert server.call("GET", "/health/ready").status == 503
    server.sql("ALTER TABLE flows DROP CONSTRAINT is_full")
    assert server.call("GET", "/health/ready").status == 200
