#pragma once

#include <microhttpd.h>

// MHD_start_daemon and MHD_get_connection_info are variadic, which Swift cannot import.

struct shim_mhd_settings {
    int listener;
    unsigned connections;
    unsigned idle_seconds;
    // PEM, or both null for plain HTTP.
    const char *certificate;
    const char *key;
    MHD_AcceptPolicyCallback on_accept;
    MHD_AccessHandlerCallback on_request;
    MHD_RequestCompletedCallback on_completion;
    MHD_NotifyConnectionCallback on_connection;
    void *context;
};

static inline struct MHD_Daemon *shim_mhd_start(struct shim_mhd_settings settings) {
    struct MHD_OptionItem tls[] = {
        {MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)settings.certificate},
        {MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)settings.key},
        {MHD_OPTION_HTTPS_PRIORITIES, 0, (void *)"NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2:-RSA:-SHA1"},
        {MHD_OPTION_END, 0, NULL},
    };
    int is_plain = settings.key == NULL;
    unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_THREAD_PER_CONNECTION | MHD_USE_ITC;
    return MHD_start_daemon(
        flags | (is_plain ? 0 : MHD_USE_TLS), 0, settings.on_accept, settings.context,
        settings.on_request, settings.context,
        MHD_OPTION_LISTEN_SOCKET, settings.listener,
        MHD_OPTION_CONNECTION_LIMIT, settings.connections,
        MHD_OPTION_CONNECTION_TIMEOUT, settings.idle_seconds,
        MHD_OPTION_THREAD_STACK_SIZE, (size_t)1 << 20,
        MHD_OPTION_NOTIFY_COMPLETED, settings.on_completion, settings.context,
        MHD_OPTION_NOTIFY_CONNECTION, settings.on_connection, settings.context,
        MHD_OPTION_ARRAY, is_plain ? &tls[3] : tls,
        MHD_OPTION_END);
}

static inline int shim_mhd_socket(struct MHD_Connection *connection) {
    const union MHD_ConnectionInfo *info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD);
    return info == NULL ? -1 : info->connect_fd;
}

static inline const void *shim_mhd_peer(struct MHD_Connection *connection) {
    const union MHD_ConnectionInfo *info = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS);
    return info == NULL ? NULL : info->client_addr;
}
