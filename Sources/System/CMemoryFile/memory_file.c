#define _GNU_SOURCE
#include "memory_file.h"

#include <fcntl.h>
#include <sys/mman.h>

int memory_file_create(void) { return memfd_create("document", MFD_CLOEXEC | MFD_ALLOW_SEALING); }

int memory_file_seal(int descriptor) {
    return fcntl(descriptor, F_ADD_SEALS, F_SEAL_WRITE | F_SEAL_GROW | F_SEAL_SEAL);
}
