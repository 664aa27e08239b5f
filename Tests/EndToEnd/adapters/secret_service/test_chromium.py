"""Chromium encrypts its cookies with one key from the Secret Service. Whatever happens, they must come back."""

import pytest

from support.chromium import browser_in
from support.gates import PASSCODE


@pytest.fixture
def browser(login):
    with browser_in(login) as made:
        yield made


def test_a_cookie_outlasts_a_locked_keystore_and_a_stopped_daemon(login, browser):
    daemon = login.daemon
    daemon.client.set_passcode(PASSCODE)
    login.serve()
    assert not browser.start("/set").sends_cookie()
    # v11 marks the key from the Secret Service, and v10 the one that is built in.
    assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
    secrets = daemon.client.secrets(attributes={"application": "chromium"})
    assert len(secrets) == 1

    daemon.client.lock()
    assert browser.start().sends_cookie(), "behind a locked screen, the key is still there"
    for trouble in [daemon.restart, daemon.stop]:
        trouble()
        browser.start_and_wait_for_key()
        browser.close()
        assert len(browser.stored_cookies()) == 1

    daemon.start().client.unlock(PASSCODE)
    assert browser.start().sends_cookie()
    assert daemon.client.secrets(attributes={"application": "chromium"}) == secrets


def test_a_browser_that_waits_goes_on_once_the_daemon_and_a_prompter_have_come(login, browser):
    daemon = login.daemon
    daemon.client.set_passcode(PASSCODE)
    login.serve()
    browser.start("/set").sends_cookie()
    daemon.stop()
    browser.start_and_wait_for_key()

    prompter = daemon.start().connect().watch_prompts()
    prompt = prompter.next_prompt()
    assert (prompt["alias"], prompt["requester"]) == ("desktop/login", browser.process.pid)
    daemon.client.answer(prompt)
    assert browser.process.poll() is None, "a refusal would cost the cookies"
    daemon.client.unlock(PASSCODE)
    assert browser.sends_cookie()


def test_a_cookie_moves_in_from_gnome_keyring(login, browser):
    login.serve_gnome_keyring()
    assert not browser.start("/set").sends_cookie()
    assert [value[:3] for value in browser.stored_cookies()] == [b"v11"]
    login.ctl("secret-service", "import")
    login.stop_provider()
    login.serve()
    assert browser.start().sends_cookie()
