"""A TPM guard as the chip's owner can handle it with tpm2-tools: an NV index, and a secret sealed to it."""

import re
import struct
from dataclasses import dataclass

from .swtpm import SoftwareTPM

WRITTEN, OWNER_WRITE = 1 << 29, 1 << 1


@dataclass
class Guard:
    tpm: SoftwareTPM
    index: int
    sealed: bytes

    def unseal(self, authorization):
        """Spends one guess. The secret, or None."""
        self.tpm.load(self.sealed)
        with self.tpm.policy(("policysecret", "-c", hex(self.index), f"hex:{authorization.hex()}")) as session:
            return self.tpm.unseal(session)

    def count(self):
        """The wrong guesses so far, and their limit."""
        self.tpm.tool("nvread", "-C", "o", "-s", 8, "-o", "count", hex(self.index))
        return struct.unpack(">II", (self.tpm.folder / "count").read_bytes())

    def write_count(self, limit, *authorization):
        """Tries to start the count again, and says whether the chip allowed it."""
        (self.tpm.folder / "count").write_bytes(struct.pack(">II", 0, limit))
        return self.tpm.tool("nvwrite", "-i", "count", *authorization, hex(self.index), check=False).returncode == 0

    def define_again(self, authorization, more_attributes=0):
        """Replaces the index with one that has the same attributes and policy, and another authValue."""
        public = self.tpm.tool("nvreadpublic", hex(self.index)).stdout
        attributes = int(re.search(r"attributes:.*?value: (\w+)", public, re.DOTALL)[1], 16)
        (self.tpm.folder / "policy").write_bytes(bytes.fromhex(re.search(r"authorization policy: (\w+)", public)[1]))
        self.tpm.tool("nvundefine", hex(self.index))
        self.define(hex(attributes & ~WRITTEN | more_attributes), authorization)

    def define(self, attributes, authorization):
        """Defines the index with the policy in the file `policy`."""
        options = ["-s", 8, "-a", attributes, "-L", "policy", "-p", f"hex:{authorization.hex()}"]
        self.tpm.tool("nvdefine", hex(self.index), *options)
