/* What a reader must know before trusting a summary's figures. */
#pragma once

#include "tool/analysis/summary.h"

struct caveat {
    const char *kind; /* a stable word for programs */
    char *text;       /* the cause and the fix, for people */
};

/* An array of struct caveat, about the parts that the summary read. */
GArray *caveats_find(const struct summary *summary);

/* For other analyses, which find their own. */
GArray *caveats_new(void);
void caveats_add_unnamed(GArray *caveats, const GPtrArray *modules); /* which may be empty */
void caveats_add(GArray *caveats, const char *kind, const char *format, ...) G_GNUC_PRINTF(3, 4);

/* One for each module that frames lie in, and whose debug information could not all be read. */
void caveats_add_unread(GArray *caveats, const struct recording *recording);
