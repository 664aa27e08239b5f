"""The PKCS#11 module in this process, through ctypes. Names and numbers are read from p11-kit's header."""

import contextlib
import ctypes
import hashlib
import re
import struct
from ctypes import byref, c_ulong, c_void_p
from pathlib import Path
from types import SimpleNamespace

import pytest
from cryptography.hazmat.primitives.asymmetric.utils import encode_dss_signature

from .programs import program
from .registered import MODULE

_HEADER = Path("/usr/include/p11-kit-1/p11-kit/pkcs11.h").read_text()
_NUMBERS = {name: int(text, 0) for name, text in re.findall(r"#define CK(\w+)\s+\(?(0x\w+?|\d+)UL\)?\n", _HEADER)}
_ERRORS = {number: name[2:] for name, number in _NUMBERS.items() if name.startswith("R_")}
# CK.A_LABEL is CKA_LABEL.
CK = SimpleNamespace(**_NUMBERS)
# The list of version 2.40. Newer headers go on with that of 3.0.
FUNCTION_LIST = re.findall(r"CK_C_(\w+) C_\1;", re.search(r"(?s)struct ck_function_list\s*{.*?}", _HEADER)[0])
# Each function with its parameters.
FUNCTIONS = {
    name: parameters.split(",")
    for name, parameters in re.findall(r"_CK_DECLARE_FUNCTION \(C_(\w+),\s*\((.*?)\)\);", _HEADER, re.DOTALL)
    if name in FUNCTION_LIST
}
UNAVAILABLE = c_ulong(-1).value
SERIAL, WRITABLE = 4, 2
P256 = bytes.fromhex("06082a8648ce3d030107")


class CryptokiError(Exception):
    pass


def fails(name):
    return pytest.raises(CryptokiError, match=f"^{name}$")


class Item(ctypes.Structure):
    """CK_ATTRIBUTE, and CK_MECHANISM, which has the same layout."""

    _fields_ = (("type", c_ulong), ("value", c_void_p), ("size", c_ulong))


def packed(value):
    if isinstance(value, int):
        return struct.pack("?" if isinstance(value, bool) else "L", value)
    return value.encode() if isinstance(value, str) else value


def items(pairs):
    array = (Item * len(pairs))()
    array.buffers = [ctypes.create_string_buffer(packed(value)) for _, value in pairs]
    for item, (number, _), buffer in zip(array, pairs, array.buffers, strict=True):
        item.type, item.value, item.size = number, ctypes.addressof(buffer), len(buffer) - 1
    return array


def template(**attributes):
    return items([(_NUMBERS[f"A_{name}"], value) for name, value in attributes.items()]), len(attributes)


def mechanism(name, parameter=b""):
    return items([(_NUMBERS[f"M_{name}"], parameter)])


def pss(name, salt=None):
    salt = hashlib.new(name).digest_size if salt is None else salt
    return struct.pack("LLl", _NUMBERS[f"M_{name}"], _NUMBERS[f"G_MGF1_{name}"], salt)


def oaep(name="SHA256", mask=None, label_size=0):
    numbers = _NUMBERS["M_" + name.replace("SHA1", "SHA_1")], _NUMBERS[f"G_MGF1_{mask or name}"]
    return mechanism("RSA_PKCS_OAEP", struct.pack("LLLPL", *numbers, 1, 0, label_size))


def as_der(raw):
    half = len(raw) // 2
    return encode_dss_signature(int.from_bytes(raw[:half]), int.from_bytes(raw[half:]))


class Module:
    def __init__(self):
        self.library = ctypes.CDLL(str(program(MODULE)))
        self.call("Initialize", None)
        slot = c_ulong()
        self.call("GetSlotList", 1, byref(slot), byref(c_ulong(1)))
        self.slot = slot.value

    def close(self):
        self.call("Finalize", None)

    def attempt(self, name, *arguments):
        """The name of the return value, without CKR_."""
        words = [c_ulong(word) if isinstance(word, int) else word for word in arguments]
        return _ERRORS[getattr(self.library, f"C_{name}")(*words)]

    def call(self, name, *arguments):
        if (result := self.attempt(name, *arguments)) != "OK":
            raise CryptokiError(result)

    def session(self, flags=SERIAL | WRITABLE):
        handle = c_ulong()
        self.call("OpenSession", self.slot, flags, None, None, byref(handle))
        return Session(self, handle.value)


@contextlib.contextmanager
def loaded(daemon):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("KEYSTORED_SOCKET", str(daemon.socket))
        with contextlib.closing(Module()) as module:
            yield module


class Session:
    def __init__(self, module, handle):
        self.module, self.handle = module, handle

    def attempt(self, name, *arguments):
        return self.module.attempt(name, self.handle, *arguments)

    def call(self, name, *arguments):
        self.module.call(name, self.handle, *arguments)

    def make(self, name, *arguments):
        """Calls a function whose last parameter receives a handle."""
        made = c_ulong()
        self.call(name, *arguments, byref(made))
        return made.value

    def find(self, **attributes):
        self.call("FindObjectsInit", *template(**attributes))
        found, some = [], (c_ulong * 3)()
        while count := self.make("FindObjects", some, len(some)):
            found += some[:count]
        self.call("FindObjectsFinal")
        return found

    def private_key(self, label):
        [handle] = self.find(CLASS=CK.O_PRIVATE_KEY, LABEL=label)
        return handle

    def public_key(self, label):
        [handle] = self.find(CLASS=CK.O_PUBLIC_KEY, LABEL=label)
        return handle

    def create(self, **attributes):
        return self.make("CreateObject", *template(**attributes))

    def set(self, handle, **attributes):
        self.call("SetAttributeValue", handle, *template(**attributes))

    def read(self, handle, name):
        item = Item(_NUMBERS[f"A_{name}"])
        self.call("GetAttributeValue", handle, byref(item), 1)
        buffer = ctypes.create_string_buffer(item.size)
        item.value = ctypes.addressof(buffer)
        self.call("GetAttributeValue", handle, byref(item), 1)
        return buffer.raw

    def generate(self, name, public, private):
        """Returns the private key."""
        arguments = (mechanism(name), *template(**public), *template(**private), byref(c_ulong()))
        return self.make("GenerateKeyPair", *arguments)

    def finish(self, name, *arguments):
        signature, size = ctypes.create_string_buffer(512), c_ulong(512)
        self.call(name, *arguments, signature, byref(size))
        return signature.raw[: size.value]

    def sign(self, key, data, name="ECDSA_SHA256", parameter=b"", pin=None):
        """A list of parts is signed part by part."""
        self.call("SignInit", mechanism(name, parameter), key)
        if pin:
            self.call("Login", CK.U_CONTEXT_SPECIFIC, pin, len(pin))
        if not isinstance(data, list):
            return self.finish("Sign", data, len(data))
        for part in data:
            self.call("SignUpdate", part, len(part))
        return self.finish("SignFinal")

    def verify(self, key, data, signature, name="ECDSA_SHA256", parameter=b""):
        self.call("VerifyInit", mechanism(name, parameter), key)
        if not isinstance(data, list):
            return self.call("Verify", data, len(data), signature, len(signature))
        for part in data:
            self.call("VerifyUpdate", part, len(part))
        return self.call("VerifyFinal", signature, len(signature))

    def encrypt(self, key, data, how=None):
        self.call("EncryptInit", how or oaep(), key)
        return self.finish("Encrypt", data, len(data))

    def decrypt(self, key, data, how=None, pin=None):
        self.call("DecryptInit", how or oaep(), key)
        if pin:
            self.call("Login", CK.U_CONTEXT_SPECIFIC, pin, len(pin))
        return self.finish("Decrypt", data, len(data))

    def derive(self, key, point, kdf=CK.D_NULL, **attributes):
        buffer = ctypes.create_string_buffer(point)
        parameter = struct.pack("LLPLP", kdf, 0, 0, len(point), ctypes.addressof(buffer))
        return self.make("DeriveKey", mechanism("ECDH1_DERIVE", parameter), key, *template(**attributes))
