"""A user of passkeys. python-fido2 is the browser, and the site that judges each registration and assertion."""

import contextlib
import threading
import types
from concurrent.futures import Future, ThreadPoolExecutor
from random import Random
from typing import Any

from fido2.client import ClientError
from fido2.hid import CtapHidDevice
from fido2.hid.base import HidDescriptor

from support.client import USER
from support.gates import PASSCODE
from support.passkeys import Connection, Site

from .clients import SoakClient
from .tally import Promise
from .world import OK, Account, Line, World


class Surfer(SoakClient):
    """Is its own prompter, and turns its own lock."""

    pause = 0.1

    def __init__(self, world: World, account: Account, random: Random, number: int) -> None:
        super().__init__(world, account, random, number)
        # By user name: the credentials that the site has accepted.
        self._accounts: dict[str, Any] = {}

    def step(self) -> None:
        running, powered = self.world.running.watch(), self.world.powered.watch()
        name = self.random.choice(["ada", "bo"])
        wish = self.random.choice(["register", "log in", "log in", "refuse", "lock"])
        if name not in self._accounts:
            wish = "register"
        turned = self.call(f"{USER}.Lock") if wish == "lock" else self.call(f"{USER}.Unlock", passcode=PASSCODE)
        if turned[0] != OK or not (call := self._visit(name, wish)):
            return
        error = call.exception()
        # Anything else is the site's refusal of what the authenticator gave.
        self.tally.check(Promise.RESULTS, error is None or isinstance(error, ClientError), f"{wish}: {error!r}")
        is_disturbed = False in running() | powered()
        if wish in ("refuse", "lock"):
            self.tally.check(Promise.LOCK if wish == "lock" else Promise.PROMPT, bool(error), "a passkey signed")
            if not is_disturbed:
                self.tally.count(f"passkeys refused by a {'lock' if wish == 'lock' else 'prompt'}")
        elif error:
            self.tally.check(Promise.ERRORS, is_disturbed, f"a passkey could not {wish}: {error!r}")
        else:
            self.tally.count("passkeys made" if wish == "register" else "logins by passkey")

    def _visit(self, name: str, wish: str) -> Future[Any] | None:
        """The browser's finished call, or None if the daemon is away."""
        with contextlib.ExitStack() as stack:
            prompts = stack.enter_context(contextlib.closing(Line(self.world, self.account)))
            if prompts.call(f"{USER}.WatchPrompts", more=True)[0] != OK:
                return None
            link = stack.enter_context(contextlib.closing(Connection(self.world.authenticator.socket)))
            device = CtapHidDevice(HidDescriptor("", 0, 0, 64, 64, None, None), link)
            browser, cancel = stack.enter_context(ThreadPoolExecutor()), threading.Event()
            stack.callback(cancel.set)
            site = Site(types.SimpleNamespace(device=lambda: device, begin=browser.submit))
            site.accounts = self._accounts
            if wish == "register":
                # Even one that seems to fail may have replaced the account's passkey.
                self._accounts.pop(name, None)
            begin = site.begin_registration if wish == "register" else site.begin_login
            call: Future[Any] = begin(name, event=cancel)
            # A request that gets no approval would wait for a minute, as at a key that nobody touches.
            while not call.done() and (not prompts.has_news() or self._answer(prompts, wish)):
                pass
            return call

    def _answer(self, prompts: Line, wish: str) -> bool:
        """Returns whether the request can still end by itself."""
        outcome, news = prompts.receive()
        if not (prompt := news.get("prompt")):
            return outcome == OK
        passcode = None if wish == "refuse" or prompt["operation"] == "unlock" else PASSCODE
        outcome, _ = self.call(f"{USER}.AnswerPrompt", "PromptNotFound", id=prompt["id"], passcode=passcode)
        # A prompt that is gone may be that of an earlier request, which was cancelled.
        return outcome == "PromptNotFound" or (outcome == OK and prompt["operation"] != "unlock")
