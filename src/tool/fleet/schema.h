/* The tables. A version of a table never changes: a new shape gets a new name beside the old.
 *
 * A row's sorting key makes it unique, and its shard follows from the row. So both copies of a
 * row that is sent twice land on one shard, and queries with FINAL see it once. */
#pragma once

#include "tool/fleet/clickhouse.h"

/* In the order in which a batch is sent, so that no interval is seen before its stacks. */
enum fleet_table {
    TABLE_STACKS,
    TABLE_ZONES,
    TABLE_INSTANCES,
    TABLE_INCIDENTS,
    TABLE_INTERVALS,
    TABLE_COUNT
};

const char *fleet_table_name(enum fleet_table table);

/* Creates what is missing on this one server, and sets the retention unless that is 0. `cluster`
 * may be NULL. Sets *expires to whether the server will delete old rows by itself. */
bool schema_create(struct clickhouse *server, const char *cluster, unsigned retention_days,
                   bool *expires, GError **error);
