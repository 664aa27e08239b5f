"""A running `keystorectl passkeys serve --socket`, python-fido2 as its client, and python-fido2's server as a site."""

import contextlib
import socket
import struct
import subprocess
from concurrent.futures import ThreadPoolExecutor

from fido2.attestation import AttestationType, PackedAttestation
from fido2.client import DefaultClientDataCollector, Fido2Client
from fido2.ctap import CtapError
from fido2.ctap2 import Ctap2
from fido2.hid import CtapHidDevice
from fido2.hid.base import CtapHidConnection, HidDescriptor
from fido2.server import Fido2Server, reject_cross_origin

from .gates import PASSCODE
from .programs import DEADLINE, end_process, program, wait_until

ERR = CtapError.ERR
PING, INIT, CBOR, CANCEL, KEEPALIVE, ERROR = 0x81, 0x86, 0x90, 0x91, 0xBB, 0xBF
HASH = bytes(range(32))
ES256 = [{"type": "public-key", "alg": -7}]


def descriptors(*ids):
    return [{"type": "public-key", "id": credential} for credential in ids]


def status_of(call):
    """The CTAP error with which a call that was started ends, whether or not the client has wrapped it."""
    error = call.exception(DEADLINE)
    assert error, f"it succeeded: {call.result()}"
    return getattr(error, "cause", error).code


class Connection(CtapHidConnection):
    def __init__(self, path):
        self.socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self.socket.settimeout(DEADLINE)
        self.socket.connect(str(path))

    def read_packet(self):
        return self.socket.recv(128)

    def write_packet(self, data):
        self.socket.send(data)

    def close(self):
        self.socket.close()

    def open_channel(self):
        self.send(0xFFFFFFFF, INIT, b"a nonce!")
        return int.from_bytes(self.receive()[2][8:12])

    def send(self, channel, command, payload=b""):
        self.write_packet(struct.pack(">IBH57s", channel, command, len(payload), payload))
        for number, start in enumerate(range(57, len(payload), 59)):
            self.write_packet(struct.pack(">IB59s", channel, number, payload[start:]))

    def receive(self, skipping=KEEPALIVE):
        """The next message's channel, command and payload."""
        channel, command, size, payload = struct.unpack(">IBH57s", self.read_packet())
        while len(payload) < size:
            payload += self.read_packet()[5:]
        return self.receive() if command == skipping else (channel, command, payload[:size])


class Authenticator:
    """Made stopped, for a user who has a passcode and a prompter, which the test plays."""

    def __init__(self, daemon):
        self.daemon = daemon
        self.socket = daemon.folder / "passkeys"
        self.process = None
        self._cleanup = contextlib.ExitStack()
        self._calls = ThreadPoolExecutor()
        if not daemon.client.state()["hasPasscode"]:
            daemon.client.set_passcode(PASSCODE)
        self.prompter = daemon.connect().watch_prompts()

    def start(self):
        with open(self.daemon.folder / "passkeys.log", "wb") as log:
            self.process = subprocess.Popen(
                [program("keystorectl"), "passkeys", "serve", "--socket", self.socket],
                env=self.daemon.environment,
                stdin=subprocess.DEVNULL,
                stderr=log,
            )
        wait_until(lambda: "listening" in self.log or self.process.poll() is not None, "the authenticator listens")
        return self

    def close(self):
        status = self.process.poll() if self.process else None
        end_process(self.process)
        self._cleanup.close()
        self._calls.shutdown()
        assert status is None, f"the authenticator ended by itself with status {status}: {self.log}"

    @property
    def log(self):
        return (self.daemon.folder / "passkeys.log").read_text()

    def connect(self):
        return self._cleanup.enter_context(contextlib.closing(Connection(self.socket)))

    def device(self):
        return CtapHidDevice(HidDescriptor(str(self.socket), 0, 0, 64, 64, None, None), self.connect())

    def ctap(self):
        return Ctap2(self.device())

    def begin(self, call, *arguments, **options):
        """Starts a call that may wait for the user."""
        return self._calls.submit(call, *arguments, **options)

    def allow(self):
        """Approves the next prompt by whatever it takes, and returns it."""
        prompt = self.prompter.next_prompt()
        if "passcode" in prompt["methods"]:
            self.daemon.client.answer(prompt, PASSCODE)
        else:
            self.daemon.client.approve(prompt)
        return prompt

    def deny(self):
        prompt = self.prompter.next_prompt()
        self.daemon.client.answer(prompt)
        return prompt

    def register(self, site, name="alice", user_id=b"1", discoverable=True):
        """Makes a passkey in plain CTAP, and returns its credential."""
        user, options = {"id": user_id, "name": name}, {"rk": discoverable}
        call = self.begin(self.ctap().make_credential, HASH, {"id": site}, user, ES256, options=options)
        self.allow()
        return call.result(DEADLINE).auth_data.credential_data


def _check_self_attestation(attestation, client_data_hash):
    assert attestation.fmt == "packed"
    result = PackedAttestation().verify(attestation.att_stmt, attestation.auth_data, client_data_hash)
    assert result.attestation_type == AttestationType.SELF


class Site:
    """A site that demands a verified user, and a browser on its page."""

    def __init__(self, authenticator, name="example.com"):
        self.authenticator = authenticator
        self.server = Fido2Server(
            {"id": name, "name": name},
            attestation="direct",
            verify_attestation=_check_self_attestation,
            verify_top_origin=reject_cross_origin,
        )
        self.browser = Fido2Client(authenticator.device(), DefaultClientDataCollector(f"https://{name}"))
        self.accounts = {}

    def begin_registration(self, name, discoverable=True, excluding=(), **options):
        def register():
            request, state = self.server.register_begin(
                {"id": name.encode(), "name": name},
                credentials=excluding,
                resident_key_requirement="required" if discoverable else "discouraged",
                user_verification="required",
            )
            data = self.server.register_complete(state, self.browser.make_credential(request.public_key, **options))
            self.accounts[name] = data.credential_data
            return data

        return self.authenticator.begin(register)

    def register(self, name, **options):
        call = self.begin_registration(name, **options)
        self.authenticator.allow()
        return call.result(DEADLINE)

    def begin_login(self, name=None, **options):
        """Its result is the account that the site lets in, and the response."""

        def log_in():
            allowed = [self.accounts[name]] if name else None
            request, state = self.server.authenticate_begin(allowed, user_verification="required")
            selection = self.browser.get_assertion(request.public_key, **options)
            assert len(selection.get_assertions()) == 1
            response = selection.get_response(0)
            credential = self.server.authenticate_complete(state, list(self.accounts.values()), response)
            return next(name for name, known in self.accounts.items() if known == credential), response.response

        return self.authenticator.begin(log_in)

    def log_in(self, name=None):
        call = self.begin_login(name)
        self.authenticator.allow()
        return call.result(DEADLINE)[0]
