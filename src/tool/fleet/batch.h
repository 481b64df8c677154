/* Rows on their way to the tables. */
#pragma once

#include "tool/fleet/interval.h"
#include "tool/fleet/schema.h"

/* Something that happened once: a crash, a snapshot, or a gap in what was sent. */
struct incident {
    const char *kind;
    uint64_t id; /* stable, so that a resent incident is deduplicated */
    GTree *labels;
    uint32_t pid;
    uint64_t unix_ns;
    const char *text;
    const char *path; /* of its recording on that host, or "" */
};

struct batch *batch_new(void);
void batch_free(struct batch *batch);

/* Adds the text of a stack, unless this batch has had it for the interval's day. */
void batch_add_stack(struct batch *batch, const struct interval *interval, uint64_t id,
                     const struct stack *stack);
void batch_forget_stacks(struct batch *batch);

void batch_add_interval(struct batch *batch, const struct interval *interval);
void batch_add_incident(struct batch *batch, const struct incident *incident);

/* What the interval's row is known by. */
uint64_t interval_id(const struct interval *interval);

size_t batch_size_bytes(struct batch *batch);

/* Takes the rows out, as texts by the names of their tables. */
#define ROWS_TYPE "a{ss}"
GVariant *batch_take(struct batch *batch);

/* The two halves of that. */
GVariant *batch_peek(struct batch *batch);
void batch_clear(struct batch *batch);

void batch_add_rows(struct batch *batch, GVariant *rows);

/* Whether rows that were read from a file are as batch_take() gave them, as far as can be told. */
bool rows_are_intact(GVariant *rows);

bool rows_send(struct clickhouse *server, GVariant *rows, GError **error);

/* Sends a gap for each interval of rows that were refused, so that reports of that time say so. */
bool rows_send_gaps(struct clickhouse *server, GVariant *rows, GError **error);

/* "2026-12-25", in UTC. Free it. */
char *date_text(uint64_t unix_ns);

enum {
    NS_PER_S = 1000000000,
    S_PER_DAY = 86400
};
