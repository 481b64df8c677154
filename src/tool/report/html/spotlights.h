/* Stretches of the timeline that the page points at: a slow instance, the chain of a cause, a
 * crash. The timeline keeps its full detail around them. */
#pragma once

#include "tool/recording/model.h"
#include "tool/util/json.h"

/* What one thread did towards the outcome. */
struct spotlight_step {
    const struct thread *thread;
    int64_t from_ns;
    int64_t to_ns;
    char *text;
};

struct spotlight {
    guint index; /* by which the page's script opens it */
    char *title;
    int64_t from_ns;
    int64_t to_ns;
    GArray *steps; /* from the symptom to the root */
};

GPtrArray *spotlights_new(void);

/* Both copy the text. The earlier a spotlight is added, the likelier it keeps its detail. */
struct spotlight *spotlights_add(GPtrArray *spotlights, const char *title, int64_t from_ns,
                                 int64_t to_ns);
void spotlight_add_step(struct spotlight *spotlight, const struct thread *thread, int64_t from_ns,
                        int64_t to_ns, const char *text);

void html_put_spotlights(struct json *json, const GPtrArray *spotlights);
