/* What the machine did to a run: the time that its threads waited for a CPU, and that a hypervisor
 * took. */
#pragma once

#include "tool/recording/model.h"

struct machine_load {
    double *thread_runnable_ns; /* by thread index */
    double runnable_ns;
    double denied_ns; /* of that, what other programs can account for; set at the finish */
    double stolen_ns;

    /* Its own. */
    double *process_stolen_ns; /* by process index; each process is told of the whole machine */
    struct load_slice *slices;
    int64_t from_ns;
    double span_ns;
    double slice_ns;
};

/* For the samples between the two times. */
struct machine_load *machine_load_new(const struct recording *recording, int64_t from_ns,
                                      int64_t to_ns);
void machine_load_free(struct machine_load *load);

/* They take any sample, and any marker of a visitor with shows_usage. */
void machine_load_add_sample(struct machine_load *load, const struct sample_event *sample);
void machine_load_add_marker(struct machine_load *load, const struct marker_event *marker);

/* `processes` say how many CPUs there were. */
void machine_load_finish(struct machine_load *load, const GPtrArray *processes);
