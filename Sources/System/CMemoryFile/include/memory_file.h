// Files that have no name and lie in memory. Each function returns -1 and sets errno if it fails.
#pragma once

/// Returns a descriptor that closes on exec.
int memory_file_create(void);

/// Forbids every later change but cutting the file short.
int memory_file_seal(int descriptor);
