/* The options that the commands of a fleet share. Each is a child for argp. */
#pragma once

#include "tool/fleet/selection.h"

#include <argp.h>

/* --clickhouse and its credentials. The input is a zeroed struct clickhouse_options. */
extern const struct argp clickhouse_argp;

/* Ends the command if it has no address. */
void option_require_clickhouse(const struct argp_state *state,
                               const struct clickhouse_options *options);

/* --label, --since and --until. The input is a zeroed struct selection. */
extern const struct argp selection_argp;

/* Ends the command if the label is bad. */
void option_label(const struct argp_state *state, GArray *labels, const char *text);

/* The same for a label that selects, which cannot name a program. */
void option_match(const struct argp_state *state, GArray *labels, const char *text);

/* Seconds since 1970, from "now", a time ago such as "2h", or a date and time. */
int64_t option_moment(const struct argp_state *state, const char *option, const char *text);
