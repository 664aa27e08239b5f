"""`devicevault git-credential` as the helper of the real git, which makes no connection here."""

import shlex
import time
from pathlib import Path

import pytest

from support.devicebind import USAGE
from support.programs import run
from support.vault import PIN, RECORD, WRONG_PIN, make_stale

HOST = "protocol=https\nhost=code.example.org\n"


def git(vault, verb, description, *settings, options=None, **secrets):
    """`options` are the helper's, in place of a secret's file."""
    line = vault.command_line("git-credential", *options or [], **{} if options else secrets or vault.quickly)
    return git_with(f"!{shlex.join(map(str, line))}", vault, verb, description, *settings)


def git_with(helper, vault, verb, description, *settings):
    environment = vault.environment | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    words = ["git", *(word for each in [f"credential.helper={helper}", *settings] for word in ["-c", each])]
    return run(*words, "credential", verb, input=description, env=environment, cwd=vault.folder, text=True, check=False)


def helper(vault, action, request, *options):
    """The helper's own answer, for attributes that the installed git may not know."""
    result = vault.run("git-credential", action, *options, input=request, **{} if options else vault.quickly)
    return dict(line.split("=", 1) for line in result.stdout.splitlines())


class Questions:
    """A pinentry that gives the recovery key, and counts how often."""

    def __init__(self, vault):
        self._log, program = vault.folder / "questions", vault.folder / "pinentry"
        self._log.touch()
        answer = f'[ "$word" = GETPIN ] && echo >>{self._log} && echo D {vault.recovery_key}'
        program.write_text(f"#!/bin/sh\necho OK\nwhile read -r word _; do {answer}; echo OK; done\n")
        program.chmod(0o700)
        self.options = ["--factor", "recovery", "--pinentry", program]

    def take(self):
        count = len(self._log.read_text())
        self._log.write_text("")
        return count


def fill(vault, url, **secrets):
    """The user name and password that git would send, or None if it would have to ask."""
    result = git(vault, "fill", f"url={url}\n", **secrets)
    if result.returncode != 0:
        assert "terminal prompts disabled" in result.stderr
        return None
    answer = dict(line.split("=", 1) for line in result.stdout.splitlines())
    return answer["username"], answer["password"]


def approve(vault, url, username, password):
    result = git(vault, "approve", f"url={url}\nusername={username}\npassword={password}\n")
    assert (result.returncode, result.stderr) == (0, "")


def test_scheme_host_and_port_must_match(copied_vault):
    vault = copied_vault
    approve(vault, "https://code.example.org", "ada", "first=secret")
    approve(vault, "https://code.example.org:8443", "grace@example.org", "second secret")
    for url in [
        "https://code.example.org/team/app.git",
        "https://CODE.example.org:443",
        "https://ada@code.example.org",
    ]:
        assert fill(vault, url) == ("ada", "first=secret"), url
    assert fill(vault, "https://code.example.org:8443") == ("grace@example.org", "second secret")
    for url in [
        "https://wiki.example.org",
        "https://example.org",
        "https://a.code.example.org",
        "https://code.example.org.example.net",
        "https://xcode.example.org",
        "https://code.example.org:4430",
        "http://code.example.org",
        "http://code.example.org:443",
        "https://eve@code.example.org",
        "https://code.example.org@example.net",
    ]:
        assert fill(vault, url) is None, url


def test_a_record_may_opt_in_to_its_registrable_domain_and_no_further(copied_vault):
    vault = copied_vault
    for host in ["code.example.co.uk", "ada.github.io", "192.0.2.1"]:
        name = f"git/https://ada@{host}:443"
        vault.put(name, "password", f"for {host}").put(name, "scope", "domain")
    approve(vault, "https://own.example.co.uk", "ada", "exact")
    for url, password in {
        "https://wiki.example.co.uk": "for code.example.co.uk",
        "https://example.co.uk": "for code.example.co.uk",
        "https://own.example.co.uk": "exact",
        "https://docs.ada.github.io": "for ada.github.io",
    }.items():
        assert fill(vault, url) == ("ada", password), url
    for url in [
        "https://eve.github.io",
        "https://github.io",
        "https://other.co.uk",
        "https://wiki.example.co.uk:8443",
        "http://wiki.example.co.uk",
        "https://198.51.2.1",
    ]:
        assert fill(vault, url) is None, url


def test_git_erases_only_the_password_that_was_rejected(copied_vault):
    vault, url = copied_vault, "https://code.example.org"
    approve(vault, url, "ada", "old")
    approve(vault, url, "ada", "new")
    git(vault, "reject", f"url={url}\nusername=ada\npassword=old\n")
    assert fill(vault, url) == ("ada", "new")
    git(vault, "reject", f"url={url}\nusername=ada\npassword=new\n")
    assert fill(vault, url) is None


@pytest.mark.parametrize(
    "places",
    [
        ["url=https://b\u00fccher.example", "url=https://bu\u0308cher.example", "url=https://bucher.example"],
        ["url=https://[2001:db8::1]:8443", "url=https://[2001:db8::1]", "url=https://[fe80::1%25eth0]"],
        ["protocol=smtp\nhost=mail.example.org:587", "protocol=imaps\nhost=::1:993", "protocol=imaps\nhost=::1:99"],
        ["protocol=cert\nhost=\npath=a b.p12", "protocol=cert\nhost=\npath=home/ada/a b.p12"],
        ["url=https://code.example.org/a.git", "url=https://code.example.org", "url=https://code.example.org/b.git"],
    ],
    ids=["international", "IPv6", "mail", "certificates", "paths"],
)
def test_it_answers_as_gits_own_store_does(copied_vault, places):
    vault, by_path = copied_vault, "credential.useHttpPath=true"

    def both(verb, description):
        ours = git(vault, verb, description, by_path)
        theirs = git_with(f"store --file {vault.folder / 'store'}", vault, verb, description, by_path)
        assert (ours.returncode, ours.stdout, ours.stderr) == (theirs.returncode, theirs.stdout, theirs.stderr)
        return ours.stdout

    pairs = ["username=\npassword=token\n", "username=ada\npassword= a=b \n", "username=token\npassword=\n"]
    for place, pair in zip(places, pairs, strict=False):
        # Git's store would give a request without a path any path's credential.
        if place != "url=https://code.example.org":
            assert both("fill", f"{place}\n") == ""
        both("approve", f"{place}\n{pair}")
        assert both("fill", f"{place}\n").endswith(pair)
    both("reject", f"{places[0]}\n{pairs[0]}")
    assert both("fill", f"{places[0]}\n") == ""


def test_a_certificates_absolute_path_is_not_its_relative_one(copied_vault):
    helper(copied_vault, "store", "protocol=cert\nhost=\npath=/a.p12\nusername=\npassword=secret\n")
    answers = [helper(copied_vault, "get", f"protocol=cert\nhost=\npath={path}\n") for path in ["/a.p12", "a.p12"]]
    assert answers == [{"username": "", "password": "secret"}, {}]


def test_two_users_and_two_tokens_share_a_host_and_no_token_is_in_a_name(copied_vault):
    vault = copied_vault
    pairs = {"ada": "one", "grace": "two", "hush-1": "", "hush-2": "x-oauth-basic", "hush" * 500: "three"}
    for user, password in pairs.items():
        helper(vault, "store", f"{HOST}username={user}\npassword={password}\n")
    for user, password in pairs.items():
        assert helper(vault, "get", f"{HOST}username={user}\n") == {"username": user, "password": password}
    assert helper(vault, "get", f"{HOST}username=\n") == {}
    assert "hush" not in "".join(vault.names())
    helper(vault, "erase", HOST)
    assert vault.names() == [RECORD]


def test_an_expiry_and_a_refresh_token_go_with_their_password(copied_vault):
    vault, user = copied_vault, {"username": "oauth2"}

    def after_storing(attributes):
        helper(vault, "store", HOST + "".join(f"{key}={value}\n" for key, value in (user | attributes).items()))
        return helper(vault, "get", HOST)

    first = {"password": "one", "password_expiry_utc": str(int(time.time()) + 7200), "oauth_refresh_token": "renew"}
    assert after_storing(first) == user | first
    assert after_storing({"password": "one"}) == user | first
    assert after_storing({"password": "two", "ephemeral": "1"}) == user | first
    assert after_storing({"password": "two"}) == user | {"password": "two"}
    assert after_storing(first | {"password_expiry_utc": "1000"}) == user | {"oauth_refresh_token": "renew"}
    assert after_storing({"password": "one"}) == user | {"password": "one"}


def test_what_it_does_not_know_is_passed_over_and_what_names_no_place_is_refused(copied_vault):
    vault = copied_vault
    others = "capability[]=authtype\nstate[]=a\nlater=\n" + f"wwwauth[]=Basic\r{'x' * 65000}\n" * 5
    helper(vault, "store", f"{others}{HOST}username=ada\npassword=secret\n")
    helper(vault, "store", f"{others}{HOST}authtype=Bearer\ncredential=token\n")
    assert helper(vault, "get", others + HOST) == {"username": "ada", "password": "secret"}
    for request in ["url=https://code.example.org\nusername=a\npassword=b\n", f"{HOST}username=a\npassword=b\rc\n"]:
        assert vault.attempt("git-credential", "store", input=request, **vault.quickly).status == USAGE


def test_a_host_that_refuses_its_domains_password_gets_it_no_more(copied_vault):
    vault, name, wiki = copied_vault, "git/https://ada@code.example.org:443", "https://wiki.example.org"
    vault.put(name, "password", "old").put(name, "scope", "domain")
    git(vault, "reject", f"url={wiki}\nusername=ada\npassword=old\n")
    assert (fill(vault, wiki), fill(vault, "https://docs.example.org")) == (None, ("ada", "old"))
    assert fill(vault, "https://example.net%2F.example.org") is None
    vault.put(name, "password", "new")
    assert fill(vault, wiki) == ("ada", "new")


def test_storing_what_was_just_given_asks_nothing_and_anything_else_is_stored(copied_vault):
    vault, questions = copied_vault, Questions(copied_vault)
    old, new = (f"{HOST}username=ada\npassword={each}\n" for each in ["old", "new"])

    def count(action, request):
        helper(vault, action, request, *questions.options)
        return questions.take()

    assert count("store", f"{old}oauth_refresh_token=one\n") == 1
    files = vault.stored_files()
    assert [count("get", HOST), count("store", old), count("store", f"{old}oauth_refresh_token=one\n")] == [1, 0, 0]
    assert (vault.stored_files(), list(vault.runtime.iterdir())) == (files, [])
    assert "devicevault" not in Path("/proc/keys").read_text()
    for change, then in [
        (("store", new), old),
        (("erase", old), old),
        (("store", f"{old}oauth_refresh_token=two\n"), f"{old}oauth_refresh_token=one\n"),
        (("store", old.replace("code", "wiki")), old.replace("ada", "grace")),
    ]:
        assert [count("get", HOST), count(*change), count("store", then)] == [1, 1, 1], change


def test_it_asks_nothing_where_git_may_not(copied_vault):
    vault, questions = copied_vault, Questions(copied_vault)
    approve(vault, "https://code.example.org", "ada", "secret")

    def count(*settings, verb="fill", request=HOST):
        git(vault, verb, request, *settings, options=questions.options)
        return questions.take()

    off, here = "credential.interactive=false", "credential.https://code.example.org.interactive"
    assert [count(f"Credential.Interactive={each}") for each in ["false", "No", "0", "", "never"]] == [0] * 5
    assert [count(f"{here}=off"), count(off, f"{here}=true")] == [0, 0]
    assert [count(off, "credential.interactive=auto"), count(f"{here.replace('code', 'wiki')}=false")] == [1, 1]
    assert [count(off, verb=verb, request=f"{HOST}username=a\npassword=b\n") for verb in ["approve", "reject"]] == [
        0,
        0,
    ]
    assert "password=secret" in git(vault, "fill", HOST, off).stdout
    (vault.folder / ".gitconfig").write_text("[credential]\ninteractive = false\n")
    assert count() == 0


def test_a_stored_value_cannot_add_lines_to_the_answer(copied_vault):
    copied_vault.put("git/https://ada@code.example.org:443", "password", "secret\nhost=example.net")
    assert fill(copied_vault, "https://code.example.org") is None


def test_an_action_that_git_adds_later_is_ignored(copied_vault):
    result = copied_vault.run("git-credential", "refresh", input="protocol=https\nhost=code.example.org\n")
    assert (result.stdout, result.stderr) == ("", "")


def test_the_helper_shares_the_count_and_fills_nothing_when_stale(leased_vault, site):
    vault, url = leased_vault, "https://code.example.org"
    approve(vault, url, "ada", "secret")
    assert fill(vault, url, pin=WRONG_PIN) is None
    assert vault.refuses("WrongSecret", pin=WRONG_PIN) == 1
    assert fill(vault, url, pin=PIN) == ("ada", "secret")

    make_stale(vault, site)
    assert fill(vault, url) is None
    assert "devicevault check-in" in git(vault, "fill", f"url={url}\n").stderr
    vault.call("check-in")

    assert [vault.refuses("WrongSecret", pin=WRONG_PIN) for _ in range(2)] == [2, 1]
    assert fill(vault, url, pin=WRONG_PIN) is None
    assert (fill(vault, url, pin=PIN), vault.factors) == (None, {"password": 10})
