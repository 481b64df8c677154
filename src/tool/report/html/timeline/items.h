/* A recording's events as the timeline's items. One event can make several: a wait for a lock is a
 * marker, a state of its thread, and a charge to a stack. */
#pragma once

#include "tool/analysis/flames.h"
#include "tool/analysis/links/links.h"

/* 52 days. Within it, sums of two times are still exact in a script. */
#define TIME_LIMIT_NS (INT64_C(1) << 52)

/* A large recording keeps the longest of each class, so that a flood of one spares the others. */
enum item_class {
    ITEM_ZONE,
    ITEM_INTERVAL,
    ITEM_INSTANT,
    ITEM_LOSS,
    ITEM_STATE,
    ITEM_CPU, /* a sample, which is an instant */
    ITEM_CHARGE,
    ITEM_LEVEL,
    ITEM_CLASS_COUNT
};

enum thread_state {
    STATE_LOCK, /* the first five are those of enum wait_kind */
    STATE_IO,
    STATE_SLEEP,
    STATE_EVENT,
    STATE_OTHER,
    STATE_STOPPED,
    STATE_RUNNABLE,
    STATE_PARKED,
    STATE_MOUNTED,
    STATE_CPU,
    STATE_COUNT
};

/* Where states overlap the first of these has the time, in the order that `tacho why` uses. */
enum state_rank {
    RANK_STOPPED,
    RANK_SCHEDULER,
    RANK_TIMED_CALL,
    RANK_WAIT_SAMPLE,
    RANK_MERGED,
    RANK_MOUNTED,
    RANK_CPU,
};

/* The wall view is the first two together. web/src/timeline/figures.js has the same numbers. */
enum charge_view {
    VIEW_CPU,
    VIEW_OFF_CPU,
    VIEW_LOCK,
    VIEW_COUNT
};

/* It lives only during the call that delivers it. What does not apply to its class is 0. */
struct item {
    enum item_class class;
    bool is_open;
    const struct thread *thread;
    int64_t start_ns;
    int64_t end_ns;
    uint64_t weight_ns; /* of a CPU sample, and of a charge */
    const struct site *site;
    const char *name; /* of a state, its call; may be NULL then */
    struct payload payload;
    uint64_t context;
    const struct stack *stack;
    const struct thread *carrier; /* of a mounted fiber */
    enum thread_state state;
    enum state_rank rank;
    enum charge_view view;
    uint32_t node; /* of a charge, in the flames */
    double level;
};

struct item_source {
    struct recording *recording;
    const struct scope *scope;
    struct flames *flames;
    int64_t from_ns;
    int64_t to_ns;
};

struct item_sink {
    void *state;
    void (*add)(void *state, const struct item *item);
    struct links *links; /* is shown every marker and sample; may be NULL */
    const bool *stops;   /* as in a visitor */
};

/* One pass. Each gives the same items. */
bool items_read(const struct item_source *source, const struct item_sink *sink, GError **error);
