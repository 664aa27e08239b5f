"""The packaged daemon keeps tpm2-tss in OpenSSL's default library context, as the dynamic loader's trace shows."""

import contextlib
import re
import tempfile
from pathlib import Path

import pytest

from beds.host import run
from beds.trees import PACKAGES, built_package
from support import programs
from support.daemon import Daemon
from support.judges import assert_signs

BINDING = re.compile(r"binding file \S*/([\w-]+)\S* \[0\] to \S*/([\w-]+)\S* \[0\]: normal symbol `OSSL_LIB_CTX_new'")


@pytest.fixture
def unpacked():
    """The files of both packages, at a path short enough for a socket's address."""
    with tempfile.TemporaryDirectory(prefix="keystored-", dir="/tmp") as folder:
        for name in PACKAGES:
            run("dpkg-deb", "--extract", built_package(name), folder)
        yield Path(folder)


@pytest.fixture
def daemon(unpacked, monkeypatch):
    monkeypatch.setattr(programs, "PROGRAMS", unpacked / "usr/bin")
    with contextlib.closing(Daemon(unpacked / "daemon", "tpm")) as made:
        made.variables["LD_DEBUG"] = "bindings"
        yield made


def assert_uses_the_default_context(daemon):
    assert_signs(daemon.start().client, daemon.client.create("first"))
    before = BINDING.findall(daemon.log)
    assert {to for caller, to in before if caller == "libtss2-esys"} == {"keystored"}, "the override is not called"

    # The override looks libcrypto's function up each time that it passes a call on.
    key = daemon.client.create("second")
    assert key["securityLevel"] == "tpm"
    assert_signs(daemon.client, key)
    assert BINDING.findall(daemon.log) == before, "the override passes calls on"


def test_tpm2_tss_calls_the_override_and_gets_no_context_of_its_own(daemon):
    assert_uses_the_default_context(daemon)


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [(b"OSSL_LIB_CTX_new\0", b"OSSL_LIB_CTX_old\0", "is not called"), (b"/libtss2-esys.", b"/libtss2-else.", "passes")],
    ids=["no export", "caller not recognised"],
)
def test_a_daemon_whose_override_has_no_effect_is_noticed(daemon, old, new, complaint):
    daemon.executable.write_bytes(daemon.executable.read_bytes().replace(old, new))
    with pytest.raises(AssertionError, match=f"^the override {complaint}"):
        assert_uses_the_default_context(daemon)


def test_no_other_program_links_tpm2_tss(unpacked):
    binaries = [path for path in unpacked.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert [path.name for path in binaries if "libtss2-esys" in run("readelf", "--dynamic", path)] == ["keystored"]
