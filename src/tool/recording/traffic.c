#include "tool/recording/traffic.h"

#include <tacho/ipc.h>
#include <tacho/network.h>

/* Stored: only append. */
enum {
    IPC_STEP,
    IPC_OTHER_PID,
    IPC_NUMBER,
    IPC_SYNC,
    IPC_FIELD_COUNT
};

static const char *const step_names[] = {
    [TACHO_IPC_SEND] = "send",           [TACHO_IPC_WRITE_START] = "write start",
    [TACHO_IPC_WRITE_END] = "write end", [TACHO_IPC_READ_END] = "read end",
    [TACHO_IPC_RECEIVE] = "receive",
};

bool type_is_network(const struct marker_type *type)
{
    return type && type->field_count >= NETWORK_FIELD_COUNT &&
           g_str_equal(type->name, tacho_network_marker_.name);
}

bool type_is_ipc(const struct marker_type *type)
{
    return type && type->field_count >= IPC_FIELD_COUNT &&
           g_str_equal(type->name, tacho_ipc_marker_.name);
}

const struct value *marker_value(const struct marker_event *marker, uint32_t field,
                                 tacho_value_kind kind)
{
    const struct payload *payload = &marker->payload;
    bool has_field = payload->type && field < payload->type->field_count;
    return has_field && payload->values[field].kind == kind ? &payload->values[field] : NULL;
}

int64_t network_start_ns(const struct marker_event *marker)
{
    const struct value *start = marker_value(marker, NETWORK_START, TACHO_VALUE_TIME);
    return start && type_is_network(marker->payload.type) ? start->integer : NETWORK_NO_START;
}

bool ipc_step_read(const struct marker_event *marker, struct ipc_step *step)
{
    if (!type_is_ipc(marker->payload.type))
        return false;
    const struct value *name = marker_value(marker, IPC_STEP, TACHO_VALUE_TEXT);
    const struct value *pid = marker_value(marker, IPC_OTHER_PID, TACHO_VALUE_UINT);
    const struct value *number = marker_value(marker, IPC_NUMBER, TACHO_VALUE_UINT);
    const struct value *sync = marker_value(marker, IPC_SYNC, TACHO_VALUE_BOOL);
    for (int i = 0; name && pid && number && sync && i <= TACHO_IPC_RECEIVE; i++) {
        if (g_str_equal(name->text, step_names[i])) {
            *step = (struct ipc_step){i, i < TACHO_IPC_READ_END, sync->natural, pid->natural,
                                      number->natural};
            return true;
        }
    }
    return false;
}
