#define _GNU_SOURCE
#include "shim.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/limits.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/xattr.h>
#include <unistd.h>

// Headers older than Linux 6.5 lack it. PA-RISC and SPARC number it otherwise.
#if !defined(SO_PEERPIDFD) && !defined(__hppa__) && !defined(__sparc__)
#define SO_PEERPIDFD 77
#endif

static char **arguments;

// glibc calls a constructor with the arguments of main.
__attribute__((constructor)) static void keep_arguments(int count, char **values) { arguments = values; }

char **shim_arguments(void) { return arguments; }

int shim_accept(int listener) { return accept4(listener, NULL, NULL, SOCK_CLOEXEC); }

int shim_event_descriptor(void) { return eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK); }

int shim_open_unnamed_file(const char *folder, uint32_t mode) {
    return open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode);
}

int shim_copy_acl(const char *path, int descriptor) {
    static const char name[] = "system.posix_acl_access";
    char acl[XATTR_SIZE_MAX];
    ssize_t size = getxattr(path, name, acl, sizeof acl);
    if (size >= 0) return fsetxattr(descriptor, name, acl, size, 0);
    if (errno != ENODATA) return errno == ENOTSUP ? 0 : -1;
    return fremovexattr(descriptor, name) == 0 || errno == ENODATA ? 0 : -1;
}

int shim_peer_credentials(int socket, int32_t *pid, uint32_t *uid, uint32_t *gid) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0) return -1;
    *pid = peer.pid;
    *uid = peer.uid;
    *gid = peer.gid;
    return 0;
}

int shim_peer_pidfd(int socket) {
    int pidfd = -1;
    socklen_t size = sizeof pidfd;
    return getsockopt(socket, SOL_SOCKET, SO_PEERPIDFD, &pidfd, &size) != 0 ? -1 : pidfd;
}

int shim_peer_groups(int socket, void *buffer, uint32_t *size) {
    return getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, buffer, size);
}

int shim_peer_label(int socket, void *buffer, uint32_t *size) {
    return getsockopt(socket, SOL_SOCKET, SO_PEERSEC, buffer, size);
}

int shim_forbid_dumps(void) {
    // The Swift runtime answers it by opening the process to its backtracer, which prints registers. CMemoryShortage has
    // taken the other such signals.
    signal(SIGQUIT, SIG_DFL);
    struct rlimit none = {0, 0};
    return setrlimit(RLIMIT_CORE, &none) != 0 ? -1 : prctl(PR_SET_DUMPABLE, 0, 0, 0, 0);
}

int shim_raise_descriptor_limit(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return -1;
    if (limit.rlim_cur == limit.rlim_max) return 0;
    limit.rlim_cur = limit.rlim_max;
    return setrlimit(RLIMIT_NOFILE, &limit);
}

int shim_count_cores(void) {
    cpu_set_t cores;
    // It fails only if there are more than the set can hold.
    return sched_getaffinity(0, sizeof cores, &cores) == 0 ? CPU_COUNT(&cores) : CPU_SETSIZE;
}

const char *shim_secure_getenv(const char *name) { return secure_getenv(name); }

int shim_signal_descriptor(const int *signals, size_t count) {
    sigset_t set;
    sigemptyset(&set);
    for (size_t index = 0; index < count; index++) sigaddset(&set, signals[index]);
    return sigprocmask(SIG_BLOCK, &set, NULL) != 0 ? -1 : signalfd(-1, &set, SFD_CLOEXEC);
}

int shim_read_signal(int descriptor) {
    struct signalfd_siginfo info;
    return read(descriptor, &info, sizeof info) == sizeof info ? (int)info.ssi_signo : -1;
}

// Writing only where there is something to wipe leaves the pages that no call has reached unallocated, and out of the cache.
__attribute__((noinline)) void shim_wipe_stack(void) {
    static const char zeros[4096];
    char below[64 * 1024];
    // The compiler must take it that this has filled the array.
    __asm__ volatile("" : : "r"(below) : "memory");
    for (char *part = below; part < below + sizeof below; part += sizeof zeros) {
        if (memcmp(part, zeros, sizeof zeros) != 0) explicit_bzero(part, sizeof zeros);
    }
}
