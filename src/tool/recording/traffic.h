/* Reads the markers of <tacho/network.h> and <tacho/ipc.h>. A program can give its own type one of
 * their names, so nothing is taken for granted. */
#pragma once

#include "tool/recording/model.h"

/* The positions of fields. Stored: only append. */
enum network_field {
    NETWORK_START,
    NETWORK_URL,
    NETWORK_METHOD,
    NETWORK_CONTENT_TYPE,
    NETWORK_BYTES,
    NETWORK_STATUS,
    NETWORK_CANCELLED,
    NETWORK_DNS_START,
    NETWORK_DNS_END,
    NETWORK_CONNECT_START,
    NETWORK_CONNECT_END,
    NETWORK_TLS_START,
    NETWORK_TLS_END,
    NETWORK_REQUEST_START,
    NETWORK_RESPONSE_START,
    NETWORK_RESPONSE_END,
    NETWORK_FIELD_COUNT
};

/* Both take NULL. */
bool type_is_network(const struct marker_type *type);
bool type_is_ipc(const struct marker_type *type);

/* NULL unless the marker has a value of that kind there. */
const struct value *marker_value(const struct marker_event *marker, uint32_t field,
                                 tacho_value_kind kind);

#define NETWORK_NO_START INT64_MIN

/* When a request began. NETWORK_NO_START if nothing was recorded then, or for another marker. */
int64_t network_start_ns(const struct marker_event *marker);

struct ipc_step {
    int step; /* TACHO_IPC_SEND and so on */
    bool is_sending;
    bool is_sync;
    uint32_t other_pid;
    uint64_t number;
};

/* Returns false if the marker is no step of a message. */
bool ipc_step_read(const struct marker_event *marker, struct ipc_step *step);
