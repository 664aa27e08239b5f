#pragma once

#include <openssl/core_names.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509.h>

// Macros, which Swift cannot import.
static const int SHIM_EVP_PKEY_PUBLIC_KEY = EVP_PKEY_PUBLIC_KEY;
static const int SHIM_EVP_PKEY_KEYPAIR = EVP_PKEY_KEYPAIR;
static inline void shim_OPENSSL_free(void *block) { OPENSSL_free(block); }
