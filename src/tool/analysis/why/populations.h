/* The first pass: counts the instances of each name in each program, and keeps some of them. */
#pragma once

#include "tool/analysis/why/finding.h"

struct population {
    const char *name;
    const struct site *site;       /* the first that was seen */
    const struct process *process; /* likewise; the others have the same executable */
    enum why_subject subject;
    uint64_t count;
    int64_t max_ns;
    int64_t first_ns; /* when the earliest began */
    GArray *slowest;  /* struct why_instance, slowest first; with a context, only those in it */
    GArray *drawn;    /* struct why_instance, fastest first; a uniform sample, and none is open */
};

/* An array of struct population: those that fit the question, and at least one. */
GPtrArray *populations_read(struct recording *recording, const struct scope *scope,
                            const struct why_question *question, GStringChunk *texts,
                            GError **error);

static inline const struct why_instance *instance_at(const GArray *instances, guint index)
{
    return &g_array_index(instances, struct why_instance, index);
}

static inline int64_t duration_at(const GArray *instances, guint index)
{
    return instance_at(instances, index)->duration_ns;
}
