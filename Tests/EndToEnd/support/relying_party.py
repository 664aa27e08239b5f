"""A private devicebind-server on loopback, and plain HTTP calls to it."""

import contextlib
import dataclasses
import datetime
import functools
import http.client
import json
import os
import re
import secrets
import signal
import sqlite3
import ssl
import subprocess
import urllib.parse

import psycopg
from prometheus_client.parser import text_string_to_metric_families

from .postgres import tool
from .programs import DEADLINE, end_process, program, run, wait_until

EMAIL, PASSWORD = "alice@example.org", "correct horse battery staple"

_TIMES = {
    "flows": ["issued", "expires"],
    "invitations": ["expires"],
    "keys": ["created", "relaxed_until", "last_login"],
    "links": ["expires"],
    "proofs": ["completed"],
    "sessions": ["issued", "first_factor", "expires"],
    "throttles": ["until"],
}


def merged(base, changes):
    result = dict(base)
    for name, value in changes.items():
        is_nested = isinstance(value, dict) and isinstance(base.get(name), dict)
        result[name] = merged(base[name], value) if is_nested else value
    return result


def configuration(others=None, **method):
    """First factor and relaxed attestation on, no limit on the rate, and then the method's settings given here.

    `others` has further settings by their dotted names, as in `{"session.lifespan": "1h"}`.
    """
    method = {"first_factor": True, "insecure_allow_relaxed_attestation": True} | method
    result = {"selfservice": {"methods": {"deviceauthn": {"enabled": True, "config": method}}}}
    for path, value in ({"serve.public.limits.requests_per_minute": 0} | (others or {})).items():
        result = merged(result, functools.reduce(lambda inner, name: {name: inner}, reversed(path.split(".")), value))
    return result


@dataclasses.dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage = dataclasses.field(repr=False)
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)

    def expect(self, status):
        """The JSON of a reply that must have this status."""
        assert self.status == status, self.body
        return self.json if self.body else None

    @property
    def error(self):
        """The status, and the id of the error in the body."""
        return self.status, self.json.get("error", {}).get("id")


def connect(url, authority=None):
    """An HTTP connection. With https it trusts only the certificates in the file `authority`."""
    parts = urllib.parse.urlsplit(url)
    if parts.scheme == "http":
        return http.client.HTTPConnection(parts.netloc, timeout=DEADLINE)
    context = ssl.create_default_context(cafile=authority)
    # Python 3.13 sets this flag, which asks for more extensions than the tests' authorities have.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return http.client.HTTPSConnection(parts.netloc, timeout=DEADLINE, context=context)


class Server:
    """Made stopped. `config`, `dev`, `database`, `secrets_file` and `listen` may be changed between starts.

    `config` is a dictionary, or None for no file; paths in it start at `folder`. `database` is a path or a URL.
    The first start picks the ports, and later ones keep them.
    """

    def __init__(self, folder, config, dev=True, database=None, secrets_file=None):
        folder.mkdir()
        self.folder = folder
        self.config = config
        self.dev = dev
        self.config_file = folder / "server.yml"
        self.database = database or folder / "devicebind.db"
        self.secrets_file = secrets_file or folder / "secrets.json"
        self.admin_token = secrets.token_hex(16)
        self.admin_token_file = folder / "token"
        self.admin_token_file.touch(mode=0o600)
        self.admin_token_file.write_text(self.admin_token + "\n")
        self.listen = ["127.0.0.1:0", "127.0.0.1:0"]
        self.environment = {"PATH": os.environ["PATH"], "STATE_DIRECTORY": str(folder)}
        self.authority = None
        self.process = self.url = self.admin_url = None

    @property
    def is_on_postgres(self):
        return str(self.database).startswith("postgres")

    @property
    def log(self):
        path = self.folder / "log"
        return path.read_text(errors="replace") if path.exists() else ""

    def options(self):
        """What `serve` and `identity` share. It writes `config` to its file; JSON is YAML."""
        options = ["--database", self.database, "--secrets-file", self.secrets_file] + ["--dev"] * self.dev
        if self.config is None:
            return options
        self.config_file.write_text(json.dumps(self.config, indent=2, default=str))
        return [*options, "--config", self.config_file]

    def command_line(self):
        return [
            *(program("devicebind-server"), "serve", *self.options(), "--admin-token-file", self.admin_token_file),
            *("--listen", self.listen[0], "--admin-listen", self.listen[1]),
        ]

    def start(self, command_line=None):
        assert self.process is None, "the server is running already"
        earlier = len(self.log)
        with open(self.folder / "log", "ab") as log:
            self.process = subprocess.Popen(
                command_line or self.command_line(),
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        found = self.wait_for_log(r"(?s): listening on (\S+)\n.*: admin listening on (\S+)\n", earlier)
        self.url, self.admin_url = (url.rstrip("/") for url in found.groups())
        self.listen = [urllib.parse.urlsplit(url).netloc for url in (self.url, self.admin_url)]
        return self

    def refusal_to_start(self):
        """What a server that must not start says."""
        result = run(*self.command_line(), env=self.environment, check=False)
        assert result.returncode in (1, 2), result
        return result.stderr.decode()

    def wait_for_log(self, pattern, start=0):
        def found():
            assert self.process.poll() is None, f"devicebind-server exited {self.process.returncode}:\n{self.log}"
            return re.search(pattern, self.log[start:])

        return wait_until(found, f"the server logs {pattern}")

    def stop(self, how=signal.SIGTERM):
        """Signals the server and returns its exit status."""
        self.process.send_signal(how)
        status = self.process.wait(DEADLINE)
        self.process = None
        return status

    def kill(self):
        assert self.stop(signal.SIGKILL) == -signal.SIGKILL, self.log

    def restart(self):
        assert self.stop() == 0, self.log
        return self.start()

    def reload(self, config=None, expect="configuration reloaded"):
        """Has the server read its files again, with a new configuration if one is given."""
        self.config = config or self.config
        self.options()
        earlier = len(self.log)
        self.process.send_signal(signal.SIGHUP)
        self.wait_for_log(expect, earlier)
        return self

    def close(self):
        """Ends the server, and fails if it had died unnoticed."""
        status = self.process.poll() if self.process else None
        end_process(self.process)
        print(self.log[-20_000:], end="")
        assert status is None, f"devicebind-server ended by itself with status {status}"

    def call(self, method, path, body=None, token=None, headers=None, url=None):
        """One request on a new connection. A body that is not bytes is sent as JSON."""
        headers = ({"X-Session-Token": token} if token else {}) | (headers or {})
        if body is not None:
            headers = {"Content-Type": "application/json"} | headers
            body = body if isinstance(body, bytes) else json.dumps(body).encode()
        with contextlib.closing(connect(url or self.url, self.authority)) as connection:
            connection.request(method, path, body, headers)
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def admin(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.admin_token}"}
        return self.call(method, path, body, headers=headers, url=self.admin_url)

    def command(self, *arguments, **options):
        """Runs `devicebind-server` on this server's database, with any options of `run`."""
        words = [program("devicebind-server"), *arguments, *self.options()]
        return run(*words, env=self.environment, start_new_session=True, **options)

    def identity_command(self, *arguments, **options):
        return self.command("identity", *arguments, **options)

    def add_identity(self, email=EMAIL, password=PASSWORD):
        """Returns its id."""
        body = {"schema_id": "default", "traits": {"email": email}}
        body["credentials"] = {"password": {"config": {"password": password}}}
        return self.admin("POST", "/admin/identities", body).expect(201)["id"]

    def invite(self, identity, **terms):
        """A one-time code from the admin."""
        return self.admin("POST", "/device/invitations", {"identity_id": identity} | terms).expect(201)["code"]

    def keys(self, identity):
        """An identity's keys as the admin sees them, by their ids."""
        found = self.admin("GET", f"/admin/identities/{identity}?include_credential=deviceauthn").expect(200)
        config = found.get("credentials", {}).get("deviceauthn", {}).get("config", {})
        return {key["client_key_id"]: key for key in config.get("credentials", [])}

    def attempts(self):
        """The log's lines for logins and enrolments, each as its fields with `action` and `result`."""
        lines = re.findall(r"^devicebind-server: (login|enrolment) (accepted|refused) (.*)$", self.log, re.MULTILINE)
        return [
            {"action": action, "result": result} | dict(field.split("=") for field in fields.split())
            for action, result, fields in lines
        ]

    @property
    def cause(self):
        """Why the last of those was refused."""
        return self.attempts()[-1]["cause"]

    def metric(self, name, **labels):
        """The sum of the samples of `devicebind_NAME` that have these labels."""
        reply = self.admin("GET", "/metrics")
        assert reply.status == 200, reply.body
        samples = [each for family in text_string_to_metric_families(reply.body.decode()) for each in family.samples]
        named = [each for each in samples if each.name == f"devicebind_{name}"]
        return sum(each.value for each in named if labels.items() <= each.labels.items())

    def sql(self, statement, *values):
        """Runs one statement, with `?` for its values, and returns its rows. The server may be running."""
        if self.is_on_postgres:
            with psycopg.connect(self.database, autocommit=True) as database:
                cursor = database.execute(statement.replace("?", "%s"), values or None)
                return cursor.fetchall() if cursor.description else []
        with contextlib.closing(sqlite3.connect(self.database, timeout=DEADLINE)) as database, database:
            return database.execute(statement, values).fetchall()

    def age(self, table, **duration):
        """Makes a table's rows as they would be after this much time, as in `age("flows", minutes=11)`."""
        seconds = int(datetime.timedelta(**duration).total_seconds())
        self.sql(f"UPDATE {table} SET " + ", ".join(f"{name} = {name} - ({seconds})" for name in _TIMES[table]))

    def dump(self):
        """What a thief of the database gets: pg_dump's text, or SQLite's files with their free pages and log."""
        if self.is_on_postgres:
            return run(tool("pg_dump"), self.database).stdout
        return b"".join(path.read_bytes() for path in sorted(self.database.parent.glob(f"{self.database.name}*")))
