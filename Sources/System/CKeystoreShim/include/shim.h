// The parts of libc that Swift cannot import: macros, variadics and GNU extensions.
// Each function returns what the call that it wraps returns, and leaves errno as that call does.
#pragma once

#include <stddef.h>
#include <stdint.h>

int shim_accept(int listener);
int shim_event_descriptor(void);
int shim_open_unnamed_file(const char *folder, uint32_t mode);
int shim_peer_credentials(int socket, int32_t *pid, uint32_t *uid, uint32_t *gid);
int shim_forbid_dumps(void);
int shim_raise_descriptor_limit(void);
int shim_count_cores(void);
const char *shim_secure_getenv(const char *name);

/// The `argv` of this process.
char **shim_arguments(void);

/// Gives the open file the ACL of the one at `path`, or none if that has none.
int shim_copy_acl(const char *path, int descriptor);

/// Returns a pidfd of the process that connected. Before Linux 6.5 it fails with ENOPROTOOPT.
int shim_peer_pidfd(int socket);

/// Each fills `buffer` and sets `size` to the bytes used, or with ERANGE to those needed.
int shim_peer_groups(int socket, void *buffer, uint32_t *size);
int shim_peer_label(int socket, void *buffer, uint32_t *size);

/// Blocks the signals in the calling thread and in those that it starts, and returns a descriptor that delivers them.
int shim_signal_descriptor(const int *signals, size_t count);

/// Returns the number of the next signal, or -1.
int shim_read_signal(int descriptor);

/// Overwrites the stack below the caller, where finished calls leave copies of what they handled.
void shim_wipe_stack(void);
