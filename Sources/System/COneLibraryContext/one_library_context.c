#include "one_library_context.h"

#include <openssl/crypto.h>

// A definition in the program comes before libcrypto's. OSSL_LIB_CTX_free leaves the default context alone.
__attribute__((visibility("default"))) OSSL_LIB_CTX *OSSL_LIB_CTX_new(void) {
    return OSSL_LIB_CTX_get0_global_default();
}
