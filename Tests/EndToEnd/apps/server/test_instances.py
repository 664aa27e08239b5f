"""Races within and between instances, and what survives a crash."""

import contextlib
import functools
import http.client
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psycopg

from support.flows import (
    Account,
    Flow,
    at_once,
    by_invitation,
    by_password,
    change,
    is_refused,
    level_of,
    lock_out,
    log_in,
    step_up,
    token_of,
    whoami,
)
from support.phones import Android, IPhone
from support.postgres import PostgreSQL
from support.programs import DEADLINE, run, wait_until


def race(pair, submissions):
    """Sends each flow its body at the same moment, to the two instances in turn."""
    return at_once(
        [functools.partial(flow.submit, body, via=pair[index % 2]) for index, (flow, body) in enumerate(submissions)]
    )


def test_of_fifty_parallel_wrong_proofs_five_are_tested(pair):
    alice = Account(pair[0])
    phone = alice.enrol(Android())
    flows = [Flow(pair[0], "login") for _ in range(50)]
    assert all(map(is_refused, race(pair, [(flow, phone.wrong_login(flow.nonce)) for flow in flows])))
    assert sum(server.metric("pin_proofs_tested_total") for server in pair) == 5
    assert sum(server.metric("key_events_total", event="locked") for server in pair) == 1
    assert pair[0].sql("SELECT state, failures, secret FROM keys") == [("locked", 5, None)]
    assert all(is_refused(log_in(server, phone.login)) for server in pair)


def test_a_nonce_is_accepted_once(pair):
    alice = Account(pair[0])
    phone = alice.enrol(Android())
    login, settings = Flow(pair[0], "login"), Flow(pair[1], "settings", alice.token)
    replies = race(pair, [(login, phone.login(login.nonce))] * 20)
    assert [reply.status for reply in replies].count(200) == 1
    assert all(reply.status < 500 for reply in replies)
    assert pair[0].sql("SELECT count(*) FROM sessions") == [(2,)]

    replies = sorted(race(pair, [(settings, phone.rotation(settings.nonce))] * 20), key=lambda reply: reply.status)
    assert [reply.status for reply in replies] == [200] + [400] * 19
    log_in(pair[1], phone.receive(replies[0].json).login).expect(200)


def test_an_assertions_counter_is_accepted_once(pair):
    phone = Account(pair[0]).enrol(IPhone())
    submissions = []
    for flow in (Flow(pair[0], "login") for _ in range(10)):
        phone.counter = 0
        submissions.append((flow, phone.login(flow.nonce)))
    assert sorted(reply.status for reply in race(pair, submissions)) == [200] + [400] * 9


def test_no_session_outlives_a_removal_that_it_raced(pair):
    alice = Account(pair[0])
    for _ in range(3):
        alice.token = alice.sign_in()
        alice.elevate()
        phone = alice.enrol(Android())
        alice.token = alice.sign_in()
        submissions = [(flow, phone.login(flow.nonce)) for flow in [Flow(pair[0], "login") for _ in range(10)]]
        submissions.insert(5, (Flow(pair[0], "settings", alice.elevate()), phone.removal()))
        replies = race(pair, submissions)
        replies.pop(5).expect(200)
        assert all(is_refused(reply) or level_of(pair[0], token_of(reply)) is None for reply in replies)


def test_instances_hold_no_state_of_their_own(pair):
    first, second = pair
    alice, phone = Account(first), Android()
    phone.receive(Flow(second, "settings", alice.token).submit(phone.registration, via=first).expect(200))
    lock_out(first, phone, 4)
    code, flow = first.invite(alice.id), Flow(first, "login")
    first.kill()
    alice.token = token_of(step_up(second, alice.token, by_invitation(code)))
    assert is_refused(flow.submit(phone.wrong_login, via=second))
    assert second.keys(alice.id)[phone.id]["state"] == "locked"
    phone.receive(change(second, alice.token, phone.rotation).expect(200))
    second.kill()
    log_in(first.start(), phone.login).expect(200)
    assert level_of(first, alice.token) == "aal2"


def test_instances_that_start_together_agree_on_a_new_database(new_server, database):
    first = new_server(database=database)
    servers = [first] + [new_server(database=first.database, secrets_file=first.secrets_file) for _ in range(3)]
    at_once([server.start for server in servers])
    phone = Account(first).enrol(Android())
    assert [log_in(server, phone.login).status for server in servers] == [200] * 4


def acknowledged_around(server, alice, crash):
    """Enrols keys and logs in with them from several threads, and crashes in the middle of that."""
    token, phones, tokens, is_over = alice.elevate(), [], [], threading.Event()

    def work():
        while not is_over.is_set():
            # A request that the crash cuts off, or that gets a 503, has not been acknowledged.
            with contextlib.suppress(OSError, http.client.HTTPException, AssertionError):
                phone = Android()
                phones.append(phone.receive(change(server, token, phone.registration).expect(200)))
                tokens.append(token_of(log_in(server, phone.login)))

    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work) for _ in range(3)]
        try:
            wait_until(lambda: len(tokens) >= 4, "some logins have been acknowledged")
            crash()
        finally:
            is_over.set()
        for worker in workers:
            worker.result(DEADLINE)
    return phones, tokens


def assert_kept(server, phones, tokens):
    assert {level_of(server, token) for token in tokens} == {"aal2"}
    assert {log_in(server, phone.login).status for phone in phones} == {200}


def test_killing_a_busy_instance_loses_nothing_acknowledged(each_server):
    acknowledged = acknowledged_around(each_server, Account(each_server), each_server.kill)
    assert_kept(each_server.start(), *acknowledged)


def test_a_crash_of_postgresql_is_a_503_and_loses_nothing_acknowledged(new_server):
    with contextlib.closing(PostgreSQL()) as cluster:
        server = new_server(database=cluster.start().new_database()).start()
        alice, flow = Account(server), Flow(server, "login")
        acknowledged = acknowledged_around(server, alice, cluster.crash)
        assert server.call("GET", "/health/alive").status == 200
        assert server.call("GET", "/health/ready").status == 503
        assert whoami(server, alice.token).status == flow.submit(by_password()).status == 503
        assert server.metric("requests_total", status="503") >= 3
        cluster.start()
        assert_kept(server, *acknowledged)

        # Now the server holds connections that it does not know to be dead.
        cluster.crash()
        cluster.start()
        flow.submit(by_password()).expect(200)
        assert server.call("GET", "/health/ready").status == 200
        assert server.metric("requests_total", status="500") == 0


def test_the_server_follows_the_host_that_takes_writes(new_server):
    def set_read_only(cluster, value):
        with psycopg.connect(cluster.url("postgres"), autocommit=True) as connection:
            connection.execute(f"ALTER SYSTEM SET default_transaction_read_only = {value}")
            connection.execute("SELECT pg_reload_conf()")

    def readiness():
        return server.call("GET", "/health/ready").status

    with contextlib.closing(PostgreSQL()) as first, contextlib.closing(PostgreSQL()) as second:
        first.start()
        server = new_server(database=f"postgres://tests@/postgres?host={first.folder},{second.folder}&port=5432")
        server.start()
        set_read_only(first, "on")
        wait_until(lambda: readiness() == 503, "a primary that was made read-only is given up")
        set_read_only(first, "off")
        wait_until(lambda: readiness() == 200, "it is taken again")

        first.crash()
        run("cp", "--archive", first.folder / "data", second.folder)
        (first.folder / "data/standby.signal").touch()
        first.start()
        assert readiness() == 503
        second.start()
        assert readiness() == 200
        Flow(server, "login")


@contextlib.contextmanager
def held_up(server):
    """Starts a login that waits for a lock until the block ends. It yields the reply's future and the backend's pid."""
    with ThreadPoolExecutor(1) as pool, psycopg.connect(server.database) as holder:
        holder.execute("LOCK TABLE flows")
        reply = pool.submit(server.call, "GET", "/self-service/login/api")
        waiting = (
            "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock' "
            "AND starts_with(query, 'INSERT INTO flows')"
        )
        [(backend,)] = wait_until(lambda: server.sql(waiting), "the request waits for the lock")
        yield reply, backend


def test_a_postgresql_that_freezes_is_a_503_and_its_connection_is_replaced(new_server, postgres):
    server = new_server(database=postgres.new_database()).start()
    with contextlib.ExitStack() as thaw:
        with held_up(server) as (reply, backend):
            os.kill(backend, signal.SIGSTOP)
            thaw.callback(os.kill, backend, signal.SIGCONT)
            assert reply.result(DEADLINE).status == 503
        assert "PostgreSQL did not answer" in server.log
        assert [server.call("GET", "/health/ready").status for _ in range(3)] == [200] * 3
    Flow(server, "login")


def test_a_stop_sends_the_replies_to_work_that_it_has_begun(new_server, postgres):
    server = new_server(database=postgres.new_database()).start()

    def is_refusing():
        with contextlib.suppress(OSError, http.client.HTTPException):
            return not server.call("GET", "/health/alive")
        return True

    with held_up(server) as (reply, _):
        server.process.terminate()
        wait_until(is_refusing, "the server takes no more requests")
    assert server.stop() == 0
    assert reply.result(DEADLINE).status == 200
