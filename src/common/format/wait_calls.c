#include "common/format/wait_calls.h"

#include <string.h>

#define ROW_OF(function, kind, system_call) {#function, system_call},

/* Arrays, since each pointer would cost every process a relocation. */
static const struct {
    char function[28];
    char system_call[16];
} CALLS[] = {WAIT_CALLS(ROW_OF)};

const char *wait_call_function(enum wait_call call)
{
    return CALLS[call].function;
}

const char *wait_call_system_call(enum wait_call call)
{
    return CALLS[call].system_call;
}

struct blocker wait_call_blocker(enum wait_call call, uint64_t object)
{
    struct blocker blocker = {.kind = wait_call_kind(call), .descriptor = -1};
    const char *function = CALLS[call].function;
    bool has_timeout = strstr(function, "_timed") != NULL || strstr(function, "_clock") != NULL;
    uint32_t timeout = has_timeout ? BLOCKER_HAS_TIMEOUT : 0;
    switch (blocker.kind) {
    case BLOCKER_MUTEX:
    case BLOCKER_RWLOCK:
    case BLOCKER_CONDITION:
    case BLOCKER_SEMAPHORE:
    case BLOCKER_FUTEX:
        blocker.address = object;
        blocker.flags = timeout;
        break;
    case BLOCKER_JOIN:
        blocker.holder = (uint32_t)object;
        blocker.flags = timeout | BLOCKER_IS_ROBUST;
        break;
    case BLOCKER_READ:
    case BLOCKER_WRITE:
    case BLOCKER_SYNC:
    case BLOCKER_CONNECT:
    case BLOCKER_ACCEPT:
    case BLOCKER_FILE_LOCK:
        blocker.descriptor = (int32_t)object;
        break;
    case BLOCKER_CHILD:
        blocker.holder = (int32_t)object > 0 ? (uint32_t)object : 0;
        break;
    default:
        break;
    }
    return blocker;
}
