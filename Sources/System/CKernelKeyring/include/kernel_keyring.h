// Names in the user's kernel keyring (keyrings(7)) that can be asked for, but neither listed nor read. They never reach
// the disk or swap. Each function returns -1 and sets errno if it fails.
#pragma once

/// The kernel forgets the name after `seconds`.
long kernel_keyring_remember(const char *name, unsigned seconds);

/// Fails unless the name is there.
long kernel_keyring_find(const char *name);
