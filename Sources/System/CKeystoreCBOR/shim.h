#pragma once

#include <cbor.h>

// libcbor's streaming decoder, one token at a time. Its tree decoder allocates whatever a length field claims.

typedef enum __attribute__((enum_extensibility(closed))) {
    shim_cbor_unsupported, shim_cbor_unsigned, shim_cbor_negative, shim_cbor_bytes, shim_cbor_text,
    shim_cbor_array, shim_cbor_map, shim_cbor_boolean, shim_cbor_null,
} shim_cbor_kind;

typedef struct {
    shim_cbor_kind kind;
    // The number, or how many bytes, elements or pairs there are.
    uint64_t value;
    // How far the token reaches. A string's bytes are its last ones.
    size_t size;
} shim_cbor_token;

#define SHIM_CBOR_CALLBACK(name, which, ...) \
    static inline void shim_cbor_on_##name(void *token, __VA_ARGS__ value) { \
        *(shim_cbor_token *)token = (shim_cbor_token){shim_cbor_##which, value, 0}; \
    }
SHIM_CBOR_CALLBACK(uint8, unsigned, uint8_t)
SHIM_CBOR_CALLBACK(uint16, unsigned, uint16_t)
SHIM_CBOR_CALLBACK(uint32, unsigned, uint32_t)
SHIM_CBOR_CALLBACK(uint64, unsigned, uint64_t)
SHIM_CBOR_CALLBACK(negint8, negative, uint8_t)
SHIM_CBOR_CALLBACK(negint16, negative, uint16_t)
SHIM_CBOR_CALLBACK(negint32, negative, uint32_t)
SHIM_CBOR_CALLBACK(negint64, negative, uint64_t)
SHIM_CBOR_CALLBACK(byte_string, bytes, cbor_data bytes, size_t)
SHIM_CBOR_CALLBACK(string, text, cbor_data bytes, size_t)
SHIM_CBOR_CALLBACK(array_start, array, size_t)
SHIM_CBOR_CALLBACK(map_start, map, size_t)
SHIM_CBOR_CALLBACK(boolean, boolean, bool)
static inline void shim_cbor_on_null(void *token) { ((shim_cbor_token *)token)->kind = shim_cbor_null; }

/// The kind is `shim_cbor_unsupported` for malformed input, floats, tags and indefinite lengths.
static inline shim_cbor_token shim_cbor_next(const uint8_t *bytes, size_t count) {
    struct cbor_callbacks callbacks = cbor_empty_callbacks;
#define SHIM_CBOR_USE(name) callbacks.name = shim_cbor_on_##name
    SHIM_CBOR_USE(uint8), SHIM_CBOR_USE(uint16), SHIM_CBOR_USE(uint32), SHIM_CBOR_USE(uint64);
    SHIM_CBOR_USE(negint8), SHIM_CBOR_USE(negint16), SHIM_CBOR_USE(negint32), SHIM_CBOR_USE(negint64);
    SHIM_CBOR_USE(byte_string), SHIM_CBOR_USE(string), SHIM_CBOR_USE(array_start), SHIM_CBOR_USE(map_start);
    SHIM_CBOR_USE(boolean), SHIM_CBOR_USE(null);
    shim_cbor_token token = {shim_cbor_unsupported, 0, 0};
    struct cbor_decoder_result result = cbor_stream_decode(bytes, count, &callbacks, &token);
    if (result.status != CBOR_DECODER_FINISHED) token.kind = shim_cbor_unsupported;
    token.size = result.read;
    return token;
}
