"""A running `keystorectl ssh-agent`, and a client for it that shares no code with the product."""

import base64
import contextlib
import hashlib
import socket
import struct
import subprocess
import sys

from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, padding, utils

from .client import accepts_connections, connect, decode
from .gates import PASSCODE
from .programs import CHECKOUT, DEADLINE, end_process, program, run, wait_until
from .recipes import run_recipe

FAILURE, SUCCESS, EXTENSION_FAILURE = b"\x05", b"\x06", b"\x1c"
RSA_SHA256, RSA_SHA512 = 2, 4
ALGORITHMS = ["p256", "p384", "rsa2048", "rsa3072", "rsa4096", "ed25519"]


def strings(*values):
    return b"".join(struct.pack(">I", len(value)) + value for value in values)


LIST = b"\x0b"
BIND = b"\x1b" + strings(b"session-bind@openssh.com")


def split(data):
    """The strings that make up all of `data`."""
    values = []
    while data:
        end = 4 + int.from_bytes(data[:4], "big")
        assert end <= len(data)
        values.append(data[4:end])
        data = data[end:]
    return values


def mpint(number):
    return number.to_bytes(number.bit_length() // 8 + 1, "big")


def public_key(key):
    return serialization.load_der_public_key(decode(key["publicKey"]))


def ssh_line(public):
    return public.public_bytes(serialization.Encoding.OpenSSH, serialization.PublicFormat.OpenSSH).decode()


def blob_of(key):
    return decode(ssh_line(public_key(key)).split()[1])


def sign_request(blob, data, flags=0):
    return b"\x0d" + strings(blob, data) + struct.pack(">I", flags)


class Host:
    def __init__(self):
        self.key = ed25519.Ed25519PrivateKey.generate()
        self.line = ssh_line(self.key.public_key())
        self.blob = decode(self.line.split()[1])
        self.name = "the host SHA256:" + base64.b64encode(hashlib.sha256(self.blob).digest()).decode().rstrip("=")

    def bind(self, session=b"session", forwarding=False, signed=None):
        signature = strings(b"ssh-ed25519", self.key.sign(signed or session))
        return BIND + strings(self.blob, session, signature) + bytes([forwarding])


def login(session=b"session", user=b"me", host=None):
    method = b"publickey-hostbound-v00@openssh.com" if host else b"publickey"
    head = strings(session) + b"\x32" + strings(user, b"ssh-connection", method) + b"\x01"
    return head + strings(b"ssh-ed25519", b"key", *([host.blob] if host else []))


def document(namespace):
    return b"SSHSIG" + strings(namespace, b"", b"sha512", bytes(64))


def verify(public, data, signature):
    """Raises unless the signature is good and its numbers are in their shortest form. Returns its algorithm."""
    name, value = split(signature)
    if name.startswith(b"ecdsa-"):
        assert name == b"ecdsa-sha2-nistp%d" % public.key_size
        r, s = (int.from_bytes(number, "big", signed=True) for number in split(value))
        assert value == strings(mpint(r), mpint(s))
        digest = hashes.SHA256() if public.key_size == 256 else hashes.SHA384()
        public.verify(utils.encode_dss_signature(r, s), data, ec.ECDSA(digest))
    elif name == b"ssh-ed25519":
        public.verify(value, data)
    else:
        assert len(value) * 8 == public.key_size
        digest = {b"rsa-sha2-256": hashes.SHA256(), b"rsa-sha2-512": hashes.SHA512()}[name]
        public.verify(value, data, padding.PKCS1v15(), digest)
    return name.decode()


class AgentClient:
    def __init__(self, connection):
        self.socket = connection
        self.socket.settimeout(DEADLINE)
        self._input = connection.makefile("rb")

    def close(self):
        self._input.close()
        self.socket.close()

    def send(self, message):
        self.socket.sendall(strings(message))

    def receive(self):
        """The next reply, or None if the agent has hung up."""
        try:
            header = self._input.read(4)
        except ConnectionResetError:
            return None
        return self._input.read(int.from_bytes(header, "big")) if header else None

    def ask(self, message):
        try:
            self.send(message)
        except (BrokenPipeError, ConnectionResetError):
            return None
        return self.receive()

    def keys(self):
        """Each comment with its key, in the agent's order."""
        reply = self.ask(b"\x0b")
        fields = split(reply[5:])
        assert reply[:5] == b"\x0c" + struct.pack(">I", len(fields) // 2)
        return {comment.decode(): blob for blob, comment in zip(fields[::2], fields[1::2], strict=True)}

    def signature(self):
        reply = self.receive()
        assert reply[0] == 14, reply
        [signature] = split(reply[1:])
        return signature

    def assert_signs(self, key, data=b"data", flags=0):
        self.send(sign_request(blob_of(key), data, flags))
        return verify(public_key(key), data, self.signature())

    def finish_sending(self):
        self.socket.shutdown(socket.SHUT_WR)


class Agent:
    """The agent of `daemon`, at `socket` once started."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.socket = daemon.folder / "agent"
        self.process = None
        self._log = daemon.folder / "agent.log"
        self._clients = []
        # For the agent alone.
        self.variables = {"HOME": str(daemon.folder), "TMPDIR": str(daemon.folder)}

    @property
    def environment(self):
        return self.daemon.environment | {"SSH_AUTH_SOCK": str(self.socket), "HOME": str(self.daemon.folder)}

    @property
    def log(self):
        return self._log.read_text() if self._log.exists() else ""

    @property
    def known_hosts(self):
        (self.daemon.folder / ".ssh").mkdir(exist_ok=True)
        return self.daemon.folder / ".ssh/known_hosts"

    def start(self, *command, options=()):
        command = command or (program("keystorectl"), "ssh-agent", "--socket", self.socket, *options)
        environment = self.daemon.environment | self.variables
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

        def is_listening():
            assert self.process.poll() is None, self.log
            return accepts_connections(self.socket)

        wait_until(is_listening, "the agent listens")
        return self

    def stop(self):
        self.process.terminate()
        status, self.process = self.process.wait(DEADLINE), None
        return status

    def connect(self, user=None):
        self._clients.append(AgentClient(user.connect(self.socket) if user else connect(self.socket)))
        return self._clients[-1]

    def run(self, *command, **options):
        return run(*command, env=self.environment, text=True, start_new_session=True, **options)

    def close(self):
        """Fails if the agent had died unnoticed."""
        status = self.process.poll() if self.process else None
        for client in self._clients:
            client.close()
        end_process(self.process)
        print(self.log, end="")
        assert status is None, f"the agent ended by itself with status {status}"


def follow(name, agent, folder, replacing=None):
    environment = agent.environment | {"GIT_CONFIG_NOSYSTEM": "1"}
    return run_recipe("ssh.md", name, replacing, env=environment, cwd=folder, text=True)


@contextlib.contextmanager
def started(agent, *command):
    process = subprocess.Popen(command, env=agent.environment, stdin=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        end_process(process)


def approving(agent, *command, prompts=1):
    """Runs a command to its success, and returns the reasons of the prompts that it took."""
    reasons = []
    with agent.daemon.connect().watch_prompts() as prompter, started(agent, *command) as process:
        for _ in range(prompts):
            prompt = prompter.next_prompt()
            reasons.append(prompt["reason"])
            agent.daemon.client.answer(prompt, PASSCODE)
        assert process.wait(DEADLINE) == 0
    return reasons


def key_file(path, *options):
    """Has ssh-keygen make a key, and returns its public half's path."""
    run("ssh-keygen", "-q", *(options or ("-t", "ed25519")), "-N", "", "-C", path.name, "-f", path)
    return path.with_suffix(".pub")


def certify(public, authority, *options):
    """Has the key file `authority` sign a public key's file, and returns the certificate's path."""
    run("ssh-keygen", "-q", "-s", authority, "-I", "test", *options, public)
    return public.with_name(f"{public.stem}-cert.pub")


def set_attributes(client, alias, **values):
    """Each name gets `ssh.` in front."""
    client.call("SetAttributes", alias=alias, attributes={f"ssh.{name}": value for name, value in values.items()})


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return str(path)


def security_key(folder):
    """The variable that makes OpenSSH's programs find a security key."""
    command = f"cd {CHECKOUT}/Tests/EndToEnd && exec {sys.executable} -B -m support.security_key"
    return {"SSH_SK_HELPER": script(folder / "sk-helper", command)}
