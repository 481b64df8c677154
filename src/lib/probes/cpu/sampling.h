/* The CPU sampler's settings, shared by its timers, its fast clocks and its signal handler. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

struct sampling {
    _Atomic int signal; /* 0 while nothing is sampled */
    _Atomic uint64_t period_ns;
    _Atomic uint8_t timer_clock;  /* enum cpu_clock */
    _Atomic bool is_listening;    /* the timers take no samples, and only make safe points */
    _Atomic uint32_t armed_count; /* rises whenever a thread starts to be sampled */
    void (*_Atomic request_fast_clock)(void); /* NULL if the timers are enough */
};

extern __attribute__((visibility("hidden"))) struct sampling sampling;
