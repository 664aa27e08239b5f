"""Caps on a program's memory and processor time. One that passes them dies, or fails to allocate."""

import resource

MIB = 1 << 20
_SECONDS = 20


def capped(mebibytes=128):
    """What to put before a command. The memory is all that is private and writable, threads' whole stacks included."""
    return ["prlimit", f"--data={mebibytes * MIB}", f"--cpu={_SECONDS}", "--core=0", "--"]


def cap(pid, mebibytes=128):
    """The same for a process that is running."""
    for kind, most in [(resource.RLIMIT_DATA, mebibytes * MIB), (resource.RLIMIT_CPU, _SECONDS)]:
        resource.prlimit(pid, kind, (most, resource.prlimit(pid, kind)[1]))
