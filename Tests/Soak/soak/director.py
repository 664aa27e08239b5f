"""Everything that happens to the daemon. One thread does it all, so the state after each event is known."""

import signal
import time
from random import Random

from support.client import USER
from support.gates import ALWAYS, BY_PASSCODE, PASSCODE, WHEN_UNLOCKED
from support.programs import wait_until

from .clients import PASSING
from .keys import KINDS
from .recovery import KEPT
from .secrets import ASKING, SecretUser
from .tally import Promise
from .world import IN_DOUBT, OK, World

_FAULTS = ["MaxKey=1\n", "MaxConnections=-1\n", "[App\n", "RequireSecurityLevel=paper\n", "\0"]


class Died(Exception):
    pass


class Director:
    def __init__(self, world: World, random: Random) -> None:
        self.world, self.random, self.tally, self.daemon = world, random, world.tally, world.daemon
        self.users = [SecretUser(world, account, random) for account in world.accounts]
        self._crowded = [user for user in self.users if user.account in world.crowded]

    def set_the_stage(self) -> None:
        self.daemon.set_policy(self.world.policy()).start()
        for number, kind in enumerate(KINDS):
            user = self._crowded[number % len(self._crowded)]
            user.account.plain_keys.append(user.key(f"plain/{number}", **kind))
        for user in self.users:
            account = user.account
            if account.has_passcode:
                user.call(f"{USER}.SetPasscode", passcode=PASSCODE, requireTPMGuard=True)
            for level in ["software", "tpm"]:
                p256 = {"algorithm": "p256", "securityLevel": level}
                account.plain_keys.append(user.key(f"plain/{level}", **p256))
                for purpose in ["sign", "agree"]:
                    key = user.key(f"lockable/{level}/{purpose}", purpose=purpose, policy=WHEN_UNLOCKED, **p256)
                    account.lockable_keys.append(key)
                if account.has_passcode:
                    account.asking_keys.append(user.key(f"asking/{level}", policy=BY_PASSCODE, **p256))
            user.key(KEPT, algorithm="p256", recoverable=True)
            user.set_secret(KEPT, ALWAYS)
            if account.has_passcode:
                user.set_secret(ASKING, ALWAYS | BY_PASSCODE)
        for algorithm in ["p256", "p384", "rsa2048", "ed25519"]:
            self.world.root.ssh_keys.append(self.users[0].key(f"ssh/{algorithm}", algorithm=algorithm))

    def hang_up(self) -> None:
        for user in self.users:
            user.close()
        self.daemon.client.close()

    def check_alive(self) -> None:
        programs = {
            "keystored": self.daemon,
            "the agent": self.world.agent,
            "the authenticator": self.world.authenticator,
        }
        for name, program in programs.items():
            if process := program.process:
                self.tally.check(Promise.ALIVE, process.poll() is None, f"{name} ended with {process.returncode}")
                if process.returncode is not None:
                    raise Died

    def turn_lock(self) -> None:
        user = self.random.choice(self._crowded)
        account = user.account
        locks = account.locked.watch()() == {False}
        account.locked.set(None)
        secret = {"passcode": PASSCODE} if account.has_passcode and not locks else {}
        if user.call(f"{USER}.{'Lock' if locks else 'Unlock'}", **secret)[0] == OK:
            account.locked.set(locks)
            self.tally.count("locks" if locks else "unlocks")

    def reload(self) -> None:
        self.daemon.set_policy(self.world.policy(guards=self.random.choice([8, 16, 24])))
        self._reload("Reloaded the policy.")
        self.tally.count("policy reloads")

    def reload_faulty(self) -> None:
        """The part of the file that has no fault would let everyone in."""
        self.daemon.set_policy("[Keystore]\nAllowGroups=\n" + self.random.choice(_FAULTS))
        self._reload("the old one stays in force.")
        self.daemon.set_policy(self.world.policy())
        self.tally.count("faulty policy reloads")

    def _reload(self, answer: str) -> None:
        before = self.daemon.log.count(answer)
        self.daemon.process.send_signal(signal.SIGHUP)

        def has_answered() -> bool:
            self.check_alive()
            return bool(self.daemon.log.count(answer) > before)

        wait_until(has_answered, f"the log says '{answer}'")

    def cut_power(self) -> None:
        """Half of the cuts are long enough for calls to meet a dead chip."""
        self.world.powered.set(False)
        self.daemon.tpm.power_off()
        time.sleep(self.random.choice([0, 0.2]))
        self.daemon.tpm.power_on()
        self.world.powered.set(True)
        self.tally.count("TPM power cuts")

    def kill(self) -> None:
        self.world.running.set(False)
        for account in self.world.accounts:
            account.locked.set(None)
        self.daemon.kill()
        if self.random.random() < 0.3:
            self.cut_power()
        self.daemon.start()
        # The others are as they were last saved, which the kill may have left a step behind.
        for account in self.world.accounts:
            if account.has_passcode:
                account.locked.set(True)
        self.world.running.set(True)
        self.tally.count("daemon kills")

    def audit(self) -> None:
        """While no client runs: holds the store against the ledgers, and then deletes the passing keys."""
        for user in self.users:
            ledger = user.account.ledger
            with self.daemon.connect(user.account.uid) as client:
                stored = {key["alias"]: key for key in client.keys()}
            for alias, key in ledger.items():
                if key is None:
                    self.tally.check(Promise.DELETIONS, alias not in stored, f"{alias} is listed")
                elif key is not IN_DOUBT:
                    self.tally.check(Promise.KEYS, stored.get(alias, {}).get("id") == key["id"], f"{alias} is unlisted")
            ledger.update({alias: stored.get(alias) for alias in ledger})
            for alias in stored:
                if alias.startswith(PASSING):
                    user.delete(alias)
                    # The clients that hang up keep no ledger.
                    del ledger[alias]

    def use_everything(self) -> None:
        for user in self.users:
            user.call(f"{USER}.Unlock", passcode=PASSCODE if user.account.has_passcode else None)
            user.use_records(filter(None, user.account.ledger.values()))
