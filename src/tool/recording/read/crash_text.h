/* The names that the kernel and the processor have for the parts of a fault, and what they mean. */
#pragma once

#include "tool/recording/read/crashes.h"

/* The caller frees the results of these three. */
char *signal_name(int signal);
char *fault_code_name(const struct fault_facts *facts);

/* For a crash that is otherwise complete. */
char *fault_cause(const struct fault_facts *facts, const struct crash *crash);

/* By its place in a fault's record; NULL past the last. `machine` is as ELF numbers them. */
const char *register_name(uint64_t machine, size_t number);
