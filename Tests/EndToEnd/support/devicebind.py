"""A device that runs `devicebind`, and the site that it signs in to."""

import dataclasses
import itertools
import json

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from .client import decode
from .endorsed import PEM, maker
from .programs import program, run
from .proxy import Proxy
from .relying_party import EMAIL, PASSWORD, configuration

PIN, NEW_PIN, WRONG_PIN = "493817", "758264", "493818"
FAILED, USAGE, REFUSED, NOT_FOUND, UNREACHABLE = range(1, 6)
OPEN_LOGIN, SUBMIT_LOGIN = "GET /self-service/login/api", "POST /self-service/login"
OPEN_SETTINGS, SUBMIT_SETTINGS = "GET /self-service/settings/api", "POST /self-service/settings"
WHOAMI = "GET /sessions/whoami"


class Site:
    """A running server that trusts the private TPM maker alone, with one identity. Devices reach it through `proxy`.

    `others` and `method` are what `configuration` takes. With `is_direct` devices go past the proxy.
    """

    def __init__(self, new_server, others=None, is_direct=False, **method):
        self.proxy = Proxy()
        others = ({} if is_direct else {"serve.public.base_url": self.proxy.url}) | (others or {})
        method = {"tpm_roots": ["roots.pem"], "insecure_allow_relaxed_attestation": False} | method
        self.server = new_server(configuration(others, **method), dev=method["insecure_allow_relaxed_attestation"])
        roots = [authority.certificate.public_bytes(PEM) for authority in (maker().root, maker().issuer)]
        (self.server.folder / "roots.pem").write_bytes(b"".join(roots))
        self.proxy.upstream = self.server.start().url
        self.url = self.server.url if is_direct else self.proxy.url
        self.identity = self.server.add_identity()

    def close(self):
        self.proxy.close()

    @property
    def keys(self):
        return self.server.keys(self.identity)

    def level_of(self, token):
        """The server's own word on a token: `aal1`, `aal2`, or None if it is dead."""
        return self.server.call("GET", "/sessions/whoami", token=token).json.get("authenticator_assurance_level")


@dataclasses.dataclass
class Failure:
    status: int
    name: str
    parameters: dict

    @property
    def words(self):
        return f"{self.parameters.get('reason')}. {self.parameters.get('nextStep')}"


class Home:
    """A home folder and a running daemon, for the program that a subclass's `command_line` names.

    Commands take their secrets by the names of their options: `pin="…"` becomes `--pin-file FILE`.
    """

    def __init__(self, folder, daemon):
        folder.mkdir()
        self.folder = folder
        self.daemon = daemon
        self.environment = {**daemon.environment, "HOME": str(folder)}
        self._numbers = itertools.count()

    def secret_options(self, **secrets):
        options = []
        for name, secret in secrets.items():
            path = self.folder / f"secret-{next(self._numbers)}"
            path.write_bytes(secret if isinstance(secret, bytes) else f"{secret}\n".encode())
            options += [f"--{name.replace('_', '-')}-file", path]
        return options

    def run(self, *arguments, under=(), check=True, input="", text=True, **secrets):
        """Runs a command with no terminal, and under another program if one is named."""
        words = self.command_line(*arguments, **secrets)
        return run(*under, *words, env=self.environment, check=check, start_new_session=True, input=input, text=text)

    def call(self, *arguments, **secrets):
        """The JSON of a command that must succeed."""
        return json.loads(self.run("--json", *arguments, **secrets).stdout)

    def attempt(self, *arguments, **secrets):
        """How a command fails, or None if it succeeds."""
        result = self.run("--json", *arguments, check=False, **secrets)
        assert result.returncode in range(6), result
        if result.returncode == 0:
            return None
        assert result.stdout == ""
        error = json.loads(result.stderr.splitlines()[-1])
        return Failure(result.returncode, error["error"].rpartition(".")[2], error["parameters"])

    def fails(self, status, name, *arguments, **secrets):
        failure = self.attempt(*arguments, **secrets)
        assert failure, f"{arguments} succeeded"
        assert (failure.status, failure.name) == (status, name), failure
        return failure


class Device(Home):
    """Runs `devicebind`. `account` may be changed between commands."""

    def __init__(self, folder, daemon, site):
        super().__init__(folder, daemon)
        self.site = site
        self.account = "default"
        self.state_folder = folder / ".local/state/devicebind"

    def command_line(self, *arguments, **secrets):
        return [program("devicebind"), "--account", self.account, *arguments, *self.secret_options(**secrets)]

    def sign_in(self, *options, email=EMAIL, password=PASSWORD, **secrets):
        self.call("--server", self.site.url, *options, "signin", email, password=password, **secrets)
        return self

    def enroll(self, *options, pin=PIN):
        """Enrols with a PIN, and returns the key's id."""
        return self.call("enroll", *options, pin=pin)["client_key_id"]

    def assert_logs_in(self, pin=PIN):
        assert self.call("login", pin=pin)["authenticator_assurance_level"] == "aal2"
        assert self.level == "aal2"

    @property
    def token(self):
        return self.call("token")["session_token"]

    @property
    def level(self):
        return self.site.level_of(self.token)

    @property
    def state_file(self):
        return self.state_folder / f"{self.account}.json"

    @property
    def state(self):
        return json.loads(self.state_file.read_text())

    @property
    def key_id(self):
        return self.state["key"]["id"]

    def stored_files(self):
        """The state folder by file name, without the empty files that locking leaves."""
        return {path.name: path.read_bytes() for path in self.state_folder.glob("*") if path.stat().st_size}

    @property
    def roles(self):
        """What each key in the keystore is for, in order: `pin`, `session` or `sign`."""
        return sorted(alias.rpartition("/")[2].partition("-")[0] for alias in self.daemon.client.aliases())

    def inner_layer(self, key=None):
        """What the keystore makes of the sealed PIN secret in a record, by default the present one."""
        key = key or self.state["key"]
        blob = key["pin"]
        parameters = [decode(blob["salt"]).hex(), decode(blob["iv"]).hex()]
        parameters += [str(blob[name]) for name in ["memoryKiB", "passes", "lanes"]]
        context = " ".join(["devicebind/pin/v1", key["id"], *parameters]).encode()
        return self.daemon.client.unseal(blob["alias"], decode(blob["sealed"]), context=context)

    def open_secret(self, pin=PIN):
        """The key that a PIN gives and the secret that it opens, as OpenSSL works them out."""
        blob = self.state["key"]["pin"]
        costs = {"memory_cost": blob["memoryKiB"], "iterations": blob["passes"], "lanes": blob["lanes"]}
        key = Argon2id(salt=decode(blob["salt"]), length=32, **costs).derive(pin.encode())
        return key, Cipher(algorithms.AES(key), modes.CTR(decode(blob["iv"]))).decryptor().update(self.inner_layer())


def nonce_node(flow):
    (node,) = [node for node in flow["ui"]["nodes"] if node["attributes"]["name"] == "deviceauthn_nonce"]
    return node["attributes"]


def routes(requests):
    return [request.route for request in requests]
