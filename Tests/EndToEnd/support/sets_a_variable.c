// Moves `environ` before main, as profilers and sandboxes do.
#include <stdlib.h>

__attribute__((constructor)) static void start(void) { setenv("A_NEW_VARIABLE", "1", 1); }
