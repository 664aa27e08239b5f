"""Clean Debian trees of the host's release, from the mirror that the host's apt uses, cached under .build."""

import contextlib
import fcntl
import hashlib
import platform
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from beds.host import PROJECT, BedError, require, run

CACHE = PROJECT / ".build/beds"

# The system that the package meets, and the tools that judge it. Whatever else it needs, it has to declare.
BASE = (
    "systemd",
    "systemd-sysv",
    "dbus",
    "dbus-user-session",
    "libpam-systemd",
    "polkitd",
    "openssl",
    "pamtester",
    "sudo",
    "p11-kit",
    "gnutls-bin",
    "openssh-client",
)
KERNEL = ("linux-image-amd64", "udev", "fido2-tools", "libpam-u2f", "python3")
BROWSERS = (*KERNEL, "chromium", "firefox-esr", "xvfb", "xdotool", "fonts-dejavu-core")
KEYRING = ("gnome-keyring", "libpam-gnome-keyring", "libsecret-tools")
DESKTOP = ("git", "openssh-server", "xvfb", "xdotool", "dunst", "pinentry-gtk2")
FLEET = (
    *("nginx", "chromium", "xdg-utils", "libnss3-tools", "curl", "ca-certificates", "jose", "python3-jwt"),
    *("python3-cryptography", "swtpm", "swtpm-tools", "libtss2-tcti-swtpm0"),
)

# Mounts and processes end with these namespaces, however the command inside them does.
UNSHARE = ("unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc")

PACKAGES = ("keystored", "devicebind-server")
APT_GET = "DEBIAN_FRONTEND=noninteractive apt-get --yes --no-install-recommends"


def install(name: str) -> str:
    """The command that installs one of the packages in a bed, with its own dependencies only."""
    dpkg = "dpkg --install --skip-same-version --refuse-downgrade"
    return f"find /root/{name}-dependencies -name '*.deb' -exec {dpkg} {{}} + && {APT_GET} install /root/{name}.deb"


def release() -> str:
    return platform.freedesktop_os_release().get("VERSION_CODENAME", "")


def mirror() -> str:
    found = run(
        "apt-get", "indextargets", "--format", "$(REPO_URI)", "Origin: Debian", f"Codename: {release()}"
    ).split()
    if not found:
        raise BedError(f"apt knows no Debian mirror for the release '{release()}'. On Debian, run: apt-get update")
    return found[0]


def cached(kind: str, contents: Sequence[str], make: Callable[[Path], None]) -> Path:
    """A folder gets its final name only once it is complete, so an interrupted run never leaves half a tree in use."""
    require("unshare")
    digest = hashlib.sha256("\n".join([release(), *contents]).encode()).hexdigest()[:16]
    folder, partial = CACHE / f"{kind}-{digest}", CACHE / f"{kind}-partial"
    CACHE.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (CACHE / f"{kind}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not folder.exists():
            for stale in CACHE.glob(f"{kind}-*"):
                shutil.rmtree(stale)
            make(partial)
            partial.rename(folder)
    return folder


def copy(tree: Path, destination: Path) -> Path:
    run("cp", "--archive", "--reflink=auto", tree, destination)
    return destination


def run_inside(tree: Path, *command: str) -> None:
    """Runs a command in a tree that is not booted, with the host's network."""
    run(*UNSHARE, f"--root={tree}", "env", "DEBIAN_FRONTEND=noninteractive", "LC_ALL=C.UTF-8", *command)


def apt_get(tree: Path, *arguments: str) -> None:
    run_inside(tree, "apt-get", "-qq", "--no-install-recommends", *arguments)


def base_tree() -> Path:
    def make(tree: Path) -> None:
        require("debootstrap")
        run(*UNSHARE, "debootstrap", "--variant=minbase", f"--include={','.join(BASE)}", release(), tree, mirror())
        apt_get(tree, "clean")

    return cached("base", BASE, make)


def extended_tree(kind: str, packages: Sequence[str]) -> Path:
    def make(tree: Path) -> None:
        copy(base_tree(), tree)
        # No service may start here, on the host's network.
        policy = tree / "usr/sbin/policy-rc.d"
        policy.write_text("#!/bin/sh\nexit 101\n")
        policy.chmod(0o755)
        apt_get(tree, "update")
        apt_get(tree, "install", *packages)
        apt_get(tree, "clean")
        policy.unlink()

    return cached(kind, [*BASE, *packages], make)


def built_package(name: str, folder: str = ".build") -> Path:
    packages = list((PROJECT / folder).glob(f"{name}_*.deb"))
    if not packages:
        raise BedError(f"There is no {folder}/{name}_*.deb. Run this test through its target of make.")
    return max(packages, key=lambda path: path.stat().st_mtime)


def dependencies(name: str, declared: Sequence[str]) -> Path:
    """A folder of what apt would add to the base tree for these dependencies, and nothing more."""

    def make(folder: Path) -> None:
        folder.mkdir()
        tree = copy(base_tree(), folder / "tree")
        apt_get(tree, "update")
        apt_get(tree, "--download-only", "satisfy", *filter(None, declared))
        for download in tree.glob("var/cache/apt/archives/*.deb"):
            download.rename(folder / download.name)
        shutil.rmtree(tree)

    return cached(f"{name}-dependencies", [*BASE, *declared], make)


def add_package(root: Path, package: Path, name: str) -> None:
    """Leaves a package and its dependencies in a tree, for `install(name)`: beds have no network."""
    copy(package, root / f"root/{name}.deb")
    declared = [run("dpkg-deb", "--field", package, field).strip() for field in ("Pre-Depends", "Depends")]
    copy(dependencies(name, declared), root / f"root/{name}-dependencies")


@contextlib.contextmanager
def fresh_copy(tree: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="keystored-bed-") as folder:
        root = copy(tree, Path(folder) / "root")
        for name in PACKAGES:
            add_package(root, built_package(name), name)
        yield root


@contextlib.contextmanager
def installed_copy(tree: Path) -> Iterator[Path]:
    """A fresh copy with the keystore's package installed, not yet booted."""
    with fresh_copy(tree) as root:
        run_inside(root, "sh", "-c", install("keystored"))
        yield root
