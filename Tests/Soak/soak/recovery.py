"""Kits that are exported under load and read by the tests' own reader, and a restore into a second daemon."""

import contextlib
from random import Random

from support.client import RECOVERY
from support.gates import PASSCODE
from support.kit import Code

from .clients import SoakClient
from .secrets import ABSENT, SecretUser
from .tally import Promise
from .world import LOST, OK, World

# A recoverable key and a secret that each account has from the start, and that nobody changes.
KEPT = "kept"


class Exporter(SoakClient):
    pause = 1

    def step(self) -> None:
        if not self.account.code or self.random.random() < 0.25:
            self._renew_code()
        if not self.account.code:
            return
        outcome, state = self.call(f"{RECOVERY}.GetRecoveryState")
        if outcome != OK:
            return
        # An account has too few records for a second page.
        outcome, page = self.call(f"{RECOVERY}.Export", head=state["head"])
        if outcome != OK:
            return
        records = Code(self.account.code).read([state["head"], *page["lines"]])
        [(value, _)] = self.account.secrets[KEPT]
        is_whole = records["secret", KEPT]["values"] == [value]
        is_whole &= records["key", KEPT]["facts"]["id"] == self.account.ledger[KEPT]["id"]
        is_whole &= not records["key", "plain/tpm"]["values"]
        self.tally.check(Promise.KITS, is_whole, f"the kit of uid {self.account.uid} has the wrong copies")
        self.tally.count("kits exported")

    def _renew_code(self) -> None:
        outcome, reply = self.call(f"{RECOVERY}.NewCode", passcode=PASSCODE if self.account.has_passcode else None)
        if outcome == OK and self.account.code:
            self.tally.count("recovery codes replaced")
        if outcome in (OK, LOST):
            self.account.code = reply.get("recoveryCode")


def move_to_the_spare(world: World, random: Random) -> None:
    """For settled ledgers. Restores each kit on a daemon with no TPM, which must then give the first one's results."""
    first, spare = world.daemon, world.spare.start()
    for account in world.crowded:
        with first.connect(account.uid) as old, spare.connect(account.uid) as new:
            code = account.code or old.new_code(PASSCODE if account.has_passcode else None)
            if account.has_passcode:
                new.set_passcode(PASSCODE)
            report = new.restore(old.kit(), code)
            keys = [key for key in account.ledger.values() if key and key["recoverable"]]
            secrets = {name for name, states in account.secrets.items() if states != {ABSENT}}
            is_whole = report["complete"] and not report["failed"] and new.secrets().keys() == secrets
            is_whole &= {key["alias"]: key["id"] for key in new.keys()} == {key["alias"]: key["id"] for key in keys}
            world.tally.check(Promise.KITS, is_whole, f"uid {account.uid} got back {report}")
        world.daemon = spare
        try:
            with contextlib.closing(SecretUser(world, account, random)) as user:
                user.use_records(keys)
        finally:
            world.daemon = first
