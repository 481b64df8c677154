#include "lib/probes/timed_call.h"

_Alignas(64) struct call_rules call_rules;

bool call_wants_path(enum blocker_kind blocker)
{
    enum call_kind kind = blocker_call_kind(blocker);
    bool is_io = kind >= CALL_ACCEPT && kind <= CALL_CONNECT;
    return call_rules.threshold_ticks[is_io ? kind : CALL_READ] != 0;
}
