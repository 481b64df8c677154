/* Stacks keep the recording's indexes, and a resource has its module's. The rest is numbered here,
 * as it is met, so what no stack has is left out. */
#include "tool/export/firefox/stacks.h"

#include <string.h>

struct stack_row {
    int32_t frame;
    int32_t prefix_offset;
};

struct frame_row {
    int64_t address;
    int32_t lib;
    int32_t inline_depth;
    int32_t category;
    int32_t subcategory;
    int32_t function;
    int32_t symbol;
    int32_t line;
};

struct function_row {
    int32_t name;
    int32_t resource;
    int32_t source;
    int32_t first_line;
    bool is_interpreted;
};

struct symbol_row {
    int64_t address;
    int32_t lib;
    int32_t name;
    int32_t size_bytes;
};

struct name_row {
    int32_t name;
};

static const struct column stack_columns[] = {
    COLUMN("frame", CELL_INT, stack_row, frame),
    COLUMN("prefixOffset", CELL_INT, stack_row, prefix_offset),
    {0},
};

static const struct column frame_columns[] = {
    COLUMN("address", CELL_LONG, frame_row, address),
    COLUMN("lib", CELL_INT, frame_row, lib),
    COLUMN("inlineDepth", CELL_INT, frame_row, inline_depth),
    COLUMN("category", CELL_NULLABLE, frame_row, category),
    COLUMN("subcategory", CELL_NULLABLE, frame_row, subcategory),
    COLUMN("func", CELL_INT, frame_row, function),
    COLUMN("nativeSymbol", CELL_NULLABLE, frame_row, symbol),
    COLUMN("line", CELL_NULLABLE, frame_row, line),
    COLUMN_CONSTANT("column", CELL_NULL),
    COLUMN_CONSTANT("innerWindowID", CELL_NULL),
    COLUMN_CONSTANT("originalLocation", CELL_NULL),
    {0},
};

/* The viewer's filter for JavaScript then leaves the interpreted frames. */
static void write_is_js(struct json *json, const void *row)
{
    json_bool(json, ((const struct function_row *)row)->is_interpreted);
}

static const struct column function_columns[] = {
    COLUMN("name", CELL_INT, function_row, name),
    COLUMN("resource", CELL_INT, function_row, resource),
    COLUMN("source", CELL_NULLABLE, function_row, source),
    COLUMN_CUSTOM("isJS", write_is_js),
    COLUMN_CONSTANT("relevantForJS", CELL_FALSE),
    COLUMN("lineNumber", CELL_NULLABLE, function_row, first_line),
    COLUMN_CONSTANT("columnNumber", CELL_NULL),
    COLUMN_CONSTANT("originalLocation", CELL_NULL),
    {0},
};

static const struct column symbol_columns[] = {
    COLUMN("libIndex", CELL_INT, symbol_row, lib),
    COLUMN("address", CELL_LONG, symbol_row, address),
    COLUMN("name", CELL_INT, symbol_row, name),
    COLUMN("functionSize", CELL_NULLABLE, symbol_row, size_bytes),
    {0},
};

static const struct column resource_columns[] = {
    COLUMN("name", CELL_INT, name_row, name),
    COLUMN_CONSTANT("host", CELL_NULL),
    COLUMN_CONSTANT("type", CELL_ONE), /* a library */
    {0},
};

static const struct column source_columns[] = {
    COLUMN("filename", CELL_INT, name_row, name),
    COLUMN_CONSTANT("id", CELL_NULL),
    COLUMN_CONSTANT("startLine", CELL_ONE),
    COLUMN_CONSTANT("startColumn", CELL_ONE),
    COLUMN_CONSTANT("sourceMapURL", CELL_NULL),
    COLUMN_CONSTANT("content", CELL_NULL),
    {0},
};

/* For source maps: always empty, but required. */
static const struct column location_columns[] = {
    COLUMN_CONSTANT("source", CELL_NULL),
    COLUMN_CONSTANT("line", CELL_NULL),
    COLUMN_CONSTANT("column", CELL_NULL),
    {0},
};

struct numbering {
    GPtrArray *items;
    GHashTable *indexes; /* by item */
};

static struct numbering numbering_new(void)
{
    return (struct numbering){g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
}

static void numbering_clear(struct numbering *numbering)
{
    g_ptr_array_unref(numbering->items);
    g_hash_table_unref(numbering->indexes);
}

static int32_t number_of(struct numbering *numbering, const void *item)
{
    void *index;
    if (!g_hash_table_lookup_extended(numbering->indexes, item, NULL, &index)) {
        index = GINT_TO_POINTER(numbering->items->len);
        g_hash_table_insert(numbering->indexes, (void *)item, index);
        g_ptr_array_add(numbering->items, (void *)item);
    }
    return GPOINTER_TO_INT(index);
}

struct builder {
    const struct recording *recording;
    const struct categories *categories;
    struct strings *strings;
    struct strings files;
    struct numbering frames;
    struct numbering functions;
    GHashTable *symbol_indexes; /* by any frame in the symbol */
};

/* Takes the rows. */
static void put_table(struct json *json, const char *key, const struct column *columns,
                      GArray *rows)
{
    json_put_object(json, key);
    table_put_array(json, columns, rows);
    json_end_object(json);
    g_array_unref(rows);
}

static GArray *rows_new(size_t row_bytes, guint count)
{
    return g_array_sized_new(FALSE, FALSE, row_bytes, count);
}

static GArray *stack_rows(struct builder *builder)
{
    const GPtrArray *stacks = builder->recording->stacks;
    GArray *rows = rows_new(sizeof(struct stack_row), stacks->len);
    for (guint i = 0; i < stacks->len; i++) {
        const struct stack *stack = stacks->pdata[i];
        struct stack_row row = {number_of(&builder->frames, stack->frame),
                                stack->caller ? i - stack->caller->index : 0};
        g_array_append_val(rows, row);
    }
    return rows;
}

static guint symbol_hash(const void *frame)
{
    return g_int64_hash(&((const struct frame *)frame)->function_start);
}

static gboolean symbol_equal(const void *a, const void *b)
{
    const struct frame *first = a;
    const struct frame *second = b;
    return first->function->module == second->function->module &&
           first->function_start == second->function_start;
}

static GArray *symbol_rows(struct builder *builder)
{
    const GPtrArray *frames = builder->frames.items;
    GArray *rows = rows_new(sizeof(struct symbol_row), 0);
    for (guint i = 0; i < frames->len; i++) {
        struct frame *frame = frames->pdata[i];
        if (!function_binary(frame->function) || frame->inline_depth > 0 ||
            g_hash_table_contains(builder->symbol_indexes, frame))
            continue;
        bool has_size = frame->function_bytes > 0 && frame->function_bytes <= INT32_MAX;
        struct symbol_row row = {
            .address = frame->function_start,
            .lib = frame->function->module->index,
            .name = strings_index(builder->strings, frame->function->name),
            .size_bytes = has_size ? (int32_t)frame->function_bytes : NO_INDEX,
        };
        g_hash_table_insert(builder->symbol_indexes, frame, GINT_TO_POINTER(rows->len));
        g_array_append_val(rows, row);
    }
    return rows;
}

static int32_t symbol_index(const struct builder *builder, const struct frame *frame)
{
    void *index;
    if (!g_hash_table_lookup_extended(builder->symbol_indexes, frame, NULL, &index))
        return NO_INDEX;
    return GPOINTER_TO_INT(index);
}

static int32_t module_index(const struct module *module)
{
    return module ? (int32_t)module->index : NO_INDEX;
}

/* The format has one file for a function, so a line in any other file would point at wrong code. */
static int32_t line_of(const struct frame *frame)
{
    bool is_in_file = frame->file && g_strcmp0(frame->file, frame->function->file) == 0;
    return is_in_file && frame->line > 0 ? (int32_t)frame->line : NO_INDEX;
}

/* Only zones and states have a category. The viewer gives other frames that of their caller. */
static struct frame_row frame_row_make(struct builder *builder, const struct frame *frame)
{
    const struct site *site = frame->site;
    struct frame_row row = {
        .address = function_binary(frame->function) ? (int64_t)frame->address : NO_INDEX,
        .lib = module_index(function_binary(frame->function)),
        .inline_depth = frame->inline_depth,
        .category = site ? (int32_t)site->category->index : NO_INDEX,
        .subcategory = site ? categories_subcategory_index(builder->categories, site) : NO_INDEX,
        .function = number_of(&builder->functions, frame->function),
        .symbol = symbol_index(builder, frame),
        .line = line_of(frame),
    };
    if (frame->function->kind == FUNCTION_STATE) {
        row.category = categories_idle_index(builder->categories);
        row.subcategory = 0;
    }
    return row;
}

static GArray *frame_rows(struct builder *builder)
{
    const GPtrArray *frames = builder->frames.items;
    GArray *rows = rows_new(sizeof(struct frame_row), frames->len);
    for (guint i = 0; i < frames->len; i++) {
        struct frame_row row = frame_row_make(builder, frames->pdata[i]);
        g_array_append_val(rows, row);
    }
    return rows;
}

static GArray *function_rows(struct builder *builder)
{
    const GPtrArray *functions = builder->functions.items;
    GArray *rows = rows_new(sizeof(struct function_row), functions->len);
    for (guint i = 0; i < functions->len; i++) {
        const struct function *function = functions->pdata[i];
        struct function_row row = {
            .name = strings_index(builder->strings, function->name),
            .resource = module_index(function->module),
            .source = function->file ? strings_index(&builder->files, function->file) : NO_INDEX,
            .first_line =
                function->first_line > 0 ? (int32_t)MIN(function->first_line, INT32_MAX) : NO_INDEX,
            .is_interpreted = function_is_interpreted(function),
        };
        g_array_append_val(rows, row);
    }
    return rows;
}

static GArray *resource_rows(struct builder *builder)
{
    const GPtrArray *modules = builder->recording->modules;
    GArray *rows = rows_new(sizeof(struct name_row), modules->len);
    for (guint i = 0; i < modules->len; i++) {
        const struct module *module = modules->pdata[i];
        struct name_row row = {strings_index(builder->strings, module->name)};
        g_array_append_val(rows, row);
    }
    return rows;
}

static GArray *source_rows(struct builder *builder)
{
    const GPtrArray *files = builder->files.texts;
    GArray *rows = rows_new(sizeof(struct name_row), files->len);
    for (guint i = 0; i < files->len; i++) {
        struct name_row row = {strings_index(builder->strings, files->pdata[i])};
        g_array_append_val(rows, row);
    }
    return rows;
}

void stacks_put(struct json *json, const struct recording *recording, struct strings *strings,
                const struct categories *categories)
{
    struct builder builder = {
        .recording = recording,
        .categories = categories,
        .strings = strings,
        .files = strings_new(),
        .frames = numbering_new(),
        .functions = numbering_new(),
        .symbol_indexes = g_hash_table_new(symbol_hash, symbol_equal),
    };

    /* Each table numbers the rows of later ones, but for symbols, which frames look up. */
    json_put_object(json, "shared");
    put_table(json, "stackTable", stack_columns, stack_rows(&builder));
    put_table(json, "nativeSymbols", symbol_columns, symbol_rows(&builder));
    put_table(json, "frameTable", frame_columns, frame_rows(&builder));
    put_table(json, "funcTable", function_columns, function_rows(&builder));
    put_table(json, "resourceTable", resource_columns, resource_rows(&builder));
    put_table(json, "sources", source_columns, source_rows(&builder));
    put_table(json, "sourceLocationTable", location_columns, rows_new(1, 0));
    strings_put(json, "stringArray", strings);
    json_end_object(json);

    g_hash_table_unref(builder.symbol_indexes);
    numbering_clear(&builder.frames);
    numbering_clear(&builder.functions);
    strings_clear(&builder.files);
}

/* Libraries, with the ids under which a symbol server would know them. */

/* Breakpad reads a build id's first 16 bytes as a GUID, whose first three fields are little-endian,
 * and adds an "age" of 0. A shorter id is padded with zeros. */
static char *breakpad_id_new(const char *build_id)
{
    static const size_t byte_order[] = {3, 2, 1, 0, 5, 4, 7, 6, 8, 9, 10, 11, 12, 13, 14, 15};
    size_t id_bytes = strlen(build_id) / 2;
    if (id_bytes == 0)
        return g_strdup("");

    GString *id = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(byte_order); i++)
        g_string_append_len(id, byte_order[i] < id_bytes ? build_id + 2 * byte_order[i] : "00", 2);
    g_string_append_c(id, '0');
    return g_string_free(g_string_ascii_up(id), FALSE);
}

static void write_library(struct json *json, const struct module *module)
{
    g_autofree char *breakpad_id = breakpad_id_new(module->build_id);
    json_begin_object(json);
    json_put_string(json, "name", module->name);
    json_put_string(json, "path", module->path);
    json_put_string(json, "debugName", module->name);
    json_put_string(json, "debugPath", module->path);
    json_put_string(json, "breakpadId", breakpad_id);
    json_put_string(json, "codeId", *module->build_id ? module->build_id : NULL);
    json_put_string(json, "arch", "");
    json_end_object(json);
}

void libraries_put(struct json *json, const struct recording *recording)
{
    json_put_array(json, "libs");
    for (guint i = 0; i < recording->modules->len; i++)
        write_library(json, recording->modules->pdata[i]);
    json_end_array(json);
}
