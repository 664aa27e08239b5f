#pragma once

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>
#include <openssl/x509.h>

// Macros, which Swift cannot import.
static const int SHIM_EVP_PKEY_PUBLIC_KEY = EVP_PKEY_PUBLIC_KEY;
static const int SHIM_EVP_PKEY_KEYPAIR = EVP_PKEY_KEYPAIR;
static inline void shim_OPENSSL_free(void *block) { OPENSSL_free(block); }

/// Sets a copy of the label. OpenSSL frees it only if it took it.
static inline int shim_EVP_PKEY_CTX_set_rsa_oaep_label(EVP_PKEY_CTX *context, const void *label, size_t count) {
    void *copy = OPENSSL_memdup(label, count);
    if (copy != NULL && EVP_PKEY_CTX_set0_rsa_oaep_label(context, copy, (int)count) > 0) return 1;
    OPENSSL_free(copy);
    return 0;
}
