"""Runs stock programs as if the PKCS#11 module were installed, and no other, in a mount namespace of their own."""

import ctypes
import os
import shutil
from pathlib import Path

from .cgroups import CLONE_NEWNS, LIBC, MS_PRIVATE, MS_REC, unshare
from .programs import CHECKOUT, program, run
from .recipes import run_recipe

MODULE = "libkeystored-pkcs11.so"
MS_BIND = 0x1000


def _mount(source, target, flags):
    if LIBC.mount(os.fsencode(source), os.fsencode(target), None, flags, None) != 0:
        raise OSError(ctypes.get_errno(), f"mount {target}")


class Registered:
    """`home` is where the programs run."""

    def __init__(self, folder, daemon):
        self.daemon, self.home = daemon, folder / "home"
        libraries, registrations = folder / "pkcs11", folder / "modules"
        for path in [self.home, libraries, registrations]:
            path.mkdir(parents=True)
        (libraries / MODULE).symlink_to(program(MODULE))
        shutil.copy(CHECKOUT / "packaging/p11-kit/keystored.module", registrations)
        [trust] = Path("/usr/lib").glob("*/pkcs11/p11-kit-trust.so")
        self.path = trust.with_name(MODULE)
        self.registrations = registrations
        self._mounts = {trust.parent: libraries, "/usr/share/p11-kit/modules": registrations}
        if Path("/etc/pkcs11/modules").is_dir():
            self._mounts["/etc/pkcs11/modules"] = registrations

    def enter(self):
        unshare(CLONE_NEWNS)
        _mount("none", "/", MS_REC | MS_PRIVATE)
        for target, source in self._mounts.items():
            _mount(source, target, MS_BIND)

    def run(self, *arguments, **options):
        environment = self.daemon.environment | {"HOME": str(self.home)}
        return run(*arguments, env=environment, cwd=self.home, preexec_fn=self.enter, text=True, **options)

    def recipe(self, name, replacing=None, variables=None, **options):
        environment = self.daemon.environment | (variables or {})
        options.setdefault("preexec_fn", self.enter)
        return run_recipe("pkcs11.md", name, replacing, env=environment, cwd=self.home, text=True, **options)
