/* The options and the output that `tacho report` and `tacho fleet report` share. */
#pragma once

#include "tool/analysis/stack_views.h"
#include "tool/report/text/section.h"

#include <argp.h>

enum {
    SOURCE_DIRS_MAX = 64
};

struct presentation {
    unsigned views; /* 0 for the overview */
    const char *callee;
    const char *source;                           /* a function */
    bool wants_source;                            /* of that, or in a page of the hot functions */
    const char *source_dirs[SOURCE_DIRS_MAX + 1]; /* ends with NULL */
    enum function_order order;
    size_t limit;       /* 0 if not given */
    double min_percent; /* negative if not given */
    bool is_json;
    const char *html;
    const char *svg;
    const struct stack_view *svg_view;
};

/* Children for argp, whose input is one zeroed struct presentation: the views that sums can show,
 * those that need a real recording, and the options of the output. */
extern const struct argp summed_views_argp;
extern const struct argp event_views_argp;
extern const struct argp output_argp;

/* The rows in a table. */
size_t presentation_limit(const struct presentation *presentation);

struct subject {
    const char *name;
    struct recording *recording;
    struct scope scope;
    const struct report_section *extra_view; /* is shown before the notes; may be NULL */
    const void *extra;                       /* for that view */
};

bool presentation_show(const struct presentation *presentation, const struct subject *subject,
                       GError **error);
