/* One perf ring buffer for each CPU, read together in order of time.
 *
 * Every event that writes to them has perf_rings_attributes(), so that each record has a stamp.
 */
#pragma once

#include <glib.h>
#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* It ends each record but a sample, which starts with a perf_sample_start. */
struct perf_stamp {
    uint32_t pid; /* of the thread that was running */
    uint32_t tid;
    uint64_t time_ns;
    uint64_t id; /* of the event, or of the one that it was inherited from */
};

struct perf_sample_start {
    struct perf_event_header header;
    uint32_t pid;
    uint32_t tid;
    uint64_t time_ns;
    uint64_t address;
    uint64_t id;
};

struct perf_ring {
    int cpu;
    int fd;
    struct perf_event_mmap_page *page;
    uint64_t head;    /* as last read */
    uint64_t peeked;  /* where perf_rings_peek() goes on */
    uint64_t next_ns; /* the time of the record at the tail */
};

struct perf_rings {
    struct perf_ring *each;
    size_t count;
    size_t size_bytes; /* of one ring's data */
    size_t page_bytes;
    int cpu; /* of the record that perf_rings_read() is passing on */
    uint64_t wrapped[(UINT16_MAX + 1) / sizeof(uint64_t)]; /* a record that the ring's end splits */
};

/* The record lives only during the call. */
typedef void perf_record_reader(void *state, const struct perf_event_header *record,
                                struct perf_stamp stamp);

/* Those of an event that counts nothing. */
struct perf_event_attr perf_rings_attributes(void);

/* As the system call. */
int perf_event_open(const struct perf_event_attr *attributes, pid_t tid, int cpu);

/* Names what is in the way of a call that failed with this errno. */
void perf_error_set(GError **error, int number);

/* The rings are as large as the allowance of locked memory lets them be, up to `wanted_bytes`,
 * which is a power of two. */
struct perf_rings *perf_rings_new(size_t wanted_bytes, GError **error);
void perf_rings_free(struct perf_rings *rings);

/* Consumes the records from before `until_ns`. Returns the bytes that the fullest ring held. */
size_t perf_rings_read(struct perf_rings *rings, uint64_t until_ns, perf_record_reader *reader,
                       void *state);

/* Shows the unconsumed records of one short type that it has not shown before, in no order. */
void perf_rings_peek(struct perf_rings *rings, uint32_t type, perf_record_reader *reader,
                     void *state);
