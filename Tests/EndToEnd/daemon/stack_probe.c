// Leaves one byte below the stack pointer at a time, and looks for it after a wipe.
#include <stdio.h>

#include "shim.h"

int main(void) {
    volatile char *top = __builtin_frame_address(0);
    int tries = 0, left = 0;
    // The step shares no factor with a page, so each byte has another place in its page.
    for (int depth = 1024; depth <= 64 * 1024; depth += 1001) {
        top[-depth] = 0x5A;
        tries++;
        shim_wipe_stack();
        left += top[-depth] == 0x5A;
    }
    printf("%d of %d left\n", left, tries);
}
