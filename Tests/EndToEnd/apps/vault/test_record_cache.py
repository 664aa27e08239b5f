"""The example in docs/examples/record-cache, against a real daemon and server."""

import re
import time

from support.devicebind import PIN
from support.terminal import Terminal

NEW, UNLOCK = b"New app passcode: ", b"Unlock: "


def test_the_example_caches_records_and_reads_them_offline(bound, site):
    source, folder = bound.folder / "balances", bound.folder / "cache"

    def run_example(*arguments, asks=()):
        with Terminal(bound, folder, *arguments, name="record-cache") as terminal:
            for question in asks:
                terminal.answer(question, b"a long passcode\n")
            return terminal.finish(), terminal.screen.decode().splitlines()[-1]

    bound.assert_logs_in(PIN)
    source.write_text("checking 12.50\nsavings 900\n")
    start = int(time.time())
    assert run_example("sync", source, asks=[NEW, UNLOCK]) == (0, "Balances cached: 2.")

    site.server.stop()
    status, line = run_example("show", "checking", asks=[UNLOCK])
    found = re.fullmatch(r"checking: 12\.50, as of Unix time (\d+)", line)
    assert status == 0 and found and start <= int(found[1]) <= time.time(), line
    assert run_example("sync", source)[0] == 1

    bound.daemon.stop()
    bound.daemon.sql("DELETE FROM leases")
    bound.daemon.start()
    assert run_example("show", "checking") == (1, "The cache is too old to open. Reconnect and sync.")

    site.server.start()
    source.write_text("\ufeffchecking 7\r\n")
    assert run_example("sync", source, asks=[UNLOCK]) == (0, "Balances cached: 1.")
    assert run_example("show", "checking", asks=[UNLOCK])[1].startswith("checking: 7, ")
    assert run_example("show", "savings", asks=[UNLOCK])[0] == 1
