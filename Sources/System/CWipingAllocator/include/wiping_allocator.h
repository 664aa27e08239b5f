// Linking this target makes the whole process wipe heap blocks as they are freed. OpenSSL, SQLite and tpm2-tss all
// copy secrets into blocks of their own, and not all of them clear those blocks.
#pragma once

#include <stdbool.h>

/// False only under a sanitizer, which needs the allocator for itself.
bool allocator_wipes(void);
