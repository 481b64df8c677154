/* The variables that load Tacho into a program and its descendants. */
#pragma once

#include "common/settings/settings.h"
#include "tool/launch/problem.h"

/* Applies the variable TACHO and then each text of --set, on top of the command's defaults. */
bool settings_gather(struct settings *settings, char *const *texts, size_t text_count,
                     struct problem *problem);

/* Whether this is the self-contained command, with no library to preload. */
bool command_is_alone(void);

/* Values that replace those in the caller's environment. */
struct variables {
    size_t count;
    struct {
        const char *name;
        char *value;
    } items[3];
};

/* Leaves nothing to free if it fails. */
bool variables_make(struct variables *variables, const struct settings *settings, bool preloads,
                    struct problem *problem);

void variables_free(struct variables *variables);
