#define _GNU_SOURCE
#include "one_library_context.h"

#include <dlfcn.h>
#include <openssl/crypto.h>
#include <string.h>

// A definition in the program comes before libcrypto's. OSSL_LIB_CTX_free leaves the default context alone.
// Every other caller gets the real thing: libcrypto itself makes a context for a provider such as `legacy`.
__attribute__((visibility("default"))) OSSL_LIB_CTX *OSSL_LIB_CTX_new(void) {
    Dl_info caller;
    if (dladdr(__builtin_return_address(0), &caller) && strstr(caller.dli_fname, "/libtss2-esys.")) {
        return OSSL_LIB_CTX_get0_global_default();
    }
    OSSL_LIB_CTX *(*real)(void) = (OSSL_LIB_CTX * (*)(void)) dlsym(RTLD_NEXT, "OSSL_LIB_CTX_new");
    return real ? real() : NULL;
}
