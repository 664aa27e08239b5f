"""Writes a message of some size to a hidraw node as fast as it can, 20 times, and prints how many were echoed."""

import os
import select
import struct
import sys

node, size = os.open(sys.argv[1], os.O_RDWR), int(sys.argv[2])


def exchange(channel, command, payload):
    reports = [struct.pack(">xIBH57s", channel, command, len(payload), payload)]
    reports += [struct.pack(">xIB59s", channel, n, payload[at:]) for n, at in enumerate(range(57, len(payload), 59))]
    for report in reports:
        os.write(node, report)
    replies = []
    while select.select([node], [], [], 0.3 if replies else 5)[0]:
        replies.append(b"\0" + os.read(node, 64))
    return reports, replies


own = int.from_bytes(exchange(0xFFFFFFFF, 0x86, b"a nonce!")[1][0][16:20])
print(sum(sent == heard for sent, heard in (exchange(own, 0x81, os.urandom(size)) for _ in range(20))))
