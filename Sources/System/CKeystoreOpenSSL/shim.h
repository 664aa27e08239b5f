#pragma once

#include <openssl/cms.h>
#include <openssl/core_names.h>
#include <openssl/dh.h>
#include <openssl/ec.h>
#include <openssl/err.h>
#include <openssl/evp.h>
#include <openssl/kdf.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/pkcs12.h>
#include <openssl/provider.h>
#include <openssl/rand.h>
#include <openssl/rsa.h>
#include <openssl/x509.h>

// Macros, which Swift cannot import.
static const int SHIM_EVP_PKEY_KEY_PARAMETERS = EVP_PKEY_KEY_PARAMETERS;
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

// OpenSSL 3 offers RSA's paddings on their own only through functions that it calls deprecated.
#pragma clang diagnostic push
#pragma clang diagnostic ignored "-Wdeprecated-declarations"

static inline int shim_pad_pkcs1(unsigned char *block, int size, const unsigned char *info, int count) {
    return RSA_padding_add_PKCS1_type_1(block, size, info, count);
}

/// `block` and `modulus` both have `size` bytes.
static inline int shim_pad_pss(
    unsigned char *block, const unsigned char *modulus, int size, const unsigned char *digest, const EVP_MD *hash,
    int salt) {
    RSA *key = RSA_new();
    BIGNUM *n = BN_bin2bn(modulus, size, NULL), *e = BN_new();
    // On success the key owns both numbers. Only the length of the first matters here.
    if (key == NULL || RSA_set0_key(key, n, e, NULL) != 1) {
        BN_free(n);
        BN_free(e);
        RSA_free(key);
        return 0;
    }
    int result = RSA_padding_add_PKCS1_PSS_mgf1(key, block, digest, hash, hash, salt);
    RSA_free(key);
    return result;
}

/// `message` has `size` bytes, as the modulus does. Returns the message's length, or -1.
static inline int shim_unpad_oaep(
    unsigned char *message, int size, const unsigned char *block, int count, const EVP_MD *hash) {
    return RSA_padding_check_PKCS1_OAEP_mgf1(message, size, block, count, size, NULL, 0, hash, hash);
}

#pragma clang diagnostic pop
