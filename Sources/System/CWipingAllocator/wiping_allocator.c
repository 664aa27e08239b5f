#define _GNU_SOURCE
#include "wiping_allocator.h"

#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)

bool allocator_wipes(void) { return false; }

#else

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

extern void __libc_free(void *block);

bool allocator_wipes(void) { return true; }

__attribute__((visibility("default"))) void free(void *block) {
    if (block == NULL) return;
    explicit_bzero(block, malloc_usable_size(block));
    __libc_free(block);
}

// glibc's realloc releases the old block internally, without passing through free.
__attribute__((visibility("default"))) void *realloc(void *block, size_t size) {
    if (block == NULL) return malloc(size);
    if (size == 0) {
        free(block);
        return NULL;
    }
    size_t usable = malloc_usable_size(block);
    if (size <= usable) return block;
    void *larger = malloc(size);
    if (larger == NULL) return NULL;
    memcpy(larger, block, usable);
    free(block);
    return larger;
}

#endif
