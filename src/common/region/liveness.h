/* Whether a region's process lives, and when it last did. Safe in a signal handler. */
#pragma once

#include "common/format/region.h"

#include <stddef.h>
#include <unistd.h>

/* Reads a field of the header through a descriptor, which a file cut short cannot make fault. */
#define REGION_FIELD_READ(file, field, out) \
    (pread(file, out, sizeof *(out), offsetof(struct region_header, field)) == sizeof *(out))

/* False once the process has exited, been killed or called exec. */
bool region_is_alive(int file);

/* The cheap part of that test. A forked child that still maps the region also passes it. */
bool region_is_locked(int file);

/* The time from `status`, the region's newest, to the last sign of life. */
uint64_t region_alive_after_ns(const struct region_header *region,
                               const struct process_status *status);

/* Of a thread of a local process, by /proc; 0 if it is gone. */
uint64_t thread_cpu_ns(pid_t pid, uint32_t tid);

/* The process ran since this machine last booted, so its clocks are the caller's. */
bool identity_is_of_this_boot(const struct process_identity *identity);

/* It is also in the caller's PID namespace. */
bool identity_is_local(const struct process_identity *identity);
