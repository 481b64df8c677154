/* What the commands that read a recording share: the filter options, and opening the file.
 *
 * A command lists {&input_argp, 0, "Filters:", 0} among its argp's children and, on ARGP_KEY_INIT,
 * sets state->child_inputs[0] to a zeroed struct input_options.
 * One that shows stacks lists input_stacks_argp in its place.
 */
#pragma once

#include "tool/analysis/scope.h"

#include <argp.h>

/* --thread, --process, --from and --to. Zeroed, it lets everything pass. */
struct input_options {
    GPtrArray *threads; /* the patterns as typed; NULL if there are none */
    GPtrArray *processes;
    const char *from; /* as typed; NULL if absent */
    const char *to;
    int64_t from_ns;
    int64_t to_ns;

    /* --focus, --hide and --group-by, which only input_stacks_argp takes. */
    GPtrArray *focus; /* struct pattern; NULL if there are none */
    GPtrArray *hide;
    bool groups_by_module;

    bool adds_no_symbols; /* even if the environment says where some are */
};

extern const struct argp input_argp;
extern const struct argp input_stacks_argp;

/* --interpreter-frames, which needs no input. input_stacks_argp has it already. */
extern const struct argp interpreter_frames_argp;

void input_options_clear(struct input_options *options);

/* Compares as --thread does. */
bool input_name_matches(const char *typed, const char *name);

struct input {
    struct recording *recording;
    struct scope scope; /* what the options leave of it */
    struct symbolizer *symbolizer;
    struct resolver resolver;
};

/* Fails if the file cannot be read, or if a filter matches nothing in it. */
struct input *input_open(const char *path, const struct input_options *options, GError **error);

/* The same for one of several recordings, so that a pattern need only match in one. Add each to a
 * check from input_check_new(). */
struct input *input_open_unchecked(const char *path, const struct input_options *options,
                                   GError **error);
struct pattern_check *input_check_new(const struct input_options *options);

void input_close(struct input *input);
