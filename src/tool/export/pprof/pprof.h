/* Writes pprof profiles, from recordings or from bare function names. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "tool/analysis/stack_views.h"

/* Writes a pprof profile as it is built. It knows nothing of recordings, and bare function names
 * are enough for it.
 *
 * The stream gets the plain message: put gzip_open() in between for the usual form. pprof prints
 * text to terminals as it finds it, so all text goes through text_safe().
 */

struct pprof_type {
    const char *name; /* "cpu" */
    const char *unit; /* "nanoseconds" */
};

struct pprof_header {
    const struct pprof_type *types; /* of each sample's values */
    size_t type_count;
    size_t default_type;
    struct pprof_type period_type; /* may be zeroed */
    uint64_t period;
    uint64_t start_unix_ns;
    int64_t duration_ns;
};

struct pprof *pprof_begin(FILE *stream, const struct pprof_header *header);

/* Frees the writer. A failed write shows in the stream, which stays open. */
void pprof_end(struct pprof *pprof);

/* A line that pprof shows above its reports. */
void pprof_add_comment(struct pprof *pprof, const char *text);

/* Returns the id of a module, adding it if it is new. pprof takes the first for the program. */
uint64_t pprof_mapping(struct pprof *pprof, const char *path, const char *build_id);

struct pprof_line {
    const char *function;
    const char *file; /* may be NULL */
    uint32_t line;
};

/* Returns the id of a new place in the code. `mapping` may be 0. The address is the one in the
 * module's file, and the lines go from the innermost inlined function to the real one. */
uint64_t pprof_add_location(struct pprof *pprof, uint64_t mapping, uint64_t address,
                            const struct pprof_line *lines, size_t line_count);

/* Returns the id of a place known only by its function, adding it if it is new. */
uint64_t pprof_location_named(struct pprof *pprof, const char *function);

struct pprof_label {
    const char *key;
    const char *text; /* NULL or "" leaves the label out */
};

/* Readers add up samples that have the same locations and labels. */
struct pprof_sample {
    const uint64_t *locations; /* innermost first */
    size_t location_count;
    const int64_t *values; /* one for each type */
    const struct pprof_label *labels;
    size_t label_count;
};

void pprof_add_sample(struct pprof *pprof, const struct pprof_sample *sample);

/* Adds recordings to a profile that is being written. */

struct pprof *pprof_begin_view(FILE *stream, const struct stack_view *view, uint64_t period_ns,
                               uint64_t start_unix_ns, int64_t duration_ns);

/* Raises *count if there was anything to add. */
bool pprof_add_recording(struct pprof *pprof, struct recording *recording,
                         const struct scope *scope, const struct stack_view *view, uint64_t *count,
                         GError **error);
