/* The encodings of numbers, text and records in a JFR chunk. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* Seven bits a byte, lowest first, except that a ninth byte has eight. */
void jfr_put_number(GString *bytes, uint64_t number);

void jfr_put_big_endian(GString *bytes, uint64_t number, int byte_count);
void jfr_put_float(GString *bytes, float real);
void jfr_put_double(GString *bytes, double real);

/* Takes NULL. */
void jfr_put_text(GString *bytes, const char *text);

/* Text that is in the pool of strings. */
void jfr_put_text_key(GString *bytes, uint64_t key);

/* `body` after its size. */
void jfr_put_record(GString *bytes, const GString *body);
