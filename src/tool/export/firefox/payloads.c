/* Converts markers' values to what the viewer expects, and spools them by thread until their
 * table is written.
 *
 * A payload is a run of cells in a spool. A text's bytes follow its cell, in rows of that size. */
#include "tool/export/firefox/payloads.h"

#include <math.h>
#include <string.h>

#include "tool/export/convert.h"

enum cell_kind {
    KIND_END,
    KIND_OBJECT,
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

/* The viewer's numbers are doubles, and JSON has only finite ones. So integers beyond 2^53, NaN and
 * the infinities are written as text, which its formats for numbers take too. */

#define EXACT_INTEGER_MAX (INT64_C(1) << 53)

enum {
    MS_PER_SECOND = 1000
};

static const struct format {
    const char *name;
    bool is_text;
    int ns_digits; /* of a time, in the unit that the file holds */
} formats[] = {
    [TACHO_FORMAT_DEFAULT] = {"string", .is_text = true},
    [TACHO_FORMAT_URL] = {"url", .is_text = true},
    [TACHO_FORMAT_FILE_PATH] = {"file-path", .is_text = true},
    [TACHO_FORMAT_STRING] = {"string", .is_text = true},
    [TACHO_FORMAT_UNIQUE_STRING] = {"unique-string", .is_text = true},
    [TACHO_FORMAT_DURATION] = {"duration", .ns_digits = 6},
    [TACHO_FORMAT_TIME] = {"time", .ns_digits = 6},
    [TACHO_FORMAT_SECONDS] = {"seconds", .ns_digits = 6},
    [TACHO_FORMAT_MILLISECONDS] = {"milliseconds", .ns_digits = 6},
    [TACHO_FORMAT_MICROSECONDS] = {"microseconds", .ns_digits = 3},
    [TACHO_FORMAT_NANOSECONDS] = {.name = "nanoseconds"},
    [TACHO_FORMAT_BYTES] = {.name = "bytes"},
    [TACHO_FORMAT_PERCENTAGE] = {.name = "percentage"},
    [TACHO_FORMAT_INTEGER] = {.name = "integer"},
    [TACHO_FORMAT_DECIMAL] = {.name = "decimal"},
};

static const char *const graph_colors[] = {
    [TACHO_COLOR_GREY] = "grey",       [TACHO_COLOR_BLUE] = "blue",
    [TACHO_COLOR_GREEN] = "green",     [TACHO_COLOR_INK] = "ink",
    [TACHO_COLOR_MAGENTA] = "magenta", [TACHO_COLOR_ORANGE] = "orange",
    [TACHO_COLOR_PURPLE] = "purple",   [TACHO_COLOR_RED] = "red",
    [TACHO_COLOR_TEAL] = "teal",       [TACHO_COLOR_YELLOW] = "yellow",
};

static const struct format *format_find(tacho_format format)
{
    return &formats[format < G_N_ELEMENTS(formats) ? format : TACHO_FORMAT_DEFAULT];
}

const char *format_name(tacho_format format)
{
    return format_find(format)->name;
}

const char *graph_color_name(tacho_color color)
{
    return graph_colors[color < G_N_ELEMENTS(graph_colors) ? color : TACHO_COLOR_GREY];
}

/* What the file should hold where the format is one for numbers. */
static struct value value_as_number(const struct value *value, tacho_format format)
{
    struct value number = *value;
    if (value->kind == TACHO_VALUE_TIME || value->kind == TACHO_VALUE_DURATION) {
        number.kind = TACHO_VALUE_INT;
        int digits = format_find(format)->ns_digits;
        if (digits > 0)
            number = (struct value){TACHO_VALUE_DOUBLE,
                                    .real = (double)value->integer / pow(10, digits)};
        return number;
    }
    if (value->kind == TACHO_VALUE_BOOL || value->kind == TACHO_VALUE_POINTER)
        number.kind = TACHO_VALUE_UINT;
    if (format != TACHO_FORMAT_SECONDS || value->kind == TACHO_VALUE_TEXT)
        return number;
    double seconds = number.kind == TACHO_VALUE_INT    ? (double)number.integer
                     : number.kind == TACHO_VALUE_UINT ? (double)number.natural
                                                       : number.real;
    return (struct value){TACHO_VALUE_DOUBLE, .real = seconds * MS_PER_SECOND};
}

static bool value_is_exact_integer(const struct value *value)
{
    if (value->kind == TACHO_VALUE_UINT)
        return value->natural <= EXACT_INTEGER_MAX;
    return value->kind == TACHO_VALUE_INT && value->integer >= -EXACT_INTEGER_MAX &&
           value->integer <= EXACT_INTEGER_MAX;
}

/* As JSON's own kind of value if it has one that fits, and else as text. */
static void add_plainly(struct payloads *payloads, const char *key, const struct value *value)
{
    if (value_is_exact_integer(value)) {
        payload_add_int(payloads, key, value->integer);
    } else if (value->kind == TACHO_VALUE_DOUBLE && isfinite(value->real)) {
        payload_add_double(payloads, key, value->real);
    } else if (value->kind == TACHO_VALUE_BOOL) {
        payload_add_bool(payloads, key, value->natural);
    } else {
        g_autofree char *text = value_text_new(value);
        payload_add_text(payloads, key, text);
    }
}

void value_add(struct payloads *payloads, struct strings *strings, const char *key,
               const struct field *field, const struct value *value)
{
    tacho_format format = field->format;
    /* The viewer allows for a missing key everywhere. A null is 0 in a graph, and makes it throw
     * when it removes URLs. */
    if (value->kind == TACHO_VALUE_NULL)
        return;
    if (!format_find(format)->is_text) {
        struct value number = value_as_number(value, format);
        add_plainly(payloads, key, &number);
    } else if (format == TACHO_FORMAT_STRING || format == TACHO_FORMAT_DEFAULT) {
        add_plainly(payloads, key, value);
    } else {
        g_autofree char *text = value_text_new(value);
        if (format == TACHO_FORMAT_UNIQUE_STRING)
            payload_add_int(payloads, key, strings_index(strings, text));
        else
            payload_add_text(payloads, key, text);
    }
}
