/* What a process says about itself in its region. The environment is never part of it. */
#pragma once

#include "common/format/region.h"

/* Keeps the arguments that glibc passes to constructors. */
void identity_remember_arguments(int argc, char **argv);

uint64_t identity_new_region_id(void);

/* Fills all but the region's id and its clock. `parent` is NULL except in a forked child. */
void identity_fill(struct process_identity *identity, const struct process_identity *parent);

/* The processor's counter if the kernel trusts it enough to keep time by it. */
enum clock_kind identity_choose_clock(void);
