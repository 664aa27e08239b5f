#pragma once

#include <security/pam_ext.h>
#include <security/pam_modules.h>
#include <security/pam_modutil.h>
#include <syslog.h>

// libpam's variadic functions, which Swift cannot call. The text is never taken for a format.
void shim_pam_syslog(const pam_handle_t *handle, int priority, const char *text);
void shim_pam_info(pam_handle_t *handle, const char *text);
