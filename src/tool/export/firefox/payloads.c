/* A payload is a run of cells in a spool. A text's bytes follow its cell, in rows of that size. */
#include "tool/export/firefox/payloads.h"

#include <string.h>

enum cell_kind {
    KIND_END,
    KIND_OBJECT,
    KIND_NULL,
    KIND_INT,
    KIND_MS,
    KIND_DOUBLE,
    KIND_BOOL,
    KIND_TEXT
};

struct cell {
    int32_t key;
    enum cell_kind kind;
    union {
        int64_t integer;
        double real;
        uint64_t text_bytes;
    };
};

struct payloads payloads_new(uint32_t thread_count, size_t memory_bytes)
{
    return (struct payloads){.cells = spool_new(thread_count, sizeof(struct cell), memory_bytes),
                             .keys = strings_new()};
}

void payloads_clear(struct payloads *payloads)
{
    spool_free(payloads->cells);
    strings_clear(&payloads->keys);
}

static void cell_add(struct payloads *payloads, const char *key, struct cell cell)
{
    cell.key = strings_index(&payloads->keys, key);
    payloads->is_empty = false;
    spool_append(payloads->cells, payloads->thread, &cell);
}

void payload_begin(struct payloads *payloads, uint32_t thread)
{
    payloads->thread = thread;
    payloads->is_empty = true;
}

bool payload_end(struct payloads *payloads)
{
    if (!payloads->is_empty)
        payload_end_object(payloads);
    return !payloads->is_empty;
}

void payload_add_object(struct payloads *payloads, const char *key)
{
    cell_add(payloads, key, (struct cell){.kind = KIND_OBJECT});
}

void payload_end_object(struct payloads *payloads)
{
    spool_append(payloads->cells, payloads->thread, &(struct cell){.kind = KIND_END});
}

void payload_add_null(struct payloads *payloads, const char *key)
{
    cell_add(payloads, key, (struct cell){.kind = KIND_NULL});
}

void payload_add_ms(struct payloads *payloads, const char *key, int64_t time_ns)
{
    cell_add(payloads, key, (struct cell){.kind = KIND_MS, .integer = time_ns});
}

void payload_add_int(struct payloads *payloads, const char *key, int64_t value)
{
    cell_add(payloads, key, (struct cell){.kind = KIND_INT, .integer = value});
}

void payload_add_double(struct payloads *payloads, const char *key, double value)
{
    cell_add(payloads, key, (struct cell){.kind = KIND_DOUBLE, .real = value});
}

void payload_add_bool(struct payloads *payloads, const char *key, bool value)
{
    cell_add(payloads, key, (struct cell){.kind = KIND_BOOL, .integer = value});
}

void payload_add_text(struct payloads *payloads, const char *key, const char *text)
{
    size_t text_bytes = strlen(text);
    cell_add(payloads, key, (struct cell){.kind = KIND_TEXT, .text_bytes = text_bytes});
    for (size_t done = 0; done < text_bytes; done += sizeof(struct cell)) {
        char piece[sizeof(struct cell)] = {0};
        memcpy(piece, text + done, MIN(sizeof piece, text_bytes - done));
        spool_append(payloads->cells, payloads->thread, piece);
    }
}

void payloads_rewind(const struct payloads *payloads, uint32_t thread)
{
    spool_rewind(payloads->cells, thread);
}

static void write_text(struct json *json, struct spool *cells, size_t text_bytes)
{
    g_autoptr(GString) text = g_string_sized_new(text_bytes);
    for (const char *piece; text->len < text_bytes && (piece = spool_next(cells));)
        g_string_append_len(text, piece, MIN(sizeof(struct cell), text_bytes - text->len));
    json_string(json, text->str);
}

void payload_put(struct json *json, const struct payloads *payloads)
{
    for (const struct cell *cell; (cell = spool_next(payloads->cells)) && cell->kind != KIND_END;) {
        json_key(json, payloads->keys.texts->pdata[cell->key]);
        switch (cell->kind) {
        case KIND_OBJECT:
            json_begin_object(json);
            payload_put(json, payloads);
            json_end_object(json);
            break;
        case KIND_NULL:
            json_null(json);
            break;
        case KIND_INT:
            json_int(json, cell->integer);
            break;
        case KIND_MS:
            write_ms(json, cell->integer);
            break;
        case KIND_DOUBLE:
            json_double(json, cell->real);
            break;
        case KIND_BOOL:
            json_bool(json, cell->integer);
            break;
        default:
            write_text(json, payloads->cells, cell->text_bytes);
        }
    }
}
