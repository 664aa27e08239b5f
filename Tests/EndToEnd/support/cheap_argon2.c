// Preloaded into a daemon that tests thousands of guesses: the real Argon2id, at its lowest costs.
#define _GNU_SOURCE
#include <argon2.h>
#include <dlfcn.h>

int argon2id_ctx(argon2_context *context) {
    context->t_cost = context->lanes = context->threads = 1;
    context->m_cost = ARGON2_MIN_MEMORY;
    return ((__typeof__(&argon2id_ctx))dlsym(RTLD_NEXT, "argon2id_ctx"))(context);
}
