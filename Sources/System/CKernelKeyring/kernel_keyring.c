#define _GNU_SOURCE
#include "kernel_keyring.h"

#include <linux/keyctl.h>
#include <sys/syscall.h>
#include <unistd.h>

// From keyctl_setperm(3). Without the rights to view it and to set its rights, a key's name is hidden. add_key
// takes no rights, so the user's processes can see the name until they are set.
enum { possessor_may_search = 0x08000000, possessor_may_link = 0x10000000 };

long kernel_keyring_remember(const char *name, unsigned seconds) {
    // Until it has its timeout, only this thread holds the key, so a killed process leaves none.
    long key = syscall(SYS_add_key, "user", name, "", 1L, (long)KEY_SPEC_THREAD_KEYRING);
    if (key == -1 || syscall(SYS_keyctl, KEYCTL_SET_TIMEOUT, key, (long)seconds) == -1 ||
        syscall(SYS_keyctl, KEYCTL_SETPERM, key, (long)(possessor_may_search | possessor_may_link)) == -1)
        return -1;
    return syscall(SYS_keyctl, KEYCTL_LINK, key, (long)KEY_SPEC_USER_KEYRING);
}

long kernel_keyring_find(const char *name) {
    return syscall(SYS_keyctl, KEYCTL_SEARCH, (long)KEY_SPEC_USER_KEYRING, "user", name, 0L);
}
