#!/usr/bin/python3
"""Opens an address in the user's Chromium, and saves the text of the page where it arrives in ~/page.

Chromium's own --dump-dom does not wait for a page that leads to another, so this asks over its DevTools pipe.
"""

import itertools
import json
import socket
import subprocess
import sys
import time
from pathlib import Path

# The container allows Chromium no sandbox of its own. It reads calls from descriptor 3, and replies on 4.
CHROMIUM = """
exec chromium --headless --no-sandbox --disable-gpu --user-data-dir="$HOME/profile" --password-store=basic \\
    --remote-debugging-pipe "$0" 3<&0 4>&0 </dev/null >"$HOME/browser.log" 2>&1
"""
TEXT_ON_ARRIVAL = """
    document.readyState == "complete" && !["about:", "file:"].includes(location.protocol)
        ? document.body.innerText : null
"""


class DevTools:
    def __init__(self, connection):
        self.connection, self.numbers, self.unread = connection, itertools.count(1), b""

    def receive(self):
        while b"\0" not in self.unread:
            more = self.connection.recv(65536)
            assert more, "Chromium has ended. See ~/browser.log."
            self.unread += more
        message, _, self.unread = self.unread.partition(b"\0")
        return json.loads(message)

    def send(self, method, session=None, **parameters):
        call = {"id": next(self.numbers), "method": method, "params": parameters}
        self.connection.sendall(json.dumps(call | ({"sessionId": session} if session else {})).encode() + b"\0")
        return call["id"]

    def call(self, method, session=None, **parameters):
        """The result, which is empty if the call was refused, as it is when a page is replaced meanwhile."""
        number = self.send(method, session, **parameters)
        while (reply := self.receive()).get("id") != number:
            pass
        return reply.get("result", {})

    def text_on_arrival(self):
        while not (tabs := [each for each in self.call("Target.getTargets")["targetInfos"] if each["type"] == "page"]):
            time.sleep(0.05)
        session = self.call("Target.attachToTarget", targetId=tabs[0]["targetId"], flatten=True)["sessionId"]
        while True:
            text = self.call("Runtime.evaluate", session, expression=TEXT_ON_ARRIVAL).get("result", {}).get("value")
            if text is not None:
                return text
            time.sleep(0.05)


page = Path.home() / "page"
page.unlink(missing_ok=True)
ours, theirs = socket.socketpair()
with subprocess.Popen(["sh", "-c", CHROMIUM, sys.argv[1]], stdin=theirs) as chromium, ours:
    theirs.close()
    tools = DevTools(ours)
    page.write_text(tools.text_on_arrival())
    # Only an orderly end saves the cookies.
    tools.send("Browser.close")
    chromium.wait()
