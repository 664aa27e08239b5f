"""A folder that `devicevault` keeps, and a shell that holds it unlocked."""

import base64
import contextlib
import copy
import hashlib
import hmac
import json
import os
import re
import shutil
import signal
import sqlite3
import subprocess

from cryptography.hazmat.primitives.asymmetric import ec, utils
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256

from .client import encode
from .devicebind import REFUSED, Home
from .programs import DEADLINE, program, wait_until
from .relying_party import merged

PASSWORD, NEW_PASSWORD, WRONG_PASSWORD = "a lantern in the cellar", "seven geese walk north", "a lantern in the attic"
PIN, WRONG_PIN = "604152", "604153"
RECORD, FIELD, VALUE = "bank/savings account", "balance in euros", "4,211.07 at the end of March"
ROOT_KEY = bytes(range(32))
CHECK_IN = "POST /device/check-in"


class Vault(Home):
    """Runs `devicevault`. `quickly` holds the cheapest secret that opens the vault, as commands take it."""

    def __init__(self, folder, daemon):
        super().__init__(folder, daemon)
        self.path = folder / "vault"
        self.runtime = folder / "runtime"
        self.runtime.mkdir(mode=0o700)
        self.environment["XDG_RUNTIME_DIR"] = str(self.runtime)
        self.recovery_key = self.quickly = None

    def command_line(self, *arguments, **secrets):
        return [program("devicevault"), "--dir", self.path, *arguments, *self.secret_options(**secrets)]

    @contextlib.contextmanager
    def running(self, *arguments, **secrets):
        """A command in the background. It writes to the files `out` and `err`, and its children end with the block."""
        with open(self.folder / "out", "wb") as out, open(self.folder / "err", "wb") as err:
            options = {"stdin": subprocess.PIPE, "stdout": out, "stderr": err, "bufsize": 0, "start_new_session": True}
            process = subprocess.Popen(self.command_line(*arguments, **secrets), env=self.environment, **options)
        with process:
            try:
                yield process
            finally:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    @property
    def output(self):
        return (self.folder / "out").read_text()

    @property
    def remarks(self):
        return (self.folder / "err").read_text()

    @contextlib.contextmanager
    def shell(self, *options, **secrets):
        with self.running("shell", *options, **secrets or self.quickly) as process:
            wait_until(lambda: "unlocked" in self.remarks or process.poll() is not None, "the shell is ready")
            assert "unlocked" in self.remarks
            yield Shell(self, process)

    def init_local(self, *options):
        self.use_recovery_key(self.call("init", "--local", *options, password=PASSWORD)["recoveryKey"])
        return self.put(RECORD, FIELD, VALUE)

    def use_recovery_key(self, key):
        self.recovery_key, self.quickly = key, {"recovery_code": key}

    def init_leased(self, device):
        """Enrols a device that has signed in, and gives the vault a PIN."""
        device.call("enroll", "--verification", "none")
        device.call("step-up")
        self.call(*self.leasing(device), password=PASSWORD)
        self.quickly = {"pin": PIN}
        return self.add_pin().put(RECORD, FIELD, VALUE)

    @staticmethod
    def leasing(device):
        return ["init", "--account", device.account, "--state-dir", device.state_folder]

    def add_pin(self):
        self.call("factor", "add", "pin", password=PASSWORD, new_pin=PIN)
        return self

    def put(self, name, field, value):
        self.run("put", name, field, input=value, **self.quickly)
        return self

    def add_document(self, name, content):
        """Returns the file that holds it."""
        before = set(self.path.glob("documents/*"))
        self.run("add-file", name, "-", input=content, text=False, **self.quickly)
        (added,) = set(self.path.glob("documents/*")) - before
        return added

    def read(self, *arguments):
        """What a command prints after an unlock, in bytes."""
        return self.run(*arguments, input=b"", text=False, **self.quickly).stdout

    def names(self):
        return [entry["name"] for entry in self.call("list", **self.quickly)["entries"]]

    def assert_opens(self, *options, **secrets):
        assert self.run("get", RECORD, FIELD, *options, **secrets or self.quickly).stdout == VALUE

    def refuses(self, name, *options, status=REFUSED, **secrets):
        """Expects an unlock to fail, and returns the attempts left if the error tells them."""
        failure = self.fails(status, name, "get", RECORD, FIELD, *options, **secrets or self.quickly)
        return failure.parameters.get("attemptsLeft")

    def stretches(self, *arguments, **secrets):
        """Whether a command maps the 64 MiB that Argon2id fills."""
        trace = self.folder / "trace"
        self.run(*arguments, under=["strace", "-qq", "-o", trace, "-e", "trace=mmap"], check=False, **secrets)
        sizes = re.findall(r"mmap\(NULL, (\d+), PROT_READ\|PROT_WRITE,", trace.read_text())
        return max(map(int, sizes)) >= 64 << 20

    def status(self):
        return self.call("status")

    @property
    def state(self):
        return self.status()["state"]

    @property
    def factors(self):
        """The attempts that each has left."""
        return {each["factor"]: each.get("attemptsLeft") for each in self.status()["factors"]}

    @property
    def aliases(self):
        """The keystore keys of all the vaults on this daemon."""
        return {alias for alias in self.daemon.client.aliases() if alias.startswith("devicevault/")}

    def sql(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.path / "vault.db", timeout=DEADLINE)) as database, database:
            return database.execute(statement, values).fetchall()

    @property
    def header(self):
        return json.loads(self.sql("SELECT record FROM header")[0][0])

    def edit_header(self, **changes):
        self.sql("UPDATE header SET record = ?", json.dumps(merged(self.header, changes)))

    def make_format_1(self):
        """Takes from the header what format 2 added."""
        source = {"source": {"server": None, "session": None}} if "source" in self.header else {}
        self.edit_header(home=None, twins=None, **source)
        self.sql("PRAGMA user_version = 1")
        return self

    def wrapper(self, factor):
        return json.loads(self.sql("SELECT record FROM wrappers WHERE factor = ?", factor)[0][0])

    def stored_files(self):
        """All but the reserve, which holds nothing."""
        paths = [path for path in self.path.rglob("*") if path.is_file() and path.name != "vault.db-reserve"]
        return {str(path.relative_to(self.path)): path.read_bytes() for path in paths}

    def restore(self, files):
        """Makes what `stored_files` gave the whole folder."""
        shutil.rmtree(self.path, ignore_errors=True)
        for name, content in files.items():
            (self.path / name).parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            (self.path / name).write_bytes(content)
        return self

    def copy_from(self, other):
        self.recovery_key, self.quickly = other.recovery_key, other.quickly
        return self.restore(other.stored_files())


class Shell:
    def __init__(self, vault, process):
        self.vault, self.process = vault, process

    def ask(self, line):
        """What a command prints. The vault must stay unlocked."""
        start = len(self.vault.output)
        self.process.stdin.write(f"{line}\nstatus\n".encode())

        def has_answered():
            assert self.process.poll() is None, self.vault.remarks
            return self.vault.output[start:].endswith("unlocked\n")

        wait_until(has_answered, "the shell answers")
        return self.vault.output[start:].removesuffix("unlocked\n")

    def assert_reads(self):
        assert self.ask(f"get '{RECORD}' '{FIELD}'") == f"{VALUE}\n"

    def assert_ends(self, words, status=REFUSED):
        """It must end by itself, with its input still open."""
        assert self.process.wait(DEADLINE) == status
        assert words in self.vault.remarks


def set_offline(site, **settings):
    """Replaces the server's block `offline`."""
    config = copy.deepcopy(site.server.config)
    config["selfservice"]["methods"]["deviceauthn"]["config"]["offline"] = settings
    site.server.reload(config)


def shorten_lease(vault, site):
    """Takes a lease of two seconds. On a slow machine one may run out on its way, and is then asked for again."""
    set_offline(site, window="2s")
    wait_until(lambda: vault.attempt("check-in") is None, "a short lease arrives in time")
    set_offline(site, window="1h")


def make_stale(vault, site):
    shorten_lease(vault, site)
    wait_until(lambda: vault.state == "stale", "the lease ends")


def statement(key, claims, kind="keystored-revocation+jwt", algorithm="ES256"):
    """A compact JWS. With no key, its signature is empty."""

    def encode(data):
        return base64.urlsafe_b64encode(data).decode().rstrip("=")

    signed = ".".join(encode(json.dumps(part).encode()) for part in [{"alg": algorithm, "typ": kind}, claims])
    numbers = utils.decode_dss_signature(key.sign(signed.encode(), ec.ECDSA(SHA256()))) if key else []
    return f"{signed}.{encode(b''.join(number.to_bytes(32) for number in numbers))}"


def cheap_record(pin=PIN, **changes):
    """A password manager's PIN record of ROOT_KEY, with few rounds."""
    salt, iv = b"s" * 32, b"\xff" * 16
    key = hashlib.pbkdf2_hmac("sha256", pin.encode(), salt, 1000)
    sealed = Cipher(algorithms.AES(key), modes.CTR(iv)).encryptor().update(ROOT_KEY)
    tag = hmac.digest(key, hashlib.sha256(iv + sealed).digest(), "sha256")
    return {"salt": encode(salt), "rounds": 1000, "pwNorm": 0, "keyMaterial": encode(iv + tag + sealed)} | changes


def revoke(site):
    path = f"/admin/identities/{site.identity}/credentials/deviceauthn?identifier=*"
    site.server.admin("DELETE", path).expect(204)


def add_account(device, name="bob"):
    """Turns the device to a second account, signed in as a new identity."""
    device.site.server.add_identity(f"{name}@example.org")
    device.account = name
    return device.sign_in(email=f"{name}@example.org")
