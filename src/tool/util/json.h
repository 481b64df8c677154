/* Writes one JSON document to a stream as it is built, in constant memory.
 *
 * Whatever the values, the output is valid JSON. Calls out of order and nesting deeper than 127
 * are bugs, and abort. A failed write shows in the stream's error flag, for whoever closes it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum json_layout {
    JSON_COMPACT,
    JSON_INDENTED
};

struct json;

struct json *json_new(FILE *stream, enum json_layout layout);

/* Frees the writer. The stream stays open. */
void json_finish(struct json *json);

void json_begin_object(struct json *json);
void json_end_object(struct json *json);
void json_begin_array(struct json *json);
void json_end_array(struct json *json);
void json_key(struct json *json, const char *key);

/* NULL is written as null, and bytes that are not UTF-8 as U+FFFD. What a terminal would act on
 * is written as an escape, which reads back as the same character. */
void json_string(struct json *json, const char *text);
void json_int(struct json *json, int64_t value);
void json_uint(struct json *json, uint64_t value);
/* Exactly value / 10^decimals, for up to 18 decimals, and much faster than json_double(). */
void json_decimal(struct json *json, int64_t value, int decimals);
/* Reads back as the same double. Infinities and NaN are written as null. */
void json_double(struct json *json, double value);
void json_bool(struct json *json, bool value);
void json_null(struct json *json);

/* A key and its value. */
void json_put_string(struct json *json, const char *key, const char *text);
void json_put_taken(struct json *json, const char *key, char *text); /* and g_free()s it */
void json_put_int(struct json *json, const char *key, int64_t value);
void json_put_uint(struct json *json, const char *key, uint64_t value);
void json_put_double(struct json *json, const char *key, double value);
void json_put_bool(struct json *json, const char *key, bool value);
void json_put_null(struct json *json, const char *key);
void json_put_uint_or_null(struct json *json, const char *key, bool is_known, uint64_t value);

/* A key and the beginning of its value. */
void json_put_object(struct json *json, const char *key);
void json_put_array(struct json *json, const char *key);
