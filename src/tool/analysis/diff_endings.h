/* How the processes of two sides ended, and which of those ends are new. */
#pragma once

#include "tool/recording/model.h"

/* The ends of one side. The command is the first process, whatever it is called and execs. */
struct endings;

struct endings *endings_new(void);
void endings_free(struct endings *endings);

/* Takes the processes of one recording. */
void endings_add(struct endings *endings, const GPtrArray *processes);

/* Whether a command was still running, or had been asked to stop. */
bool endings_were_stopped(const struct endings *endings);

struct ending_change {
    const char *program;
    const char *ending; /* "died of SIGABRT" */
    bool is_command;
    unsigned counts[2]; /* over all the recordings of a side */
    bool is_new_failure;
    bool spoils_before; /* the command failed before, so that side may have done less work */
};

/* An array of struct ending_change, new failures first. It borrows from both sides. */
GArray *endings_compare(const struct endings *before, const struct endings *after);

static inline bool endings_have_new_failure(const GArray *changes)
{
    return changes->len > 0 && g_array_index(changes, struct ending_change, 0).is_new_failure;
}
