/* Talks to ClickHouse over HTTP. A connection belongs to one thread at a time. */
#pragma once

#include "tool/util/error.h"

struct clickhouse_options {
    const char *url;
    const char *database;      /* NULL for "tacho" */
    const char *password_file; /* these two may be NULL */
    const char *ca_file;
};

/* The errors of a request that was answered. */
#define CLICKHOUSE_REFUSAL g_quark_from_static_string("clickhouse-refusal")
enum clickhouse_refusal {
    REFUSAL_PASSING,   /* for the server's load, tables or users, which can change */
    REFUSAL_PERMANENT, /* for the rows themselves */
};

/* Sends nothing yet. The user and password are TACHO_CLICKHOUSE_USER and _PASSWORD. */
struct clickhouse *clickhouse_new(const struct clickhouse_options *options, GError **error);
void clickhouse_free(struct clickhouse *server);

/* A plain identifier. */
const char *clickhouse_database(const struct clickhouse *server);

/* Any thread may call this. Requests then fail within a second. */
void clickhouse_abandon(struct clickhouse *server);

/* The rows of the answer, each a NULL-ended array of texts with at least `columns`. */
GPtrArray *clickhouse_ask(struct clickhouse *server, guint columns, GError **error,
                          const char *format, ...) G_GNUC_PRINTF(4, 5);

bool clickhouse_run(struct clickhouse *server, GError **error, const char *format, ...)
    G_GNUC_PRINTF(3, 4);

/* `rows` is a JSON object for each. It returns once every shard has its part. */
bool clickhouse_insert(struct clickhouse *server, const char *table, const char *rows,
                       GError **error);

/* Appends text as a literal of SQL. */
void sql_append_text(GString *sql, const char *text);

bool sql_is_identifier(const char *text);
