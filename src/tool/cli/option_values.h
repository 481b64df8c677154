/* Reads the values of options. Each of these ends the command with a usage error if it cannot. */
#pragma once

#include <argp.h>
#include <stdint.h>

/* "--sort 'x': give self or total" */
void option_refuse(const struct argp_state *state, const char *option, const char *typed,
                   const char *expected);

uint64_t option_duration(const struct argp_state *state, const char *option, const char *text);
uint64_t option_positive_duration(const struct argp_state *state, const char *option,
                                  const char *text);
uint64_t option_size(const struct argp_state *state, const char *option, const char *text);
uint64_t option_count(const struct argp_state *state, const char *option, const char *text);

/* "5", "0.5%" or "5 %", from 0 to `max`. */
double option_percent(const struct argp_state *state, const char *option, const char *text,
                      double max);

/* A number from 1 up, or "all" for SIZE_MAX. */
size_t option_limit(const struct argp_state *state, const char *option, const char *text);

/* A path to read, without stray spaces, and with the ~ that a shell leaves in --symbols=~/debug
 * expanded. This one never fails. Free it with g_free(). */
char *option_path_new(const char *typed);

/* Takes the one FILE argument into *path. Returns ARGP_ERR_UNKNOWN for any key but its own. */
error_t option_recording(int key, const char *value, const struct argp_state *state,
                         const char **path);

const struct stack_view *option_view(const struct argp_state *state, const char *text);
