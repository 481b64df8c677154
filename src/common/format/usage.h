/* Readings of what a process and its threads have used. They are markers whose sites have
 * SITE_IS_USAGE, and these are their values in order. Each counts since the reading before. */
#pragma once

enum usage_field {
    USAGE_LOAD, /* a double, for viewers: 1 is one whole CPU */
    USAGE_PERIOD_NS,
    USAGE_USER_NS,
    USAGE_SYSTEM_NS,
    USAGE_MINOR_FAULTS,
    USAGE_MAJOR_FAULTS,
    USAGE_VOLUNTARY_SWITCHES,
    USAGE_FORCED_SWITCHES,
    USAGE_THREAD_FIELDS,

    /* Levels, which only a reading of the process has. */
    USAGE_RESIDENT_BYTES = USAGE_THREAD_FIELDS,
    USAGE_ANONYMOUS_BYTES,
    USAGE_PROCESS_FIELDS
};

#define USAGE_RESIDENT_NAME "Resident memory"

/* Among the flags of a site. */
enum {
    SITE_IS_EVIDENCE = 0x400,     /* it serves to follow waits, and is not shown as a marker */
    SITE_IS_SCHEDULING = 0x800,   /* common/format/scheduling.h */
    SITE_IS_PAGE_FAULTS = 0x1000, /* no reading, but a sample: a count of faults and an address */
    SITE_IS_USAGE = 0x2000
};
