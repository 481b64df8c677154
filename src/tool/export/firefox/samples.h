/* Each thread's table of samples. */
#pragma once

#include "tool/export/firefox/table.h"
#include "tool/recording/read/recording.h"

struct samples {
    struct spool *rows;   /* a stream for each thread */
    struct track *tracks; /* by thread */
    uint32_t thread_count;
    int64_t period_ns;
};

struct samples samples_new(const struct recording *recording, size_t memory_bytes);
void samples_clear(struct samples *samples);

void samples_add(struct samples *samples, const struct sample_event *sample);

/* Call once, after the last sample. */
void samples_finish(struct samples *samples);

/* Puts `samples` in a thread's object. */
void samples_put(struct json *json, const struct samples *samples, const struct thread *thread);
