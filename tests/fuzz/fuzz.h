/* libFuzzer's interface, and what the targets share. */
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

/* Opens the bytes as a recording and gives it to what reads one: to one consumer while fuzzing,
 * and to all in a replay. */
void consume(const void *data, size_t size);

extern __attribute__((weak)) const bool fuzz_is_replay;
