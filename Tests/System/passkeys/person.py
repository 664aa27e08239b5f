"""Plays the user's prompter. It prints each prompt's reason, and does what ~/answer says: allow, deny or wait."""

import base64
import json
import socket
from pathlib import Path


def call(method, more=False, **parameters):
    with socket.socket(socket.AF_UNIX) as daemon:
        daemon.connect("/run/keystored/socket")
        message = {"method": f"io.keystored.User.{method}", "parameters": parameters, "more": more}
        daemon.sendall(json.dumps(message).encode() + b"\0")
        with daemon.makefile("rb") as replies:
            while reply := b"".join(iter(lambda: replies.read(1).strip(b"\0"), b"")):
                yield json.loads(reply)["parameters"]


passcode = base64.b64encode(Path("passcode").read_bytes().strip()).decode()
events = call("WatchPrompts", more=True)
next(events)
print("watching", flush=True)
for event in events:
    if not (prompt := event.get("prompt")):
        print("ended", flush=True)
        continue
    print(prompt["operation"], prompt["reason"], flush=True)
    approval = {"passcode": passcode} if "passcode" in prompt["methods"] else {"approve": True}
    if (answer := Path("answer").read_text().strip()) != "wait":
        next(call("AnswerPrompt", id=prompt["id"], **(approval if answer == "allow" else {})))
