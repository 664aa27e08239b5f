"""What the tests of gates share: secrets, policies, and calls that wait or race."""

from concurrent.futures import ThreadPoolExecutor

from .client import VarlinkError, decode
from .judges import verify

PASSCODE, NEW_PASSCODE, PIN, WRONG = b"open sesame", b"close barley", b"2468", b"not the secret"

NO_DELAYS = "[Keystore]\nRetryDelays=0s\n"
ALWAYS = {"accessibility": "always"}
WHEN_UNLOCKED = {"accessibility": "whenUnlocked"}
AFTER_FIRST_UNLOCK = {"accessibility": "afterFirstUnlock"}
BY_PASSCODE = {"authentication": {"methods": ["passcode"]}}
BY_PRESENCE = {"authentication": {"methods": ["presence"]}}
BY_LASTING_PRESENCE = {"authentication": {"methods": ["presence"], "validSeconds": 300}}


def create_with_pin(client, alias="key", attempts=3, pin=PIN, **options):
    return client.create(alias, policy={"pinAttempts": attempts}, pin=pin, **options)


def guard_of(daemon):
    """What counts wrong guesses on this daemon's backend while there is room in the chip."""
    return "tpm" if daemon.tpm else "daemon"


def outcome(call, *arguments, **options):
    """`ok`, or the short name of the error that the call gives."""
    try:
        call(*arguments, **options)
    except VarlinkError as error:
        return error.name.rpartition(".")[2]
    return "ok"


def race(daemon, call, count=12):
    """The outcomes of `call(client)` on many connections at once."""
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(lambda client: outcome(call, client), [daemon.connect() for _ in range(count)]))


class PendingSignature:
    """A Sign call on a connection of its own, whose reply is read later."""

    def __init__(self, daemon, key, uid=None, **options):
        self.key = key
        self.client = daemon.connect(uid)
        self.client.send("Sign", alias=key["alias"], message=b"pending", **options)

    def finish(self):
        """Raises unless the reply is a good signature."""
        verify(self.key, b"pending", decode(self.client.receive()["signature"]))
