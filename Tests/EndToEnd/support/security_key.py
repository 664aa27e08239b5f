"""Stands in for OpenSSH's ssh-sk-helper, with a token that holds one resident Ed25519 key."""

import hashlib
import struct
import sys

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from support.ssh_agent import split, strings

TYPE, APPLICATION, USER_PRESENT = b"sk-ssh-ed25519@openssh.com", b"ssh:", b"\x01"
SIGN, ENROLL, LOAD_RESIDENT = 1, 2, 3

key = ed25519.Ed25519PrivateKey.from_private_bytes(bytes(32))
point = key.public_key().public_bytes(serialization.Encoding.Raw, serialization.PublicFormat.Raw)
private = strings(TYPE, point, APPLICATION) + USER_PRESENT + strings(b"handle", b"")

request = sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(4), "big"))
# A version, the kind of request, and five bytes about logging come first.
kind = int.from_bytes(request[1:5], "big")
if kind == SIGN:
    # The key, the provider and the message. What follows them is zeros, which read as empty strings.
    message = split(request[10:])[2]
    tail = USER_PRESENT + struct.pack(">I", 7)
    signature = key.sign(hashlib.sha256(APPLICATION).digest() + tail + hashlib.sha256(message).digest())
    fields = strings(strings(TYPE, signature) + tail)
else:
    fields = {ENROLL: strings(private, b""), LOAD_RESIDENT: strings(private, b"", b"user")}[kind]
sys.stdout.buffer.write(strings(request[:5] + fields))
