"""A keystored on swtpm as a device that speaks to the server without `devicebind`."""

import json

from .client import ATTESTATION, decode, encode
from .endorsed import PEM
from .gates import BY_PASSCODE, PASSCODE
from .phones import Phone
from .relying_party import configuration


class Laptop(Phone):
    """A `platform` key asks for the passcode at each use."""

    def __init__(self, daemon, scope, level="pin", alias="key", policy=BY_PASSCODE):
        super().__init__(level, "A laptop")
        self.daemon, self.scope, self.alias = daemon, scope, alias
        self.id = daemon.client.create(alias, policy=policy if level == "platform" else {})["id"]
        self.prompter = daemon.connect().watch_prompts() if level == "platform" else None

    def use_key(self, method, **arguments):
        caller = self.daemon.connect()
        caller.send(method, alias=self.alias, **arguments)
        if self.prompter:
            self.daemon.client.answer(self.prompter.next_prompt(), PASSCODE)
        return caller.receive()

    def evidence(self, challenge):
        reply = self.use_key(f"{ATTESTATION}.AttestTPM", challenge=challenge, scope=self.scope)
        return {"attestation_tpm": reply["attestationObject"]}

    def sign(self, message):
        return decode(self.use_key("Sign", message=message)["signature"])


def strict(**method):
    return configuration(insecure_allow_relaxed_attestation=None, tpm_roots=["roots.pem"], **method)


def trust(server, *authorities):
    (server.folder / "roots.pem").write_bytes(b"".join(each.certificate.public_bytes(PEM) for each in authorities))
    return server


def ask_to_certify(server, daemon, token, scope=None):
    body = json.dumps(daemon.client.endorsement(scope or server.url), default=encode).encode()
    return server.call("POST", "/device/attestation-key", body, token)
