/* What the ids of an image's catalogue stand for. Images with equal tables, as forked processes
 * have, share one copy, which nobody changes. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* The arrays are by id, with gaps. See tool/recording/read/pool.h for their objects. */
struct id_tables {
    GPtrArray *sites;
    GPtrArray *fields;
    GPtrArray *types;
    GPtrArray *modules; /* struct known_module */
    uint32_t users;
};

/* A set that owns the tables in it. */
GHashTable *id_tables_set_new(void);

/* Gives up one use of `shared`, and returns equal tables to change. NULL gives empty ones. */
struct id_tables *id_tables_unshare(GHashTable *set, struct id_tables *shared);

/* Takes `own`, and returns the set's tables that equal it. */
struct id_tables *id_tables_share(GHashTable *set, struct id_tables *own);
