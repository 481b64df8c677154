/* Markers' payloads, kept by thread from when they are read until their table is written. */
#pragma once

#include "tool/export/firefox/table.h"
#include "tool/recording/model.h"

struct payloads {
    struct spool *cells; /* a stream for each thread */
    struct strings keys;
    uint32_t thread; /* whose payload is being added */
    bool is_empty;   /* that payload */
};

struct payloads payloads_new(uint32_t thread_count, size_t memory_bytes);
void payloads_clear(struct payloads *payloads);

/* A payload is the members that are added between these. One without any is not kept, and its end
 * returns false. */
void payload_begin(struct payloads *payloads, uint32_t thread);
bool payload_end(struct payloads *payloads);

void payload_add_object(struct payloads *payloads, const char *key);
void payload_end_object(struct payloads *payloads);
void payload_add_ms(struct payloads *payloads, const char *key, int64_t time_ns);
void payload_add_int(struct payloads *payloads, const char *key, int64_t value);
void payload_add_double(struct payloads *payloads, const char *key, double value);
void payload_add_bool(struct payloads *payloads, const char *key, bool value);
void payload_add_text(struct payloads *payloads, const char *key, const char *text);

/* Starts on a thread's payloads. Each call of payload_put() puts the next in the open object. */
void payloads_rewind(const struct payloads *payloads, uint32_t thread);
void payload_put(struct json *json, const struct payloads *payloads);

/* Values and their formats, as the viewer wants them. */

const char *format_name(tacho_format format);
const char *graph_color_name(tacho_color color);

/* Adds a value to the open payload, so that the viewer shows it rightly in the field's format. */
void value_add(struct payloads *payloads, struct strings *strings, const char *key,
               const struct field *field, const struct value *value);
