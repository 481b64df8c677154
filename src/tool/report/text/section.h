/* The sections of a report. Each shows one side of a summary, as text and as JSON. Sections only
 * lay figures out; tool/analysis computes them.
 *
 * The keys of the JSON are a promise to users' scripts: add to them, and never change one.
 */
#pragma once

#include "tool/analysis/rankings.h"
#include "tool/analysis/source_text.h"
#include "tool/analysis/summary.h"
#include "tool/util/json.h"
#include "tool/util/page.h"
#include "tool/util/text.h"

enum detail {
    DETAIL_SUMMARY,  /* tables without headings */
    DETAIL_OVERVIEW, /* a section with nothing to show is left out */
    DETAIL_FULL,
};

struct report {
    const struct summary *summary;
    enum detail detail;
    size_t limit;       /* of rows in a table */
    double min_percent; /* a tree leaves out what is lighter */
    enum function_order order;
    struct call_tree *recounted; /* for REPORT_TREE, if the summary's tree lacks frames */
    struct call_tree *callers;   /* for REPORT_CALLERS */
    GArray *source;              /* for REPORT_SOURCE: struct function_time */
    struct source_search source_search;
    const void *extra; /* for a section that a command brings itself */
};

struct report_section {
    unsigned parts; /* what its summary must read */
    void (*print)(const struct report *report, struct page *page);
    void (*write)(const struct report *report, struct json *json); /* adds keys; may be NULL */
};

extern const struct report_section REPORT_HEADER;
extern const struct report_section REPORT_LENS; /* a part of that */
extern const struct report_section REPORT_TRIGGERS;
extern const struct report_section REPORT_CRASHES; /* REPORT_LAST_MOMENTS opens with it */
extern const struct report_section REPORT_LAST_MOMENTS;
extern const struct report_section REPORT_HANGS;
extern const struct report_section REPORT_PROCESSES;
extern const struct report_section REPORT_FUNCTIONS;
extern const struct report_section REPORT_TREE;
extern const struct report_section REPORT_CALLERS;
extern const struct report_section REPORT_LINES;
extern const struct report_section REPORT_SOURCE;
extern const struct report_section REPORT_THREADS;
extern const struct report_section REPORT_BOTTLENECK;
extern const struct report_section REPORT_WALL;
extern const struct report_section REPORT_ZONES;
extern const struct report_section REPORT_LOCKS;
extern const struct report_section REPORT_IO;
extern const struct report_section REPORT_HEAP;
extern const struct report_section REPORT_HEAP_TIMELINE;
extern const struct report_section REPORT_MARKERS;
extern const struct report_section REPORT_COUNTERS;
extern const struct report_section REPORT_USAGE;
extern const struct report_section REPORT_LOSS;
extern const struct report_section REPORT_NOTES;

/* The rest is for the sections themselves. */

/* Starts a section that has `count` rows, and returns how many of them to print. */
size_t section_begin(const struct report *report, struct page *page, const char *title,
                     size_t count);

/* Prints and frees the section's table, and says how many rows the limit left out. */
void section_end(const struct report *report, struct page *page, struct table *table, size_t count);

/* "12.3%" of the sampled CPU time. */
struct number_text cell_cpu_share(const struct report *report, uint64_t cpu_ns);

/* How it ended, to follow its name: "exited with status 1". Free it with g_free(). */
char *cell_fate(const struct process *process);

/* Whether it still ran at the end, and not just as a child that outlived a recorded command. */
bool is_running_of_note(const struct summary *summary, const struct process *process);

/* Prints up to `limit` of an array of struct backtrace_line. */
void print_backtrace(const GArray *lines, size_t limit, const char *lead, struct page *page);

/* The user's nearest frame and that many callers, as "table_get (table.c:40) < serve"; "" for NULL.
 * Free it with g_free(). */
char *cell_user_place(const struct stack *stack, int callers);

/* "" if it has none. */
const char *cell_module(const struct function *function);

/* The keys `function` and `module`. */
void keys_of_function(struct json *json, const struct function *function);

/* The keys `pid`, `process`, `thread_id`, `tid` and `thread`. The last three are null for NULL. */
void keys_of_thread(struct json *json, const struct process *process, const struct thread *thread);

/* Takes an array of struct caveat. */
void put_caveats(struct json *json, const char *key, const GArray *caveats);
