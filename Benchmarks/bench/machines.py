"""What the number of listed machines costs a login, a listing and a revocation."""

import contextlib
import http.client
import json
import os
import statistics
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

from support.flows import Account
from support.phones import Android
from support.postgres import PostgreSQL
from support.relying_party import Server, configuration, connect

from .bed import Bed
from .figures import Figure, Row, interleave
from .logins import KEY_COLUMNS, add_keys, login_rate, settle

FEW: int = 10
CALLS: int = 25


class Fleet:
    """Each machine has one identity and one key. Ten of them log in."""

    def __init__(self, bed: Bed, database: str | None, size: int) -> None:
        self.server: Server = Server(bed.path("server"), configuration(), database=database)
        bed.cleanup.callback(self.server.close)
        self.server.start()
        self.phones: list[Android] = [
            Account(self.server, f"user{number}@example.org").enrol(Android()) for number in range(FEW)
        ]
        if size > FEW:
            add_keys(self.server, size - FEW)
        self.server.sql("UPDATE keys SET machine = id")
        self.server.sql("INSERT INTO machines SELECT id, substr(id, 1, 32), 'listed' FROM keys")
        self.server.sql("INSERT INTO tenants SELECT machine, identity FROM keys")
        settle(self.server)
        assert self.server.sql("SELECT count(*) FROM machines") == [(size,)]
        self.server.reload(configuration(require_listed_machine=True))

    def milliseconds(self, method: str, path: str, body: object = None) -> tuple[float, Any]:
        headers: dict[str, str] = {"Authorization": f"Bearer {self.server.admin_token}"}
        with contextlib.closing(connect(self.server.admin_url)) as connection:
            connection.connect()
            start: float = time.perf_counter()
            connection.request(method, path, None if body is None else json.dumps(body), headers)
            reply: http.client.HTTPResponse = connection.getresponse()
            content: bytes = reply.read()
            elapsed: float = time.perf_counter() - start
        assert reply.status in (200, 204), content
        return 1000 * elapsed, json.loads(content or "null")

    def manage_one(self) -> list[float]:
        """Lists a new machine that has a key, finds it by name, reads a page, and revokes it."""
        machine, identity = os.urandom(32).hex(), str(uuid.uuid4())
        self.server.sql(
            "INSERT INTO identities (id, identifier, traits, created) VALUES (?, ?, '{}', 1)", identity, machine
        )
        self.server.sql(
            f"INSERT INTO keys (id, identity, machine, {KEY_COLUMNS}) "
            f"SELECT ?, ?, ?, {KEY_COLUMNS} FROM keys WHERE id = ?",
            *(machine, identity, machine, self.phones[0].id),
        )
        self.server.sql("INSERT INTO tenants VALUES (?, ?)", machine, identity)
        listing, _ = self.milliseconds("PUT", f"/admin/machines/{machine}", {"name": "new"})
        finding, [found] = self.milliseconds("GET", "/admin/machines?name=new")
        paging, page = self.milliseconds("GET", f"/admin/machines?page_size={FEW}")
        revoking, revoked = self.milliseconds("POST", f"/admin/machines/{machine}/revoke")
        assert (len(found["keys"]), len(page), revoked["state"]) == (1, FEW, "revoked")
        assert self.server.sql("SELECT state FROM keys WHERE id = ?", machine) == [("removed",)]
        self.milliseconds("DELETE", f"/admin/machines/{machine}")
        return [listing, finding + paging, revoking]

    def manage(self) -> list[float]:
        return [statistics.median(times) for times in zip(*(self.manage_one() for _ in range(CALLS)), strict=True)]


def fleet(bed: Bed) -> list[Row]:
    postgres: PostgreSQL = PostgreSQL(is_durable=True)
    bed.cleanup.callback(postgres.close)
    postgres.start()
    many: int = bed.size(100_000)
    databases: dict[str, Callable[[], str | None]] = {"SQLite": lambda: None, "PostgreSQL": postgres.new_database}
    rows: list[Row] = []
    for name, new_database in databases.items():
        fleets: dict[str, Fleet] = {f"{size:,} machines": Fleet(bed, new_database(), size) for size in (many, FEW)}
        logins = {size: partial(login_rate, each.server, each.phones, bed.seconds) for size, each in fleets.items()}
        large, small = (Figure(size, values, "/s") for size, values in interleave(3 * bed.rounds, logins).items())
        rows.append(Row(f"PIN logins, {many:,} listed machines on {name}", large, small, at_least=1 / 1.1))
        times = interleave(bed.rounds, {size: each.manage for size, each in fleets.items()})
        for index, work in enumerate(["List one more", "Find one by name, and read a page of ten", "Revoke one"]):
            large, small = (Figure(size, [each[index] for each in values], "ms") for size, values in times.items())
            rows.append(Row(work, large, small, at_most=1.5))
    return rows
