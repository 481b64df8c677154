/* Each thread's table of samples. */
#pragma once

#include "tool/export/firefox/table.h"
#include "tool/export/spool.h"
#include "tool/recording/read/recording.h"

/* Puts each thread's samples in order of time. The reader gives those on and off the CPU apart. */

struct sample_order {
    struct spool *on_cpu; /* a stream for each thread */
    struct spool *off_cpu;
    uint32_t thread_count;
};

int sample_compare_times(const void *left, const void *right);

struct sample_order sample_order_new(const struct recording *recording, size_t memory_bytes);
void sample_order_clear(struct sample_order *order);

void sample_order_add(struct sample_order *order, const struct sample_event *sample);

/* Gives the visitor all the samples, thread by thread. */
bool sample_order_replay(struct sample_order *order, const struct visitor *visitor, GError **error);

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
