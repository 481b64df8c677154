/* Turns rows into the format's columns, with one pass over the rows for each column. */
#include "tool/export/firefox/table.h"

enum {
    NS_DIGITS_IN_MS = 6,
    STRING_OVERHEAD_BYTES = 64,
};

static void cell_write(struct json *json, const struct column *column, const void *row)
{
    const void *value = (const char *)row + column->offset;
    switch (column->type) {
    case CELL_INT:
    case CELL_NULLABLE:
        if (column->type == CELL_NULLABLE && *(const int32_t *)value == NO_INDEX)
            json_null(json);
        else
            json_int(json, *(const int32_t *)value);
        break;
    case CELL_LONG:
        json_int(json, *(const int64_t *)value);
        break;
    case CELL_MS:
        write_ms(json, *(const int64_t *)value);
        break;
    case CELL_CUSTOM:
        column->write(json, row);
        break;
    case CELL_NULL:
        json_null(json);
        break;
    case CELL_FALSE:
        json_bool(json, false);
        break;
    case CELL_ONE:
        json_int(json, 1);
        break;
    }
}

void table_put_spooled(struct json *json, const struct column *columns, struct spool *spool,
                       uint32_t stream)
{
    for (; columns->name; columns++) {
        json_put_array(json, columns->name);
        spool_rewind(spool, stream);
        for (const void *row; (row = spool_next(spool));)
            cell_write(json, columns, row);
        json_end_array(json);
    }
    json_put_uint(json, "length", spool_row_count(spool, stream));
}

void table_put_array(struct json *json, const struct column *columns, const GArray *rows)
{
    size_t row_bytes = g_array_get_element_size((GArray *)rows);
    for (; columns->name; columns++) {
        json_put_array(json, columns->name);
        for (guint i = 0; i < rows->len; i++)
            cell_write(json, columns, rows->data + i * row_bytes);
        json_end_array(json);
    }
    json_put_uint(json, "length", rows->len);
}

void write_ms(struct json *json, int64_t time_ns)
{
    json_decimal(json, time_ns, NS_DIGITS_IN_MS);
}

void put_ms(struct json *json, const char *key, int64_t time_ns)
{
    json_key(json, key);
    write_ms(json, time_ns);
}

struct strings strings_new(void)
{
    return (struct strings){.texts = g_ptr_array_new_with_free_func(g_free),
                            .indexes = g_hash_table_new(g_str_hash, g_str_equal),
                            .memory_bytes = SIZE_MAX,
                            .recent = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL)};
}

void strings_clear(struct strings *strings)
{
    g_hash_table_unref(strings->indexes);
    g_ptr_array_unref(strings->texts);
    g_hash_table_unref(strings->recent);
    scratch_close(&strings->late);
}

int32_t strings_index(struct strings *strings, const char *text)
{
    void *index;
    if (g_hash_table_lookup_extended(strings->indexes, text, NULL, &index) ||
        g_hash_table_lookup_extended(strings->recent, text, NULL, &index))
        return GPOINTER_TO_INT(index);
    char *copy = g_strdup(text);
    uint32_t bytes = strlen(text) + 1;
    if (strings->bytes < strings->memory_bytes) {
        strings->bytes += bytes + STRING_OVERHEAD_BYTES;
        g_hash_table_insert(strings->indexes, copy, GINT_TO_POINTER(strings->count));
        g_ptr_array_add(strings->texts, copy);
        return strings->count++;
    }
    if (strings->recent_bytes >= strings->memory_bytes) {
        g_hash_table_remove_all(strings->recent);
        strings->recent_bytes = 0;
    }
    strings->recent_bytes += bytes + STRING_OVERHEAD_BYTES;
    g_hash_table_insert(strings->recent, copy, GINT_TO_POINTER(strings->count));
    scratch_append(&strings->late, text, bytes);
    return strings->count++;
}

static void late_strings_write(struct json *json, struct scratch *late)
{
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (uint64_t offset = 0; offset < late->size_bytes; offset += BUFSIZ) {
        guint old_size = bytes->len;
        g_byte_array_set_size(bytes, old_size + MIN(BUFSIZ, late->size_bytes - offset));
        if (!scratch_read(late, offset, bytes->data + old_size, bytes->len - old_size))
            return;
        guint start = 0;
        for (guint at = old_size; at < bytes->len; at++) {
            if (bytes->data[at] == '\0') {
                json_string(json, (const char *)bytes->data + start);
                start = at + 1;
            }
        }
        g_byte_array_remove_range(bytes, 0, start);
    }
}

void strings_put(struct json *json, const char *key, struct strings *strings)
{
    json_put_array(json, key);
    for (guint i = 0; i < strings->texts->len; i++)
        json_string(json, strings->texts->pdata[i]);
    late_strings_write(json, &strings->late);
    json_end_array(json);
}
