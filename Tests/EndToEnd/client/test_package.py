"""Apps that depend on this package by a git URL. Those that use only the client need none of its C libraries."""

import json
import os
import re
import select
import shutil
import subprocess
from pathlib import Path

import pytest

from support.judges import verify
from support.programs import CHECKOUT, DEADLINE, end_process, run
from support.users import needs_root

pytestmark = [needs_root, pytest.mark.no_sanitizer]

CONSUMER = Path(__file__).parent / "consumer"
BUILD_DEADLINE = 900


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("consumer")
    yield path
    shutil.rmtree(path)


def without_libraries(folder, *command, **options):
    return run(CONSUMER / "without-libraries", folder / "scratch", *command, **options)


@pytest.fixture(scope="module")
def built(folder):
    """Where the apps are, built against a tagged copy of the tree, so that uncommitted changes are tested too."""
    repository = folder / "keystored"
    for name in ["Sources", "Tests", "Benchmarks", "docs/examples"]:
        shutil.copytree(CHECKOUT / name, repository / name, symlinks=True)
    shutil.copy(CHECKOUT / "Package.swift", repository)
    git = ["git", "-C", repository, "-c", "user.name=Test", "-c", "user.email=test@example.org"]
    for command in [["init"], ["add", "."], ["commit", "--message", "Release"], ["tag", "1.0.0"]]:
        run(*git, *command, env={"PATH": os.environ["PATH"]})

    app = shutil.copytree(CONSUMER, folder / "app")
    build = ["swift", "build", "--package-path", app, "--cache-path", folder / "cache", "-debug-info-format", "none"]
    for product in ["consumer", "localized"]:
        without_libraries(folder, *build, "--product", product, timeout=BUILD_DEADLINE)
    run(*build, "--product", "whole", timeout=BUILD_DEADLINE)
    return app / ".build/debug"


@pytest.fixture
def consumer(built):
    return built / "consumer"


@pytest.mark.parametrize(
    ("header", "library"), [("tss2/tss2_esys.h", "tss2-esys"), ("openssl/evp.h", "crypto"), ("sqlite3.h", "sqlite3")]
)
def test_the_libraries_are_really_hidden_from_the_build(folder, header, library):
    for flag in [f"--include={header}", f"-l{library}"]:
        command = ["clang", "-x", "c", "-", flag, "-o", folder / "probe"]
        run(*command, input=b"int main(void) {}")
        assert without_libraries(folder, *command, input=b"int main(void) {}", check=False).returncode == 1


def test_the_app_links_none_of_them(consumer):
    libraries = run("ldd", consumer, text=True).stdout
    assert "libc.so" in libraries
    assert re.findall("lib(?:tss2|ssl|crypto|sqlite|Foundation)", libraries) == []


def test_foundation_brings_none_of_them(built, tmp_path):
    assert re.findall("lib(?:tss2|ssl|crypto|sqlite|curl)", run("ldd", built / "localized", text=True).stdout) == []
    assert run(built / "localized", tmp_path, text=True).stdout.startswith(f"Cannot reach keystored at {tmp_path}: ")


def test_an_app_uses_a_vault_on_a_test_keystore(built):
    fields, error = run(built / "whole", text=True).stdout.splitlines()
    assert json.loads(fields) == ["JSON/Own.swift"]
    assert error == "the vault has locked. Unlock it again."


def test_the_app_has_modules_of_its_own_under_common_names(consumer):
    names = ["Attestation", "CSQLite", "CommandKit", "Cryptography", "Database", "JSON", "POSIX"]
    assert run(consumer, "modules", text=True).stdout.split() == [f"{name}/Own.swift" for name in names]


def test_the_app_signs_blocking_async_and_after_fork_across_restarts(consumer, daemon):
    app = subprocess.Popen([consumer], env=daemon.environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)

    def assert_app_signs(way):
        app.stdin.write(way + b"\n")
        assert select.select([app.stdout], [], [], DEADLINE)[0], "the app hangs"
        answer = app.stdout.readline().decode()
        assert re.fullmatch("[0-9a-f]+\n", answer)
        verify(daemon.client.get("login"), way, bytes.fromhex(answer))

    with app:
        try:
            ways = [b"blocking", b"async", b"fork"]
            for way in ways * 2:
                assert_app_signs(way)
            for way in ways:
                daemon.restart()
                assert_app_signs(way)
            app.stdin.close()
            assert app.wait(DEADLINE) == 0
        finally:
            end_process(app)
