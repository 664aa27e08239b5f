// Swift cannot throw when an allocation fails. It aborts, or uses the null pointer, and errno still has the cause then.
// malloc itself is left alone, because the C libraries refuse their input when it fails, and go on.

#define _GNU_SOURCE
#include "memory_shortage.h"

#include <errno.h>
#include <malloc.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

// A sanitizer reports these signals itself.
#if !__has_feature(address_sanitizer) && !__has_feature(thread_sanitizer)

static void explain(int number) {
    if (errno == ENOMEM) {
        static char text[] = ": out of memory\nFree some, or raise the limit (ulimit -v, LimitAS=).\n";
        char *name = program_invocation_short_name;
        writev(STDERR_FILENO, (struct iovec[]){{name, strlen(name)}, {text, sizeof text - 1}}, 2);
        _exit(1);
    }
    raise(number);
}

// It runs before the Swift runtime's own set-up, which allocates too.
__attribute__((constructor(101))) static void prepare(void) {
    // This also takes them from the runtime's backtracer, which would open the process and print its registers.
    static const int fatal[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV, SIGTRAP};
    struct sigaction action = {.sa_handler = explain, .sa_flags = SA_RESETHAND};
    for (size_t index = 0; index < sizeof fatal / sizeof *fatal; index++) sigaction(fatal[index], &action, NULL);

    // Each further arena, of which glibc makes up to eight a core, reserves 64 MB of addresses.
    struct rlimit addresses;
    if (getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY) mallopt(M_ARENA_MAX, 1);
}

#endif
