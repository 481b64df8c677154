/* Writes events into JFR chunks. Each chunk can be read alone, and only one is held in memory. */
#pragma once

#include <stdio.h>

#include "tool/analysis/scope.h"
#include "tool/export/jfr/metadata.h"

struct jfr_writer *jfr_writer_new(const struct recording *recording, const struct filter *filter,
                                  FILE *stream);

/* Writes the last chunk and frees the writer. */
void jfr_writer_finish(struct jfr_writer *writer);

/* The time that the file covers. */
int64_t jfr_start_ns(const struct jfr_writer *writer);
int64_t jfr_end_ns(const struct jfr_writer *writer);

/* Declares the type on first use. It must outlive the writer. */
unsigned jfr_type_id(struct jfr_writer *writer, const struct jfr_type *type);

/* Takes a value for each field of the type. */
void jfr_write(struct jfr_writer *writer, const struct jfr_type *type,
               const union jfr_value *values, size_t count);

#define JFR_WRITE(writer, type, ...)                                  \
    do {                                                              \
        const union jfr_value values_[] = {__VA_ARGS__};              \
        jfr_write((writer), &(type), values_, G_N_ELEMENTS(values_)); \
    } while (0)
