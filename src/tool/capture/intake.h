/* The side of common/region/handover.h that `tacho run` has: takes in regions that have no file. */
#pragma once

#include "tool/util/error.h"

struct intake;

/* NULL if the system allows no socket. The other functions take that for one that nobody uses. */
struct intake *intake_new(void);
void intake_free(struct intake *intake);

/* Sets the variable by which processes find it. */
char **intake_export(const struct intake *intake, char **environment);

/* Takes in what has been sent, and adds a path for each region that is held. */
void intake_list(struct intake *intake, GPtrArray *paths);

/* Returns false if the path is not one of those. */
bool intake_release(struct intake *intake, const char *path);
