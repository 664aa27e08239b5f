"""Making, using and deleting keys, with every result judged and every acknowledgement kept in the ledger."""

from collections.abc import Callable
from random import Random
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec

from support.client import decode
from support.gates import ALWAYS
from support.judges import encrypt, public_key, subject_public_key_info, verify

from .tally import Promise
from .world import IN_DOUBT, LOST, OK, Account, Fields, Line, World

# Whether a reply is right, or None if only a later one can show that.
Judge = Callable[[Fields], bool | None]
_PURPOSES = {"p256": ["sign", "seal", "agree"], "rsa2048": ["sign", "decrypt"], "aes256": ["seal"]}
_ALGORITHMS = ["p256", "p384", "rsa2048", "rsa3072", "ed25519", "aes256", "hmacSha256"]
KINDS = [
    {"algorithm": algorithm, "purpose": purpose, "securityLevel": level}
    for algorithm in _ALGORITHMS
    for purpose in _PURPOSES.get(algorithm, ["sign"])
    for level in (["software"] if algorithm == "ed25519" else ["software", "tpm"])
]


def use_of(key: Fields) -> str:
    """The name under which good uses of such a key are counted."""
    return f"{key['purpose']}: {key['algorithm']}, {key['securityLevel']}"


def verifies(judge: Callable[..., object], *arguments: Any) -> bool:
    try:
        judge(*arguments)
    except (InvalidSignature, AssertionError):
        return False
    return True


class KeyUser(Line):
    def __init__(self, world: World, account: Account, random: Random) -> None:
        super().__init__(world, account)
        self.random, self.tally = random, world.tally

    def key(self, alias: str, **options: Any) -> Any:
        """The key of this alias, made with these options if there is none. None if the daemon cannot say now."""
        ledger = self.account.ledger
        if ledger.get(alias) is IN_DOUBT:
            outcome, reply = self.call("GetKey", "KeyNotFound", alias=alias)
            if outcome not in (OK, "KeyNotFound"):
                return None
            ledger[alias] = reply.get("key")
        if ledger.get(alias) is None:
            # Only the keys that ask for it depend on a lock, so that every other refusal is a breach.
            options["policy"] = ALWAYS | options.get("policy", {})
            outcome, reply = self.call("CreateKey", "KeyExists", alias=alias, **options)
            self.tally.check(Promise.DELETIONS, outcome != "KeyExists", f"{alias} exists")
            if outcome != OK:
                ledger[alias] = IN_DOUBT if outcome in (LOST, "KeyExists") else None
                return None
            ledger[alias] = reply["key"]
            self.tally.count("keys made")
        return ledger[alias]

    def delete(self, alias: str) -> None:
        self.note_deletion(alias, self.call("DeleteKey", "KeyNotFound", alias=alias)[0])

    def note_deletion(self, alias: str, outcome: str) -> None:
        self.tally.check(Promise.KEYS, outcome != "KeyNotFound", f"{alias} was gone before its deletion")
        if outcome in (OK, LOST, "KeyNotFound"):
            self.account.ledger[alias] = IN_DOUBT if outcome == LOST else None
        if outcome == OK:
            self.tally.count("keys deleted")

    def use(self, key: Fields, *expected: str, **options: Any) -> str:
        """Uses the key for its purpose, and returns how that ended."""
        return self.begin(key, **options)(*expected)

    def begin(self, key: Fields, **options: Any) -> Callable[..., str]:
        """Sends the call. The function that it returns takes the expected errors, and finishes it."""
        begin = {"sign": self._sign, "seal": self._seal, "agree": self._agree, "decrypt": self._decrypt}[key["purpose"]]
        is_right = (self._mac if key["algorithm"] == "hmacSha256" else begin)(key, alias=key["alias"], **options)

        def finish(*expected: str) -> str:
            outcome, reply = self.receive("KeyNotFound", *expected)
            self.tally.check(Promise.KEYS, outcome != "KeyNotFound", f"{key['alias']} is gone")
            if outcome == OK and (verdict := is_right(reply)) is not None:
                self.tally.check(Promise.RESULTS, verdict, f"{key['alias']} ({use_of(key)})")
                self.tally.count(use_of(key))
            return outcome

        return finish

    def _data(self) -> bytes:
        """Mostly short, and now and then more than one command of the TPM takes."""
        return self.random.randbytes(self.random.randint(1, 20_000 if self.random.random() < 0.02 else 200))

    def _sign(self, key: Fields, **parameters: Any) -> Judge:
        message, pss = self._data(), False
        digest: Any = None
        if key["algorithm"] != "ed25519":
            digest = self.random.choice([hashes.SHA256, hashes.SHA384, hashes.SHA512])
            parameters["hash"] = digest.name
        if key["algorithm"].startswith("rsa"):
            pss = self.random.random() < 0.5
            parameters["padding"] = "pss" if pss else "pkcs1"
        self.send("Sign", message=message, **parameters)
        return lambda reply: verifies(verify, key, message, decode(reply["signature"]), digest, pss)

    def _mac(self, key: Fields, **parameters: Any) -> Judge:
        """Nobody else has the key, so a MAC is judged by the first one of the same message."""
        message, earlier = self.world.samples.get(key["id"], (self._data(), None))
        self.send("Sign", message=message, **parameters)

        def is_right(reply: Fields) -> bool | None:
            self.world.samples[key["id"]] = (message, earlier or reply)
            return reply == earlier if earlier else None

        return is_right

    def _seal(self, key: Fields, **parameters: Any) -> Judge:
        """Opens what the key sealed last, or seals something anew."""
        if key["id"] in self.world.samples and self.random.random() < 0.7:
            plaintext, context, sealed = self.world.samples[key["id"]]
            self.send("Unseal", sealed=sealed, context=context, **parameters)
            return lambda reply: bool(decode(reply["plaintext"]) == plaintext)
        plaintext, context = self._data(), self.random.randbytes(8)
        self.send("Seal", plaintext=plaintext, context=context, **parameters)
        return lambda reply: self.world.samples.update({key["id"]: (plaintext, context, reply["sealed"])})

    def _agree(self, key: Fields, **parameters: Any) -> Judge:
        own = ec.generate_private_key(ec.SECP256R1())
        self.send("Agree", peerPublicKey=subject_public_key_info(own.public_key()), **parameters)
        return lambda reply: bool(decode(reply["secret"]) == own.exchange(ec.ECDH(), public_key(key)))

    def _decrypt(self, key: Fields, **parameters: Any) -> Judge:
        plaintext = self.random.randbytes(self.random.randint(0, 126))
        digest = self.random.choice(["sha1", "sha256", "sha384", "sha512"])
        self.send("Decrypt", ciphertext=encrypt(key, plaintext, digest), hash=digest, **parameters)
        return lambda reply: bool(decode(reply["plaintext"]) == plaintext)
