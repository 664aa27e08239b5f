// Linking this target makes tpm2-tss use OpenSSL's default library context.
//
// tpm2-tss 3 makes a context of its own for every hash and every nonce, which costs several milliseconds for each command
// in a session. It does so in case the default context has a provider that would call the TPM again. The daemon's own
// cryptography runs in the default context, and could not work with such a provider either.
#pragma once
