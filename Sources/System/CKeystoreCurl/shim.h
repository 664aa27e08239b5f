#pragma once

#include <curl/curl.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

static inline void shim_curl_free(void *block) {
    if (block != NULL) explicit_bzero(block, malloc_usable_size(block));
    free(block);
}

static inline void *shim_curl_realloc(void *block, size_t size) {
    if (block == NULL) return malloc(size);
    size_t usable = malloc_usable_size(block);
    if (size <= usable) return block;
    void *larger = malloc(size);
    if (larger == NULL) return NULL;
    memcpy(larger, block, usable);
    shim_curl_free(block);
    return larger;
}

// Starts libcurl so that it wipes what it frees. If the program has started it already, its allocator stays.
static inline CURLcode shim_curl_start(void) {
    return curl_global_init_mem(CURL_GLOBAL_DEFAULT, malloc, shim_curl_free, shim_curl_realloc, strdup, calloc);
}

// curl_easy_setopt and curl_easy_getinfo are variadic, which Swift cannot import.
static inline CURLcode shim_curl_set_number(CURL *curl, CURLoption option, long value) {
    return curl_easy_setopt(curl, option, value);
}

static inline CURLcode shim_curl_set_text(CURL *curl, CURLoption option, const char *value) {
    return curl_easy_setopt(curl, option, value);
}

static inline CURLcode shim_curl_set_pointer(CURL *curl, CURLoption option, const void *value) {
    return curl_easy_setopt(curl, option, value);
}

static inline CURLcode shim_curl_set_writer(CURL *curl, curl_write_callback writer, void *context) {
    CURLcode code = curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, writer);
    return code != CURLE_OK ? code : curl_easy_setopt(curl, CURLOPT_WRITEDATA, context);
}

static inline CURLcode shim_curl_when_connected(CURL *curl, curl_prereq_callback notice, void *context) {
    CURLcode code = curl_easy_setopt(curl, CURLOPT_PREREQFUNCTION, notice);
    return code != CURLE_OK ? code : curl_easy_setopt(curl, CURLOPT_PREREQDATA, context);
}

// libcurl asks at least once a second, and gives up at any answer but 0.
static inline CURLcode shim_curl_give_up_when(CURL *curl, curl_xferinfo_callback asked) {
    CURLcode code = curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, asked);
    return code != CURLE_OK ? code : shim_curl_set_number(curl, CURLOPT_NOPROGRESS, 0);
}

// The system's file and folder of authorities would count beside these.
static inline CURLcode shim_curl_trust_only(CURL *curl, const void *pem, size_t size) {
    struct curl_blob blob = {(void *)pem, size, CURL_BLOB_COPY};
    CURLcode code = curl_easy_setopt(curl, CURLOPT_CAINFO_BLOB, &blob);
    if (code == CURLE_OK) code = shim_curl_set_text(curl, CURLOPT_CAINFO, NULL);
    return code != CURLE_OK ? code : shim_curl_set_text(curl, CURLOPT_CAPATH, NULL);
}

// For what libcurl gives as a long. 0 if it has none.
static inline long shim_curl_number(CURL *curl, CURLINFO what) {
    long number = 0;
    return curl_easy_getinfo(curl, what, &number) == CURLE_OK ? number : 0;
}

// In seconds, and 0 if the reply names none.
static inline curl_off_t shim_curl_retry_after(CURL *curl) {
    curl_off_t seconds = 0;
    return curl_easy_getinfo(curl, CURLINFO_RETRY_AFTER, &seconds) == CURLE_OK ? seconds : 0;
}
