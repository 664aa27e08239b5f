"""The parts that end-to-end tests are built from: the daemon, a TPM, a relay between them, and a client."""
