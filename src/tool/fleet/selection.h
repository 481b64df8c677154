/* Asks the server for the sums of some processes over some time. */
#pragma once

#include "tool/fleet/clickhouse.h"
#include "tool/recording/read/recording.h"

struct selection {
    GArray *labels; /* struct label. One value of each key must match, and may have * in it */
    int64_t from_unix_s;
    int64_t to_unix_s;
};

/* Fails if nothing matches. The name of the recording's process describes the selection. */
struct recording *selection_sum(struct clickhouse *server, const struct selection *selection,
                                GError **error);

/* Rows of: start_unix_ns, duration_ns, zone, host, service, pid, thread, context. `zone` may be
 * NULL.
 */
GPtrArray *selection_slowest(struct clickhouse *server, const struct selection *selection,
                             const char *zone, size_t limit, GError **error);

/* The latest. Rows of: time in seconds, kind, host, service, pid, text, path. */
GPtrArray *selection_incidents(struct clickhouse *server, const struct selection *selection,
                               size_t limit, GError **error);
