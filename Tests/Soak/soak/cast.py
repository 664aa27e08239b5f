"""Who the 200 clients are."""

from .clients import (
    Asker,
    Churner,
    Guesser,
    Locked,
    Outsider,
    Prompter,
    Quitter,
    Regular,
    SoakClient,
    Spender,
    SSHUser,
    Watcher,
)
from .passkeys import Surfer
from .pipeline import Pipeliner
from .recovery import Exporter
from .secrets import SecretAsker, SecretKeeper
from .world import Account, World

_Counts = dict[type[SoakClient], int]
_CROWD: _Counts = {
    Regular: 12,
    Churner: 10,
    Locked: 8,
    Spender: 3,
    Guesser: 2,
    Watcher: 2,
    Quitter: 3,
    SecretKeeper: 3,
    Exporter: 1,
}
_WITH_PASSCODE: _Counts = {Prompter: 1, Asker: 4, SecretAsker: 1}


def cast(world: World) -> list[tuple[type[SoakClient], Account]]:
    groups = [(account, _CROWD | (_WITH_PASSCODE if account.has_passcode else {})) for account in world.crowded]
    groups += [(account, {Pipeliner: 1}) for account in world.pipeliners]
    groups += [(world.surfer, {Surfer: 1}), (world.root, {SSHUser: 7}), (world.outsider, {Outsider: 2})]
    return [(kind, account) for account, counts in groups for kind, count in counts.items() for _ in range(count)]
