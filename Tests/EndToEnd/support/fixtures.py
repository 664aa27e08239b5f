"""What the maker of the stored fixtures and their tests must agree on. Old fixtures rely on each of these values."""

import hashlib
import json
import os

import jwt

from .programs import CHECKOUT, program, run

FIXTURES = CHECKOUT / "Tests/Compatibility/fixtures"
# One folder for each version of the format.
KITS = CHECKOUT / "Tests/Compatibility/kits"
# A sealed session token is bound to its server's address, so the port is fixed. It lies below the ephemeral range.
ADDRESS = "127.0.0.1:14433"
MESSAGE, CONTEXT = b"kept for good", b"a context"
# Two chunks of a sealed stream.
DOCUMENT = hashlib.shake_128(b"document").digest(66_000)
CHIP = "tpm2-00.permall"
# This release's key is bound to PCRs into which nothing was measured.
UNMEASURED = "0.1.0"
# The uid that is locked without a passcode, and the attributes of an app's password.
LOCKED_UID, ITEM = 42002, {"service": "mail", "user": "Zoë"}


def release():
    return run(program("keystored"), "--version", text=True).stdout.split()[1]


def notes_in(folder):
    return json.loads((folder / "notes.json").read_text())


def copy(source, target):
    """With the modes that the programs gave, which git does not keep."""
    target.mkdir(mode=0o700, parents=True, exist_ok=True)
    for path in source.iterdir():
        if path.is_dir():
            copy(path, target / path.name)
        else:
            (target / path.name).touch(mode=0o600)
            (target / path.name).write_bytes(path.read_bytes())


def serving_root(daemon):
    """Has a stopped daemon take this process for uid 0, who owns the fixtures' keys."""
    if os.geteuid() != 0:
        command_line = daemon.command_line
        daemon.command_line = lambda: ["unshare", "--map-root-user", *command_line()]
    return daemon


def renew_lease(client, terms, issuer, seconds):
    claims = {"nonce": client.call("BeginLease", terms=terms)["nonce"], "sub": terms["subject"], "iat": 0}
    lease = jwt.encode(claims | {"exp": seconds}, issuer, "ES256", {"typ": "keystored-lease+jwt"})
    client.call("RenewLease", terms=terms, lease=lease)
