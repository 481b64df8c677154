/* The source lines at which the calls of a tree are made. A node merges all calls of one function
 * from another, so it can have several. */
#pragma once

#include "tool/recording/model.h"

struct call_site {
    uint32_t node;
    uint32_t line;
    const char *file;
    uint64_t weight;
};

struct call_sites;

/* Past `room` pairs of a node and a frame, new ones are left out, like frames without a line. */
struct call_sites *call_sites_new(uint32_t room);
void call_sites_free(struct call_sites *sites); /* accepts NULL */
void call_sites_add(struct call_sites *sites, uint32_t node, const struct frame *frame,
                    uint64_t weight);

/* Ends the adding. `numbers` has the final number of each node, or is NULL if they stay. */
void call_sites_settle(struct call_sites *sites, const uint32_t *numbers);

/* A node's sites, heaviest first. */
const struct call_site *call_sites_of(const struct call_sites *sites, uint32_t node, size_t *count);
