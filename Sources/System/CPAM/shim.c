#include "CPAM.h"

#include <stddef.h>

void shim_pam_syslog(const pam_handle_t *handle, int priority, const char *text) {
    pam_syslog(handle, priority, "%s", text);
}

void shim_pam_info(pam_handle_t *handle, const char *text) { pam_info(handle, "%s", text); }
