"""keystorectl's commands that change and watch keys, and what it shows of their use."""

import json
import re
import shutil
import subprocess

import pytest

from support.gates import PASSCODE, PIN
from support.judges import assert_signs
from support.programs import program, run
from support.terminal import Terminal

HOSTILE = "a\x1b[2J\nb\u202e"


def test_attributes_are_given_set_shown_and_removed(file_daemon):
    ctl = file_daemon.ctl
    ctl("create", "k", "--attribute", "site=a=b", "--attribute=empty=")
    ctl("attribute", "set", "k", "note", HOSTILE)
    ctl("attribute", "remove", "k", "empty")
    assert json.loads(ctl("attribute", "show", "k", "--json").stdout) == {
        "attributes": {"site": "a=b", "note": HOSTILE}
    }
    assert ctl("attribute", "show", "k", "site").stdout == b"a=b\n"
    assert ctl("attribute", "show", "k", "empty", check=False).returncode == 4
    assert ctl("list").stdout.endswith(b"  note,site\n")
    for command in [("show", "k"), ("attribute", "show", "k"), ("attribute", "show", "k", "note")]:
        assert rb"a\u{1b}[2J\u{a}b\u{202e}" in ctl(*command).stdout
    for wrong in [["site"], ["=x"], ["a=1", "a=2"]]:
        assert ctl("create", "other", *(f"--attribute={each}" for each in wrong), check=False).returncode == 2
    assert file_daemon.client.aliases() == ["k"]


def test_every_command_that_names_a_key_takes_its_id(file_daemon, tmp_path):
    key = file_daemon.client.create("k")
    (tmp_path / "signature").write_bytes(b"x")
    for command in [
        *("show k", "public k", "sign k", "seal k", "unseal k", "delete k", "rename k new", "restrict k --max-uses 1"),
        *(
            "attribute set k a b",
            "certificate show k",
            "csr k --subject /CN=a",
            "attest k --challenge 00 --format x509",
        ),
        f"verify k - --signature {tmp_path}/signature",
    ]:
        result = file_daemon.ctl(*command.split(), "--id", "0" * 64, "--json", input=b"m", check=False)
        assert json.loads(result.stderr)["error"] == "io.keystored.Keys.KeyNotFound", command
    file_daemon.ctl("rename", "k", "new", "--id", f" {key['id'].upper()}")
    assert file_daemon.client.keys() == [key | {"alias": "new"}]


def test_restrict_changes_only_what_it_is_told_to(file_daemon, tmp_path):
    ctl, client = file_daemon.ctl, file_daemon.client
    client.set_passcode(PASSCODE)
    key = client.create("k", policy={"authentication": {"methods": ["passcode", "presence"], "validSeconds": 300}})
    (tmp_path / "pin").write_bytes(PIN)

    def restrict(*options, **how):
        return ctl("restrict", "k", *options, "--passcode-file", "-", input=PASSCODE, **how)

    restrict("--authenticate", "passcode")
    assert client.get("k")["policy"]["authentication"] == {"methods": ["passcode"], "validSeconds": 300}
    restrict("--valid-for", "1m", "--pin-attempts", "5", "--pin-file", tmp_path / "pin")
    restrict("--pin-attempts", "3", "--pin-file", tmp_path / "pin")
    looser = restrict("--valid-for", "2m", "--pin-file", tmp_path / "pin", check=False)
    assert looser.returncode == 2 and b"at most 60 seconds" in looser.stderr
    assert restrict(check=False).returncode == 2
    expected = {"authentication": {"methods": ["passcode"], "validSeconds": 60}, "pinAttempts": 3}
    assert client.get("k")["policy"] == key["policy"] | expected
    assert b"\nRestricted " in ctl("show", "k").stdout


def test_restrict_asks_first_on_a_terminal(file_daemon):
    key = file_daemon.client.create("k")
    for answer, uses in [(b"no", None), (b"restrict", 2)]:
        with Terminal(file_daemon, "restrict", "k", "--max-uses", "2") as terminal:
            terminal.answer(b"'restrict'", answer + b"\n")
            terminal.finish()
        assert file_daemon.client.get("k").get("usesLeft") == uses
    assert_signs(file_daemon.client, key)


@pytest.mark.parametrize(
    "change", ["--not-after 2020-01-01T00:00:00Z", "--max-uses 2", "--pin-attempts 3 --pin-file -"]
)
def test_a_restriction_that_ends_a_key_needs_a_yes(file_daemon, change):
    key = file_daemon.client.create("ssh/k", policy={"maxUses": 5})
    for _ in range(2):
        assert_signs(file_daemon.client, key)
    done = file_daemon.ctl("restrict", "ssh/k", *change.split(), input=PIN, check=False)
    assert (done.returncode, file_daemon.client.get("ssh/k")["policy"]) == (2, key["policy"])
    assert b"would never" in done.stderr
    file_daemon.ctl("restrict", "ssh/k", *change.split(), "--yes", input=PIN)


def test_delete_spares_a_key_that_took_the_alias_while_it_asked(file_daemon):
    file_daemon.client.create("k")
    with Terminal(file_daemon, "delete", "k") as terminal:
        terminal.expect(b"This destroys")
        file_daemon.client.rename("k", "aside")
        key = file_daemon.client.create("k")
        terminal.answer(b"'delete'", b"delete\n")
        assert terminal.finish() == 4
    assert_signs(file_daemon.client, key)


def test_list_and_watch_keep_to_their_prefix(file_daemon):
    with subprocess.Popen(
        [program("keystorectl"), "watch", "--prefix", "ssh/"],
        env=file_daemon.environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as watch:
        assert b"watching" in watch.stderr.readline()
        for alias in ["other", "ssh/a\u202e"]:
            file_daemon.client.create(alias)
        file_daemon.client.rename("other", "ssh/b")
        file_daemon.client.create("tail")
        lines = [watch.stdout.readline() for _ in range(2)]
        listed = json.loads(file_daemon.ctl("list", "--prefix", "ssh/", "--json").stdout)["keys"]
        file_daemon.stop()
    assert lines == [b"made  ssh/a\\u{202e}\n", b"renamed-to  ssh/b\n"]
    assert [key["alias"] for key in listed] == ["ssh/a\u202e", "ssh/b"]
    assert watch.returncode in (1, 5)


def test_the_log_names_the_program_and_show_gives_the_last_use(file_daemon, tmp_path):
    ctl = file_daemon.ctl
    file_daemon.client.create("k", policy={"maxUses": 5})
    file_daemon.client.create("other")
    assert b"no use is recorded" in ctl("show", "k").stdout
    run(
        shutil.copy(program("keystorectl"), tmp_path / "my mail\x1b"),
        "sign",
        "k",
        input=b"m",
        env=file_daemon.environment,
    )
    assert re.search(rb"\nLast used +\d{4}-", ctl("show", "k").stdout)
    _, use, creation = (
        line.split() for line in ctl("audit", "--alias", "k", "--since", "1h").stdout.decode().splitlines()
    )
    assert re.fullmatch(r"my\\u\{20\}mail\\u\{1b\}\[\d+\]", use[5])
    assert (use[2], creation[2]) == ("sign", "create")
    assert ctl("audit", "--since", "2999-01-01T00:00:00Z").stdout == b""
