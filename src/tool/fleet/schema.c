#include "tool/fleet/schema.h"

#include <stdlib.h>

enum {
    DEFAULT_DAYS = 30
};

/* As the server prints it, however it was written. */
#define TTL_START "TTL date + toIntervalDay("

#define FILED                                                                                   \
    "date Date, time DateTime, id UInt64, host String, service String, version String, labels " \
    "Array(String), pid UInt32, "
#define BY_SERVICE "(service, time, id)"

static const struct {
    const char *name;
    const char *columns;
    const char *order;
} TABLES[TABLE_COUNT] = {
    [TABLE_STACKS] = {"stacks_v1", "date Date, id UInt64, functions String, modules String", "id"},
    [TABLE_ZONES] = {"zones_v1",
                     FILED "zone String, zone_id UInt64, calls UInt64, total_ns UInt64, max_ns "
                           "UInt64, buckets Array(UInt16), bucket_calls Array(UInt64)",
                     BY_SERVICE},
    [TABLE_INSTANCES] =
        {"instances_v1",
         FILED
         "zone String, start_unix_ns UInt64, duration_ns UInt64, context UInt64, thread String",
         BY_SERVICE},
    [TABLE_INCIDENTS] = {"incidents_v1", FILED "kind String, text String, path String", BY_SERVICE},
    [TABLE_INTERVALS] =
        {"intervals_v1",
         FILED "process UInt64, length_ns UInt64, rate_hz UInt32, cpu_ns UInt64, samples UInt64, "
               "sampled_ns UInt64, stacks Array(UInt64), stack_samples Array(UInt32), stack_ns "
               "Array(UInt64), loss_causes Array(String), loss_records Array(UInt64)",
         BY_SERVICE},
};

const char *fleet_table_name(enum fleet_table table)
{
    return TABLES[table].name;
}

/* TTL came in 19.6, and became dependable for whole parts in 19.14. */
static bool server_has_ttl(struct clickhouse *server, bool *has_ttl, GError **error)
{
    g_autoptr(GPtrArray) rows = clickhouse_ask(server, 1, error, "SELECT version()");
    *has_ttl = rows && rows->len > 0 && strtol(((char **)rows->pdata[0])[0], NULL, 10) >= 20;
    return rows != NULL;
}

static bool cluster_check(struct clickhouse *server, const char *cluster, GError **error)
{
    g_autoptr(GPtrArray) rows = clickhouse_ask(
        server, 1, error, "SELECT 1 FROM system.clusters WHERE cluster = %s", cluster);
    return rows && (rows->len > 0 || fail(error,
                                          "the server knows no cluster %s; define it under "
                                          "remote_servers in its configuration",
                                          cluster));
}

/* A table that was made for the other layout would silently hold only part of the rows. */
static bool layout_check(struct clickhouse *server, bool is_sharded, GError **error)
{
    g_autoptr(GPtrArray) rows = clickhouse_ask(
        server, 1, error, "SELECT engine FROM system.tables WHERE database = '%s' AND name = '%s'",
        clickhouse_database(server), TABLES[TABLE_INTERVALS].name);
    if (!rows || rows->len == 0 ||
        g_str_equal(((char **)rows->pdata[0])[0], "Distributed") == is_sharded)
        return rows != NULL;
    return fail(
        error,
        "the database %s was made %s --cluster; do the same now, or choose another with --database",
        clickhouse_database(server), is_sharded ? "without" : "with");
}

static bool old_days_drop(struct clickhouse *server, const char *table, unsigned days,
                          GError **error)
{
    const char *database = clickhouse_database(server);
    g_autoptr(GPtrArray) rows = clickhouse_ask(
        server, 1, error, "SELECT DISTINCT toYYYYMMDD(date) FROM %s.%s WHERE date < today() - %u",
        database, table, days);
    for (guint i = 0; rows && i < rows->len; i++) {
        if (!clickhouse_run(server, error, "ALTER TABLE %s.%s DROP PARTITION %lu", database, table,
                            strtoul(((char **)rows->pdata[i])[0], NULL, 10)))
            return false;
    }
    return rows != NULL;
}

/* Rows are dated by the day, so they must outlast it by one. */
static char *ttl_new(unsigned days)
{
    return g_strdup_printf(TTL_START "%u)", days + 1);
}

/* Sets *days to the longest retention of our tables whose names match, or to 0 if none has one. */
static bool retention_ask(struct clickhouse *server, const char *pattern, unsigned *days,
                          GError **error)
{
    g_autoptr(GPtrArray) rows = clickhouse_ask(
        server, 2, error, "SELECT name, engine_full FROM system.tables WHERE database = '%s'",
        clickhouse_database(server));
    *days = 0;
    for (guint i = 0; rows && i < rows->len; i++) {
        char **row = rows->pdata[i];
        const char *ttl = strstr(row[1], TTL_START);
        unsigned ttl_days = ttl ? strtoul(ttl + strlen(TTL_START), NULL, 10) : 0;
        if (ttl_days > 0 && g_pattern_match_simple(pattern, row[0]))
            *days = MAX(*days, ttl_days - 1);
    }
    return rows != NULL;
}

/* MODIFY TTL can make the server rewrite every part, even for the TTL that the table has. */
static bool retention_set(struct clickhouse *server, const char *table, unsigned days,
                          GError **error)
{
    unsigned old_days;
    g_autofree char *ttl = ttl_new(days);
    return retention_ask(server, table, &old_days, error) &&
           (old_days == days || clickhouse_run(server, error, "ALTER TABLE %s.%s MODIFY %s",
                                               clickhouse_database(server), table, ttl));
}

static bool table_create(struct clickhouse *server, enum fleet_table table, const char *cluster,
                         unsigned days, bool has_ttl, GError **error)
{
    const char *database = clickhouse_database(server);
    const char *name = TABLES[table].name;
    g_autofree char *local = g_strconcat(name, cluster ? "_local" : "", NULL);
    unsigned first_days = days; /* a missing table gets the retention of the others */
    if (has_ttl && days == 0 && !retention_ask(server, "*_v1*", &first_days, error))
        return false;
    g_autofree char *ttl = ttl_new(first_days ?: DEFAULT_DAYS);
    if (!clickhouse_run(
            server, error,
            "CREATE TABLE IF NOT EXISTS %s.%s (%s) ENGINE = ReplacingMergeTree "
            "PARTITION BY toYYYYMMDD(date) ORDER BY %s %s SETTINGS %sindex_granularity = 1024",
            database, local, TABLES[table].columns, TABLES[table].order, has_ttl ? ttl : "",
            has_ttl ? "ttl_only_drop_parts = 1, " : ""))
        return false;
    if (cluster && !clickhouse_run(
                       server, error,
                       "CREATE TABLE IF NOT EXISTS %s.%s (%s) ENGINE = Distributed(%s, %s, %s, id)",
                       database, name, TABLES[table].columns, cluster, database, local))
        return false;
    if (days == 0)
        return true;
    return has_ttl ? retention_set(server, local, days, error)
                   : old_days_drop(server, local, days, error);
}

bool schema_create(struct clickhouse *server, const char *cluster, unsigned retention_days,
                   bool *expires, GError **error)
{
    g_autoptr(GString) quoted = g_string_new(NULL);
    if (cluster)
        sql_append_text(quoted, cluster);
    bool is_made = server_has_ttl(server, expires, error) &&
                   (!cluster || cluster_check(server, quoted->str, error)) &&
                   layout_check(server, cluster != NULL, error) &&
                   clickhouse_run(server, error, "CREATE DATABASE IF NOT EXISTS %s",
                                  clickhouse_database(server));
    for (enum fleet_table table = 0; is_made && table < TABLE_COUNT; table++)
        is_made = table_create(server, table, cluster ? quoted->str : NULL, retention_days,
                               *expires, error);
    return is_made;
}
