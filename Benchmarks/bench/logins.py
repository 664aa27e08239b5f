"""PIN logins at a devicebind-server, with few enrolled keys and with many."""

import contextlib
import http.client
import json
import multiprocessing
import random
import time
from functools import partial
from multiprocessing.context import ForkContext
from multiprocessing.process import BaseProcess
from multiprocessing.queues import SimpleQueue
from typing import Any

from support.flows import Account, nonce_of
from support.phones import Android
from support.postgres import PostgreSQL
from support.relying_party import Server, configuration, connect

from .bed import Bed
from .figures import Figure, Row, interleave

CLIENTS: int = 4
KEY_COLUMNS: str = (
    "name, platform, verification, public_key, state, secret, failures, counter, chain, relaxed_until, created, "
    "last_login"
)

# Spreads the numbers over the same range as real ids.
_SCATTERED: dict[bool, str] = {True: "md5(n::text) || md5((-n)::text)", False: "lower(hex(randomblob(32)))"}


def add_keys(server: Server, count: int) -> None:
    """Makes up keys, each with an identity, as copies of an enrolled one's row."""
    server.sql(
        f"WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
        "INSERT INTO identities (id, identifier, traits, created) "
        "SELECT substr(h, 1, 8) || '-' || substr(h, 9, 4) || '-' || substr(h, 13, 4) || '-' || substr(h, 17, 4) || '-' "
        "|| substr(h, 21, 12), h, '{}', 0 "
        f"FROM (SELECT {_SCATTERED[server.is_on_postgres]} AS h FROM numbers) scattered"
    )
    server.sql(
        f"INSERT INTO keys (id, identity, {KEY_COLUMNS}) SELECT identifier, i.id, k.* "
        f"FROM identities i, (SELECT {KEY_COLUMNS} FROM keys LIMIT 1) k WHERE i.created = 0 ORDER BY i.id"
    )


def settle(server: Server) -> None:
    for statement in ("VACUUM ANALYZE", "CHECKPOINT") if server.is_on_postgres else ("ANALYZE",):
        server.sql(statement)


def _enrol(bed: Bed, database: str | None, keys: int) -> tuple[Server, list[Android]]:
    """Enrols some phones, and makes up the rest of the keys."""
    server: Server = Server(bed.path("server"), configuration(), database=database)
    bed.cleanup.callback(server.close)
    server.start()
    phones: list[Android] = [
        Account(server, f"user{number}@example.org").enrol(Android()) for number in range(bed.size(400))
    ]
    add_keys(server, keys - len(phones))
    settle(server)
    assert server.sql("SELECT count(*) FROM keys") == [(keys,)]
    return server, phones


def _log_in(server: Server, phones: list[Android], end: float) -> int:
    def call(connection: http.client.HTTPConnection, method: str, path: str, body: object = None) -> Any:
        text: bytes | None = None if body is None else json.dumps(body).encode()
        connection.request(method, path, text, {"Content-Type": "application/json"})
        reply: http.client.HTTPResponse = connection.getresponse()
        content: bytes = reply.read()
        assert reply.status == 200, content
        return json.loads(content)

    count: int = 0
    with contextlib.closing(connect(server.url)) as connection:
        while time.monotonic() < end:
            flow: Any = call(connection, "GET", "/self-service/login/api")
            body: object = random.choice(phones).login(nonce_of(flow))
            assert call(connection, "POST", f"/self-service/login?flow={flow['id']}", body)["session_token"]
            count += 1
    return count


def login_rate(server: Server, phones: list[Android], seconds: float) -> float:
    start: float = time.monotonic()
    shares: list[list[Android]] = [phones[number::CLIENTS] for number in range(CLIENTS)]
    # Processes, so that Python's one lock does not set the pace.
    forking: ForkContext = multiprocessing.get_context("fork")
    counts: SimpleQueue[int] = forking.SimpleQueue()

    def client(share: list[Android]) -> None:
        random.seed()
        counts.put(_log_in(server, share, start + seconds))

    clients: list[BaseProcess] = [forking.Process(target=client, args=(share,)) for share in shares]
    for each in clients:
        each.start()
    for each in clients:
        each.join()
        assert each.exitcode == 0, "a client failed"
    return sum(counts.get() for _ in clients) / (time.monotonic() - start)


def logins(bed: Bed) -> list[Row]:
    postgres: PostgreSQL = PostgreSQL(is_durable=True)
    bed.cleanup.callback(postgres.close)
    postgres.start()
    many, few = bed.size(1_000_000), bed.size(1000)
    rows: list[Row] = []
    for name, new_database in (("SQLite", lambda: None), ("PostgreSQL", postgres.new_database)):
        servers = {f"{keys:,} keys": _enrol(bed, new_database(), keys) for keys in (many, few)}
        rates = interleave(
            bed.rounds, {size: partial(login_rate, *each, bed.seconds) for size, each in servers.items()}
        )
        large, small = (Figure(size, values, "/s") for size, values in rates.items())
        rows.append(Row(f"PIN logins, {many:,} keys on {name}", large, small, at_least=1 / 1.5, at_most=1.5))
    return rows
