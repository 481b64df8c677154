/* The viewer's Network and IPC tracks. They take only Firefox's own two types of marker, which have
 * no room for more fields, so these are written beside the ordinary ones. */
#pragma once

#include "tool/export/firefox/markers.h"

struct traffic {
    struct markers *markers;
    struct peer *peers;     /* by process */
    GHashTable *first_peer; /* by pid */
    uint64_t served_count;  /* of socket.request */
    uint64_t request_count; /* added so far */
    size_t url_bytes;       /* in the table of strings */
};

struct traffic traffic_new(const struct recording *recording, struct markers *markers);
void traffic_clear(struct traffic *traffic);

/* Call it first. It reads the recording if that has messages or served requests. */
bool traffic_survey(struct traffic *traffic, struct recording *recording,
                    const struct filter *filter, GError **error);

/* Takes any marker, and adds what those tracks need for it. */
void traffic_add(struct traffic *traffic, const struct marker_event *marker);
