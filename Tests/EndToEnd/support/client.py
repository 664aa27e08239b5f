"""A Varlink client that shares no code with the product."""

import base64
import contextlib
import fcntl
import json
import socket
import struct
import termios

import pytest

from .programs import DEADLINE, wait_until

KEYS = "io.keystored.Keys"
USER = "io.keystored.User"
ATTESTATION = "io.keystored.Attestation"
SECRETS = "io.keystored.Secrets"
RECOVERY = "io.keystored.Recovery"
SERVICE = "org.varlink.service"
_USER_ERRORS = {"PasscodeBlocked", "PromptNotFound", "WrongPasscode", "WrongRecoveryCode"}
_ATTESTATION_ERRORS = {"AttestationKeyNotCertified", "CredentialRejected"}
_SERVICE_ERRORS = {
    "InterfaceNotFound",
    "InvalidParameter",
    "MethodNotFound",
    "MethodNotImplemented",
    "PermissionDenied",
}


def encode(data):
    return base64.b64encode(data).decode()


def decode(text):
    return base64.b64decode(text, validate=True)


def frame(method, more=False, **parameters):
    """One call as it goes on the wire. Bytes become base64, and a bare method name is one of io.keystored.Keys."""
    call = {"method": method if "." in method else f"{KEYS}.{method}", "parameters": parameters}
    if more:
        call["more"] = True
    return json.dumps(call, default=encode).encode() + b"\0"


class VarlinkError(Exception):
    def __init__(self, name, parameters):
        super().__init__(f"{name} {parameters}")
        self.name = name
        self.parameters = parameters


def _qualified(error):
    if "." in error:
        return error
    if error.startswith("Secret"):
        return f"{SECRETS}.{error}"
    if error in ("KitDamaged", "RecoveryCodeNotSet"):
        return f"{RECOVERY}.{error}"
    if error in _ATTESTATION_ERRORS:
        return f"{ATTESTATION}.{error}"
    return f"{SERVICE if error in _SERVICE_ERRORS else USER if error in _USER_ERRORS else KEYS}.{error}"


@contextlib.contextmanager
def refused(*names, **parameters):
    """Expects one of the named errors, with at least these parameters. Yields pytest's record of the exception."""
    expected = [_qualified(name) for name in names]
    with pytest.raises(VarlinkError) as caught:
        yield caught
    assert caught.value.name in expected, caught.value
    assert {name: caught.value.parameters.get(name) for name in parameters} == parameters, caught.value


def connect(path):
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(path))
    except OSError:
        connection.close()
        raise
    return connection


def accepts_connections(path):
    try:
        connect(path).close()
    except (FileNotFoundError, ConnectionRefusedError):
        return False
    return True


class Client:
    """One connection. An error reply raises VarlinkError, and a closed connection ConnectionError."""

    def __init__(self, connection):
        self.socket = connection
        self.socket.settimeout(DEADLINE)
        self._received = bytearray()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.socket.close()

    def send(self, method, **parameters):
        self.socket.sendall(frame(method, **parameters))

    def wait_until_read(self):
        """Returns once the daemon has taken everything sent so far off the socket."""

        def unread():
            return struct.unpack("i", fcntl.ioctl(self.socket, termios.TIOCOUTQ, bytes(4)))[0]

        wait_until(lambda: unread() == 0, "the daemon reads the call")

    @property
    def has_read_ahead(self):
        """Whether a whole reply waits here, where polling the socket does not show it."""
        return 0 in self._received

    def receive(self):
        while (end := self._received.find(0)) < 0:
            chunk = self.socket.recv(1 << 20)
            if not chunk:
                raise ConnectionResetError("the daemon closed the connection")
            self._received += chunk
        reply = json.loads(self._received[:end].decode())
        del self._received[: end + 1]
        if "error" in reply:
            raise VarlinkError(reply["error"], reply.get("parameters", {}))
        return reply.get("parameters", {})

    def exchange(self, data):
        """Sends bytes as they are and reads one reply, which may come just before the daemon hangs up."""
        with contextlib.suppress(BrokenPipeError, ConnectionResetError):
            self.socket.sendall(data)
        return self.receive()

    def call(self, method, **parameters):
        return self.exchange(frame(method, **parameters))

    def status(self):
        return self.call("GetStatus")

    def create(self, alias, algorithm="p256", **options):
        return self.call("CreateKey", alias=alias, algorithm=algorithm, **options)["key"]

    def get(self, alias, **options):
        return self.call("GetKey", alias=alias, **options)["key"]

    def delete(self, alias, **options):
        return self.call("DeleteKey", alias=alias, **options)

    def rename(self, alias, new, **options):
        return self.call("RenameKey", alias=alias, newAlias=new, **options)["key"]

    def restrict(self, alias, policy, **options):
        return self.call("RestrictKey", alias=alias, policy=policy, **options)["key"]

    def set_attributes(self, alias, attributes, **options):
        return self.call("SetAttributes", alias=alias, attributes=attributes, **options)["key"]

    def keys(self, **options):
        """Every key, through as many pages as it takes."""
        page = self.call("ListKeys", **options)
        keys = page["keys"]
        while page.get("next") is not None:
            page = self.call("ListKeys", after=page["next"], **options)
            keys += page["keys"]
        return keys

    def aliases(self, **options):
        return [key["alias"] for key in self.keys(**options)]

    def sign(self, alias, message, **options):
        return decode(self.call("Sign", alias=alias, message=message, **options)["signature"])

    def seal(self, alias, plaintext, **options):
        return decode(self.call("Seal", alias=alias, plaintext=plaintext, **options)["sealed"])

    def unseal(self, alias, sealed, **options):
        return decode(self.call("Unseal", alias=alias, sealed=sealed, **options)["plaintext"])

    def agree(self, alias, peer, **options):
        return decode(self.call("Agree", alias=alias, peerPublicKey=peer, **options)["secret"])

    def decrypt(self, alias, ciphertext, **options):
        return decode(self.call("Decrypt", alias=alias, ciphertext=ciphertext, **options)["plaintext"])

    def set_secret(self, name, value=None, **options):
        return self.call(f"{SECRETS}.SetSecret", name=name, value=value, **options)["secret"]

    def secret(self, name, **options):
        return decode(self.call(f"{SECRETS}.GetSecret", name=name, **options)["value"])

    def describe_secret(self, name, **options):
        return self.call(f"{SECRETS}.DescribeSecret", name=name, **options)["secret"]

    def delete_secret(self, name, **options):
        return self.call(f"{SECRETS}.DeleteSecret", name=name, **options)

    def secrets(self, **options):
        """Every secret by its name, through as many pages as it takes."""
        found, after = {}, None
        while True:
            page = self.call(f"{SECRETS}.ListSecrets", after=after, **options)
            found |= {secret["name"]: secret for secret in page["secrets"]}
            if (after := page.get("next")) is None:
                return found

    def new_code(self, passcode=None):
        return self.call(f"{RECOVERY}.NewCode", passcode=passcode)["recoveryCode"]

    def kit(self, **source):
        """The lines of the caller's kit, or of the one that FindKit has named. None without a code."""
        if not (source := source or {"head": self.call(f"{RECOVERY}.GetRecoveryState").get("head")})["head"]:
            return None
        lines, after = [source["head"]], None
        while True:
            page = self.call(f"{RECOVERY}.Export", after=after, **source)
            lines += page["lines"]
            if (after := page.get("next")) is None:
                return lines

    def restore(self, kit, code, **options):
        """For a kit that fits one call."""
        return self.call(f"{RECOVERY}.Restore", recoveryCode=code, head=kit[0], lines=kit[1:], **options)

    def endorsement(self, scope):
        return self.call(f"{ATTESTATION}.GetEndorsement", scope=scope)

    def certify(self, answer):
        return self.call(f"{ATTESTATION}.CertifyAttestationKey", **answer)

    def attest_tpm(self, alias, challenge, scope, **options):
        reply = self.call(f"{ATTESTATION}.AttestTPM", alias=alias, challenge=challenge, scope=scope, **options)
        return decode(reply["attestationObject"])

    def attest_x509(self, alias, challenge):
        reply = self.call(f"{ATTESTATION}.AttestX509", alias=alias, challenge=challenge)
        return [decode(certificate) for certificate in reply["certificates"]]

    def state(self, **options):
        return self.call(f"{USER}.GetState", **options)

    def lock(self, **options):
        return self.call(f"{USER}.Lock", **options)

    def unlock(self, passcode=None, **options):
        return self.call(f"{USER}.Unlock", passcode=passcode, **options)

    def set_passcode(self, passcode, **options):
        """Returns the new recovery code, if there is one."""
        return self.call(f"{USER}.SetPasscode", passcode=passcode, **options).get("recoveryCode")

    def answer(self, prompt, passcode=None):
        """Approves the prompt with a passcode, and refuses it without."""
        return self.call(f"{USER}.AnswerPrompt", id=prompt["id"], passcode=passcode)

    def approve(self, prompt):
        return self.call(f"{USER}.AnswerPrompt", id=prompt["id"], approve=True)

    def events(self, **options):
        return self.call(f"{USER}.ListEvents", **options)["events"]

    def watch_state(self):
        """Gives this connection over to WatchState. `receive` reads each state, starting with the present one."""
        self.send(f"{USER}.WatchState", more=True)
        return self

    def watch_prompts(self, **options):
        """Gives this connection over to WatchPrompts, and returns once it is registered."""
        first = self.call(f"{USER}.WatchPrompts", more=True, **options)
        assert not any(first.values()), first
        return self

    def next_prompt(self):
        """The next prompt that opens on a watching connection, past any that end."""
        while not (prompt := self.receive().get("prompt")):
            pass
        return prompt

    def next_ended(self):
        """The id of the next prompt that ends on a watching connection, past any that open."""
        while not (ended := self.receive().get("ended")):
            pass
        return ended
