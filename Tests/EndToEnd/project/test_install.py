"""`make install` and `make uninstall`, always into a DESTDIR."""

import re
import shutil
import stat

import pytest

from support.programs import CHECKOUT, PROGRAMS, run

pytestmark = pytest.mark.no_sanitizer

SERVER_CONFIG = "etc/devicebind-server/config.yml"


def make(target, root, prefix="/usr/local", programs=PROGRAMS, packages="", check=True):
    """As under sudo: no Swift on the path, and here a strict umask too."""
    assert root.is_absolute()
    environment = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "KEYSTORED_PROGRAMS": str(programs)}
    words = ["make", "-C", CHECKOUT, target, f"DESTDIR={root}", f"PREFIX={prefix}", f"PACKAGES={packages}"]
    return run(*words, env=environment, umask=0o077, check=check)


def contents(root):
    return {str(path.relative_to(root)) for path in root.rglob("*")}


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


@pytest.fixture
def root(tmp_path):
    path = tmp_path / "a root"
    path.mkdir()
    yield path
    shutil.rmtree(path)


@pytest.mark.parametrize(
    ("prefix", "systemd"), [("/usr", "usr/lib"), ("/usr/local", "usr/local/lib"), ("/opt/keys/", "usr/local/lib")]
)
def test_each_file_goes_where_its_reader_looks(root, prefix, systemd):
    assert b"systemctl enable --now keystored.socket" in make("install", root, prefix).stdout
    own = prefix.strip("/")
    assert contents(root) >= {
        f"{own}/share/man/man1/keystorectl.1",
        f"{own}/share/man/man8/keystored.8",
        f"{own}/share/man/man8/keystored-prints.8",
        f"{own}/share/bash-completion/completions/keystorectl",
        f"{own}/share/fish/vendor_completions.d/keystorectl.fish",
        f"{own}/share/man/man1/devicebind.1",
        f"{own}/share/man/man8/devicebind-server.8",
        f"{own}/share/bash-completion/completions/devicebind",
        f"{own}/share/doc/keystored/examples/server.conf",
        f"{systemd}/systemd/system/keystored.socket",
        f"{systemd}/systemd/user/keystored-prompter.service",
        f"{systemd}/systemd/user/keystored-ssh-agent.socket",
        f"{systemd}/sysusers.d/keystored.conf",
        f"{systemd}/udev/rules.d/61-keystored-passkeys.rules",
        f"{systemd}/systemd/system/devicebind-server.service",
        f"{systemd}/sysusers.d/devicebind-server.conf",
        SERVER_CONFIG,
        "usr/share/polkit-1/actions/io.keystored.policy",
        "usr/share/polkit-1/rules.d/50-keystored.rules",
        "usr/share/pam-configs/keystored",
        "usr/share/keystored/policies/00-defaults.conf",
        "etc/keystored/policies",
    }
    [module] = root.rglob("pam_keystored.so")
    assert (root.anchor / module.relative_to(root)).with_name("pam_permit.so").exists()
    [module] = root.rglob("libkeystored-pkcs11.so")
    assert (root.anchor / module.relative_to(root)).with_name("p11-kit-trust.so").exists()
    assert f"module: {module.name}\n" in (root / "usr/share/p11-kit/modules/keystored.module").read_text()
    assert not (root / "var").exists()

    units = "".join(path.read_text() for path in root.rglob("*.service"))
    commands = set(re.findall(r"^Exec\w+=/(\S*(?:keystore|device)\S*)", units, re.M))
    started = [
        "bin/keystored",
        "bin/keystorectl",
        "bin/devicevault",
        "bin/devicebind-server",
        "libexec/keystored-prints",
        "libexec/keystored-uhid",
    ]
    assert commands == {f"{own}/{name}" for name in started}
    commands |= {str(path.relative_to(root)) for path in (root / own / "bin").iterdir()}
    assert f"{own}/bin/devicebind" in commands
    for command in commands:
        run(root / command, "--version")
    for path in root.rglob("*"):
        is_executable = path.is_dir() or str(path.relative_to(root)) in commands
        assert stat.S_IMODE(path.stat().st_mode) == (0o755 if is_executable else 0o644), path


def test_uninstall_removes_what_was_installed_and_nothing_else(root):
    write(root / "usr/local/bin/other")
    (root / "usr/share/polkit-1/rules.d").mkdir(parents=True, mode=0o700)
    before = contents(root)
    make("install", root)
    make("install", root)
    assert stat.S_IMODE((root / "usr/share/polkit-1/rules.d").stat().st_mode) == 0o700
    make("uninstall", root, programs=root / "no-programs")
    assert contents(root) == before | {"etc", "etc/devicebind-server", SERVER_CONFIG}


def test_each_package_can_be_installed_and_uninstalled_alone(root):
    make("install", root, packages="keystored")
    assert not list(root.rglob("devicebind-server*"))
    make("install", root, packages="devicebind-server")
    make("uninstall", root, packages="keystored")
    assert contents(root / "usr/local/bin") == {"devicebind-server"}
    make("uninstall", root)
    assert [path for path in root.rglob("*") if path.is_file()] == [root / SERVER_CONFIG]


def test_state_and_local_settings_outlive_reinstalling_and_uninstalling(root):
    make("install", root)
    kept = [root / "var/lib/keystored/keystore.db", root / "etc/keystored/policies/50-site.conf", root / SERVER_CONFIG]
    kept += [root / "var/lib/devicebind-server" / name for name in ("devicebind.db", "secrets.json")]
    for path in kept:
        write(path, "mine")
    make("install", root)
    make("uninstall", root)
    assert {path: path.read_text() for path in root.rglob("*") if path.is_file()} == dict.fromkeys(kept, "mine")


def test_an_upgrade_removes_a_file_that_only_the_old_version_had(root):
    make("install", root)
    receipt = root / "usr/local/share/keystored/installed-files"
    write(root / "usr/local/bin/retired")
    write(receipt, "/usr/local/bin/retired\n" + receipt.read_text())
    make("install", root)
    assert not (root / "usr/local/bin/retired").exists()


@pytest.mark.parametrize(
    ("path", "hint"),
    [
        ("etc/pam.d/common-auth", b"pam-auth-update --remove keystored"),
        ("etc/systemd/system/sockets.target.wants/keystored.socket", b"systemctl disable --now keystored.socket"),
        (
            "etc/systemd/system/multi-user.target.wants/devicebind-server.service",
            b"systemctl disable --now devicebind-server.service",
        ),
        ("var/lib/dpkg/info/keystored.md5sums", b"apt remove keystored"),
    ],
)
def test_uninstall_leaves_files_that_are_in_use(root, path, hint):
    make("install", root)
    write(root / path, "auth optional pam_keystored.so\n")
    before = contents(root)
    result = make("uninstall", root, check=False)
    assert result.returncode != 0 and hint in result.stderr
    assert contents(root) == before


@pytest.mark.parametrize(
    ("target", "prefix", "hint"),
    [
        ("install", "relative", b"absolute path"),
        ("install", "/opt/two words", b"absolute path"),
        ("install", "/", b"Use /usr"),
        ("uninstall", "/usr", b"is not installed"),
    ],
)
def test_a_wrong_prefix_is_refused(root, target, prefix, hint):
    result = make(target, root, prefix, check=False)
    assert result.returncode != 0 and hint in result.stderr
    assert not contents(root)


def test_an_unfinished_build_installs_nothing(root, tmp_path):
    (tmp_path / "keystored").symlink_to(PROGRAMS / "keystored")
    result = make("install", root, programs=tmp_path, check=False)
    assert result.returncode != 0 and b"make build" in result.stderr
    assert not contents(root)
