/* What is drawn in a lane: a box for each item that is kept, with its label and details. */
#pragma once

#include "tool/report/html/timeline/pack.h"
#include "tool/report/html/timeline/plan.h"

enum track {
    TRACK_STATES,
    TRACK_ZONES,
    TRACK_MARKERS,
    TRACK_COUNT
};

struct box {
    int64_t start_ns;
    int64_t end_ns;
    uint32_t label;
    uint32_t details; /* a text, with a line for each key and value, and a tab between the two */
    uint32_t count;   /* of the items that were merged; 0 for one that is kept */
    float fill;       /* of merged items and of CPU time */
    uint8_t rank;     /* of a state; of merged zones, their depth among those */
    bool is_open;
};

struct boxes {
    struct pack *pack;
    GPtrArray *tracks;     /* arrays of struct box, by lane and then by track */
    uint32_t *site_labels; /* plus 1 */
};

struct boxes *boxes_new(const struct plan *plan, struct pack *pack);
void boxes_free(struct boxes *boxes);

static inline GArray *boxes_of(const struct boxes *boxes, uint32_t lane, enum track track)
{
    return boxes->tracks->pdata[lane * TRACK_COUNT + track];
}

static inline enum track track_of(const struct item *item)
{
    if (item->class == ITEM_STATE || item->class == ITEM_CPU)
        return TRACK_STATES;
    return item->class == ITEM_ZONE ? TRACK_ZONES : TRACK_MARKERS;
}

/* Takes any item but charges and levels. A CPU sample's box reaches back by its weight. */
void boxes_add(struct boxes *boxes, const struct lane *lane, const struct item *item);

/* The label that a zone, marker or loss has in common with others like it. */
uint32_t boxes_common_label(struct boxes *boxes, const struct item *item);

const char *thread_state_name(enum thread_state state);
uint32_t boxes_state_label(struct boxes *boxes, enum thread_state state);

/* In order of their starts, and outer ones first. The script puts them in rows. */
void boxes_pack(struct boxes *boxes, uint32_t lane, enum track track);
