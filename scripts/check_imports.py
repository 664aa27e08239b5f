"""Fails unless the import lines and Package.swift keep the import rules of docs/architecture.md.

The order of the modules is read from that page's table.
"""

import json
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# What the toolchain offers and a module may use. Foundation is not among them.
TOOLCHAIN: set[str] = {"Glibc", "Synchronization"}
# The one module that may use it, which no other may import.
FOUNDATION: tuple[str, str] = ("KeystoreFoundation", "FoundationEssentials")
# What may use the daemon's modules from outside their folder.
DAEMON_USERS: set[str] = {"keystored", "KeystoreTesting"}
# The products that an app can build and run with no C library but libc.
LIBC_ONLY: tuple[str, ...] = ("KeystoreClient", "KeystoreFoundation")
# The C libraries that have one home, and the modules of that home.
HOMES: dict[str, set[str]] = {
    "CTSS2": {"TPMBackend"},
    "CSystemd": {"DBus", "LinuxHost", "devicebind-server"},
    "CKeystoreOpenSSL": {"KeystoreCryptography"},
    "CKeystoreSQLite": {"KeystoreDatabase"},
    "CKeystoreCurl": {"KeystoreWebClient"},
}
# What a module, or each in a folder, may not use itself.
FORBIDDEN: dict[str, set[str]] = {
    "KeystoreCore": {"DBus", "KeystoreVarlink", "KeystoreClient", "KeystoreCommands", "KeystoreWebClient"},
    "Adapters": {
        "KeystoreVarlink",
        "KeystoreDatabase",
        "KeyFiles",
        "DeviceBinding",
        "OfflineVault",
        "RelyingParty",
        "KeystoreWebClient",
    },
}
# SwiftPM has one name space for an app and its packages, so what a library product pulls in is named for this one.
PREFIXES: tuple[str, ...] = ("Keystore", "CKeystore")
UNPREFIXED: set[str] = {"DeviceBinding", "OfflineVault", "SealedStream", "SecretMemory"}
# A switch in the core names every case, so that a new one does not compile until each decision handles it.
DEFAULT_CASE: re.Pattern[str] = re.compile(r"(?:^|[{;])[ \t]*(?:@unknown\s+)?(?:default|case\s+_)\s*:", re.MULTILINE)
# A lock without a rank would escape the check of the lock order.
UNRANKED_LOCK: re.Pattern[str] = re.compile(r"\b(Guarded|Monitor|Mutex|ForkSafeLock|pthread_mutex_t)\b")
SOCKET_USE: re.Pattern[str] = re.compile(r"\bUnixSocket\b|\bsockaddr|\bAF_[A-Z]|\bsocket(pair)?\(")
# The functions that this module exports are declared in the types of that header.
OPEN_C_IMPORT: tuple[str, str] = ("PKCS11", "CPKCS11")
IMPORT: re.Pattern[str] = re.compile(
    r"\s*(?:@\w+(?:\([^)]*\))?\s+)*(?:(?P<access>public|package|internal|fileprivate|private)\s+)?import\s+"
    r"(?:(?:struct|class|enum|protocol|typealias|func|let|var)\s+)?(?P<module>\w+)",
)


@dataclass
class Module:
    name: str
    path: Path
    dependencies: list[str]
    # Whether it is a library of the distribution's, which a program has to link.
    is_c_library: bool
    # Whether an app can depend on it.
    is_product: bool

    @property
    def folder(self) -> str:
        return self.path.parent.name


def read_modules(root: Path) -> dict[str, Module]:
    """The targets under Sources, as SwiftPM reads the manifest."""
    with tempfile.TemporaryDirectory() as scratch:
        command: list[str] = ["swift", "package", "--scratch-path", scratch, "dump-package"]
        package: Any = json.loads(subprocess.check_output(command, cwd=root))
    products = {name for product in package["products"] for name in product["targets"]}
    return {
        target["name"]: Module(
            target["name"],
            Path(target["path"]),
            [arguments[0] for dependency in target["dependencies"] for arguments in dependency.values()],
            target["type"] == "system",
            target["name"] in products,
        )
        for target in package["targets"]
        if not target.get("path", "Sources/").startswith(("Tests/", "Benchmarks/", "docs/"))
    }


def imports_in(text: str) -> Iterator[re.Match[str]]:
    for line in filter(IMPORT.match, text.splitlines()):
        yield from filter(None, map(IMPORT.match, line.split(";")))


class Rules:
    def __init__(self, root: Path, modules: dict[str, Module]) -> None:
        self.root: Path = root
        self.modules: dict[str, Module] = modules
        page: str = (root / "docs/architecture.md").read_text()
        rows: list[tuple[str, str]] = re.findall(r"^\| (\w+) \| (`[^|]*)\|", page.split("\n## ")[1], re.MULTILINE)
        self.places: dict[str, tuple[int, str]] = {
            name: (number, folder)
            for number, (folder, names) in enumerate(rows)
            for name in re.findall(r"`([\w-]+)`", names)
        }
        self.places |= {name: (len(rows), "System") for name, each in modules.items() if each.folder == "System"}

    def breaches(self) -> Iterator[str]:
        for name in self.places.keys() - self.modules.keys():
            yield f"docs/architecture.md: {name} is no target of Package.swift"
        for module in self.modules.values():
            if self.places.get(module.name, (0, None))[1] != module.folder:
                yield f"docs/architecture.md: the table lacks {module.name} in the folder {module.folder}"
                continue
            for used in module.dependencies:
                yield from (f"Package.swift: {module.name} uses {used}, {why}" for why in self.objections(module, used))
            for path in sorted((self.root / module.path).rglob("*.swift")):
                yield from (f"{path.relative_to(self.root)}: {why}" for why in self.in_source(module, path.read_text()))
        for product in LIBC_ONLY:
            for name in sorted(self.reach(product)):
                if self.modules[name].is_c_library:
                    yield f"Package.swift: {product} links {name}, and may link no C library"
        for product in (name for name, module in self.modules.items() if module.is_product):
            for name in sorted(self.reach(product) - UNPREFIXED):
                if not name.startswith(PREFIXES):
                    yield f"Package.swift: the product {product} pulls in {name}, which lacks the prefix Keystore"

    def in_source(self, module: Module, text: str) -> Iterator[str]:
        for line in imports_in(text):
            used: str = line["module"]
            if used in TOOLCHAIN or (module.name, used) == FOUNDATION:
                continue
            yield from (f"it imports {used}, {why}" for why in self.objections(module, used))
            if used not in self.modules:
                continue
            if used not in module.dependencies:
                yield f"it imports {used}, which Package.swift does not give {module.name}"
            is_open: bool = line["access"] in (None, "public", "package")
            if self.modules[used].folder == "System" and is_open and (module.name, used) != OPEN_C_IMPORT:
                yield f"it imports {used}, which needs `internal import`"
        if module.name == "KeystoreCore" and SOCKET_USE.search(text):
            yield "it uses a socket, which the core may not"
        if module.name == "KeystoreCore" and DEFAULT_CASE.search(text):
            yield "a switch has a default, where the core names every case"
        if module.name == "KeystoreCore" and UNRANKED_LOCK.search(text) and ".holding" not in text:
            yield "it has a lock without a LockRank"

    def objections(self, module: Module, used: str) -> Iterator[str]:
        if used not in self.places:
            yield "which is not in the table of modules"
            return
        row: int = self.places[used][0]
        if row <= self.places[module.name][0]:
            yield "which is not below it in the table"
        if self.places[used][1] == "Daemon" and module.folder != "Daemon" and module.name not in DAEMON_USERS:
            yield "which is for the daemon alone"
        if used == "CommandKit" and module.folder not in ("Commands", "Programs"):
            yield "which is for Commands and Programs alone"
        if used in HOMES and module.name not in HOMES[used]:
            yield f"which is for {' and '.join(sorted(HOMES[used]))} alone"
        for subject in (module.name, module.folder):
            if used in FORBIDDEN.get(subject, ()):
                yield f"which is not for {subject}"

    def reach(self, name: str) -> set[str]:
        """A module and all that it depends on, however remotely."""
        found: set[str] = {name}
        while new := {used for each in found for used in self.modules[each].dependencies} & self.modules.keys() - found:
            found |= new
        return found


def main() -> int:
    root: Path = Path(__file__).resolve().parents[1]
    found: list[str] = list(Rules(root, read_modules(root)).breaches())
    for line in found:
        print(line, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
