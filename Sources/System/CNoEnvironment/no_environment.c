// The environment as the Swift runtime inside a module sees it; scripts/link-module redirects its references here.
//
// The runtime takes debugging switches from the environment, which in a setuid program belongs to the attacker. Its
// backtracer would also take over the host program's signal handlers, so that one is switched off.

#include <stddef.h>
#include <string.h>

static char *no_variables[] = {NULL};

char **__wrap_environ = no_variables;
char **__wrap___environ = no_variables;

char *__wrap_getenv(const char *name) { return strcmp(name, "SWIFT_BACKTRACE") == 0 ? "enable=no" : NULL; }

char *__wrap_secure_getenv(const char *name) { return __wrap_getenv(name); }
