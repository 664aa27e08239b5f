"""`devicevault git-credential` as the helper of the real git, which makes no connection here."""

import shlex

from support.programs import run
from support.vault import PIN, WRONG_PIN, make_stale


def git(vault, verb, description, **secrets):
    helper = shlex.join(map(str, vault.command_line("git-credential", **secrets or vault.quickly)))
    environment = vault.environment | {"GIT_CONFIG_NOSYSTEM": "1", "GIT_TERMINAL_PROMPT": "0"}
    words = ["git", "-c", f"credential.helper=!{helper}", "credential", verb]
    return run(*words, input=description, env=environment, cwd=vault.folder, text=True, check=False)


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
