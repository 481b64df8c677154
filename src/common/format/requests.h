/* The built-in markers about traffic on pipes and sockets. docs/profiling.md has their fields. */
#pragma once

#define REQUEST_NAME "socket.request"
#define REQUEST_TYPE "tacho.request"

/* The positions of fields. Stored: only append. */
enum {
    REQUEST_FIELD_FD,
    REQUEST_FIELD_BYTES_IN,
    REQUEST_FIELD_BYTES_OUT,
    REQUEST_FIELD_COUNT
};

/* Instants: a transfer that may have ended a long wait at the other end, and one that had one. */
#define HANDOFF_WAKE_NAME "io.wake"
#define HANDOFF_WOKEN_NAME "io.woken"
#define HANDOFF_TYPE "tacho.handoff"

/* Stored: only append. An io.wake stops after the request. */
enum {
    HANDOFF_FIELD_OBJECT, /* one of the texts below */
    HANDOFF_FIELD_IS_WRITE,
    /* Numbers that every process gives alike to this end of the object and to the other. The second
     * is 0 if unknown. Unix connections from one process to one path all have the same. */
    HANDOFF_FIELD_END,
    HANDOFF_FIELD_OTHER_END,
    HANDOFF_FIELD_OFFSET,  /* of the first byte, modulo 2^32, which tells those apart */
    HANDOFF_FIELD_REQUEST, /* the start of the socket.request that it was made for, or null */
    HANDOFF_FIELD_SINCE,   /* the start of the wait */
    HANDOFF_FIELD_PEER,
    HANDOFF_FIELD_PEER_PID,
    HANDOFF_FIELD_COUNT
};

enum {
    PEER_NAME_BYTES = 48
};

#define HANDOFF_PIPE "pipe"
#define HANDOFF_EVENTFD "eventfd"
#define HANDOFF_SOCKET "socket"
#define HANDOFF_UNIX "unix" /* a connection, not a socketpair */
