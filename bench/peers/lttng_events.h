/* LTTng's macros include this header again and again. */
#undef TRACEPOINT_PROVIDER
#define TRACEPOINT_PROVIDER peer
#undef TRACEPOINT_INCLUDE
#define TRACEPOINT_INCLUDE "peers/lttng_events.h"

#if !defined(PEER_EVENTS_H) || defined(TRACEPOINT_HEADER_MULTI_READ)
#define PEER_EVENTS_H

#include <lttng/tracepoint.h>

TRACEPOINT_EVENT(peer, begin, TP_ARGS(), TP_FIELDS())
TRACEPOINT_EVENT(peer, end, TP_ARGS(), TP_FIELDS())
TRACEPOINT_EVENT(peer, request, TP_ARGS(uint64_t, id, int, status, const char *, path),
                 TP_FIELDS(ctf_integer(uint64_t, id, id) ctf_integer(int, status, status)
                               ctf_array_text(char, path, path, 16)))

#endif

#include <lttng/tracepoint-event.h>
