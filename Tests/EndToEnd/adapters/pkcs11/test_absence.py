"""The token while the daemon does not serve, and SoftHSM's token beside it."""

import signal
from ctypes import byref, c_ulong

import pytest

from support.cryptoki import SERIAL, fails, loaded
from support.registered import Registered
from support.users import needs_root

pytestmark = pytest.mark.no_sanitizer

PRESENT, REMOVABLE = 1, 2


def presence(module):
    """The slots with a token, and the slot's flags."""
    count, info = c_ulong(), (c_ulong * 14)()
    module.call("GetSlotList", 1, None, byref(count))
    module.call("GetSlotInfo", module.slot, info)
    return count.value, info[12]


def test_the_token_leaves_with_a_failed_search_and_comes_back_with_the_daemon(file_daemon):
    file_daemon.client.create("pkcs11/key")
    with loaded(file_daemon) as module:
        session = module.session()
        file_daemon.kill()
        with fails("DEVICE_ERROR"):
            session.find()
        assert presence(module) == (0, REMOVABLE)
        assert module.attempt("GetTokenInfo", module.slot, (c_ulong * 26)()) == "TOKEN_NOT_PRESENT"
        with fails("TOKEN_NOT_PRESENT"):
            module.session(SERIAL)
        file_daemon.start()
        assert presence(module) == (1, REMOVABLE | PRESENT)
        assert module.session().private_key("key")


@needs_root
def test_another_token_signs_whatever_the_daemon_does(file_daemon, workspace):
    tools = Registered(workspace / "tools", file_daemon)
    (tools.registrations / "softhsm2.module").write_text("module: /usr/lib/softhsm/libsofthsm2.so\n")
    (tools.home / "softhsm2.conf").write_text(f"directories.tokendir = {tools.home}\n")
    file_daemon.variables |= {"SOFTHSM2_CONF": str(tools.home / "softhsm2.conf"), "GNUTLS_PIN": "1234"}
    tools.run("softhsm2-util", "--init-token", "--free", "--label", "card", "--pin", "1234", "--so-pin", "5678")
    tools.run("p11tool", "--login", "--generate-privkey", "ecdsa", "--label", "mine", "pkcs11:token=card")

    def assert_signs():
        tools.run("p11tool", "--login", "--test-sign", "pkcs11:object=mine")

    assert_signs()
    # From here on the token comes first, as it does in a registration that a user wrote.
    (tools.registrations / "keystored.module").write_text(f"module: {tools.path}\n")
    file_daemon.process.send_signal(signal.SIGSTOP)
    assert_signs()
    file_daemon.kill()
    assert_signs()
    file_daemon.database.write_bytes(b"no store")
    file_daemon.start()
    assert_signs()
