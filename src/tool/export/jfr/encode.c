#include "tool/export/jfr/encode.h"

#include <string.h>

enum {
    MAX_SEVEN_BIT_BYTES = 8,
    TEXT_NULL = 0,
    TEXT_POOLED = 2,
    TEXT_UTF8 = 3,
};

void jfr_put_number(GString *bytes, uint64_t number)
{
    for (int i = 0; i < MAX_SEVEN_BIT_BYTES && number >= 0x80; i++, number >>= 7)
        g_string_append_c(bytes, (char)(number | 0x80));
    g_string_append_c(bytes, (char)number);
}

void jfr_put_big_endian(GString *bytes, uint64_t number, int byte_count)
{
    while (byte_count-- > 0)
        g_string_append_c(bytes, (char)(number >> 8 * byte_count));
}

void jfr_put_float(GString *bytes, float real)
{
    uint32_t bits;
    memcpy(&bits, &real, sizeof bits);
    jfr_put_big_endian(bytes, bits, sizeof bits);
}

void jfr_put_double(GString *bytes, double real)
{
    uint64_t bits;
    memcpy(&bits, &real, sizeof bits);
    jfr_put_big_endian(bytes, bits, sizeof bits);
}

void jfr_put_text(GString *bytes, const char *text)
{
    jfr_put_number(bytes, text ? TEXT_UTF8 : TEXT_NULL);
    if (!text)
        return;
    jfr_put_number(bytes, strlen(text));
    g_string_append(bytes, text);
}

void jfr_put_text_key(GString *bytes, uint64_t key)
{
    jfr_put_number(bytes, TEXT_POOLED);
    jfr_put_number(bytes, key);
}

/* The size counts its own bytes. */
void jfr_put_record(GString *bytes, const GString *body)
{
    size_t size_bytes = 1;
    while ((body->len + size_bytes) >> 7 * size_bytes != 0)
        size_bytes++;
    jfr_put_number(bytes, body->len + size_bytes);
    g_string_append_len(bytes, body->str, (gssize)body->len);
}
