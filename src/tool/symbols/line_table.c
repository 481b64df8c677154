/* libdw sorts all rows of a unit into one list, in which those of code that the linker dropped or
 * folded are mixed with the real ones, and never frees it. Here each sequence stays apart. */
#include "tool/symbols/line_table.h"

#include "common/unwind/dwarf_cursor.h"
#include "tool/symbols/names.h"
#include "tool/symbols/ranges.h"
#include "tool/symbols/source_stamp.h"

#include <dwarf.h>
#include <string.h>

struct source_file {
    const char *name; /* NULL if the number is not used */
    uint64_t directory;
    const uint8_t *checksum; /* its MD5; may be NULL */
    const char *path;        /* NULL until needed */
};

struct row {
    uint64_t address;
    uint32_t file;
    uint32_t line;
};

struct line_table {
    GStringChunk *strings;
    GArray *directories; /* struct source_file; the first is where the unit was compiled */
    GArray *files;
    GArray *rows;
    GArray *sequence_ends; /* for each sequence, the index after its last row */
    GArray *sequences;     /* ranges whose values are indexes into sequence_ends */
};

struct header {
    const struct dwarf_sections *sections;
    uint64_t version;
    uint8_t offset_bytes;
    uint8_t instruction_bytes;
    int8_t line_base;
    uint8_t line_range;
    uint8_t opcode_base;
    struct cursor operand_counts; /* of the standard opcodes, from 1 */
};

static uint8_t read_byte(struct cursor *cursor)
{
    return (uint8_t)cursor_fixed(cursor, 1);
}

/* The header. */

static const char *read_text(struct cursor *fields, uint64_t form, const struct header *header)
{
    if (form == DW_FORM_string)
        return cursor_string(fields);
    if (form != DW_FORM_strp && form != DW_FORM_line_strp)
        cursor_fail(fields);
    struct cursor text =
        cursor_from(header->sections->of[form == DW_FORM_strp ? DWARF_STR : DWARF_LINE_STR],
                    cursor_fixed(fields, header->offset_bytes));
    return text.left ? (const char *)text.at : NULL;
}

/* Steps over a field that is no number. */
static uint64_t read_number(struct cursor *fields, uint64_t form, const struct header *header)
{
    switch (form) {
    case DW_FORM_udata:
        return cursor_uint(fields);
    case DW_FORM_data1:
        return cursor_fixed(fields, 1);
    case DW_FORM_data2:
        return cursor_fixed(fields, 2);
    case DW_FORM_data4:
        return cursor_fixed(fields, 4);
    case DW_FORM_data8:
        return cursor_fixed(fields, 8);
    case DW_FORM_data16:
        cursor_take(fields, 16);
        return 0;
    case DW_FORM_block:
        cursor_text(fields);
        return 0;
    default:
        read_text(fields, form, header);
        return 0;
    }
}

/* DWARF 5: the kind and form of each field, then the entries. */
static void read_described_entries(struct cursor *fields, const struct header *header,
                                   GArray *entries)
{
    uint8_t field_count = read_byte(fields);
    struct cursor formats = *fields;
    for (int i = 0; i < 2 * field_count; i++)
        cursor_uint(fields);
    for (uint64_t left = cursor_uint(fields); left && field_count && !fields->failed; left--) {
        struct source_file entry = {0};
        struct cursor format = formats;
        for (int i = 0; i < field_count; i++) {
            uint64_t kind = cursor_uint(&format);
            uint64_t form = cursor_uint(&format);
            if (kind == DW_LNCT_path)
                entry.name = read_text(fields, form, header);
            else if (kind == DW_LNCT_directory_index)
                entry.directory = read_number(fields, form, header);
            else if (kind == DW_LNCT_MD5 && form == DW_FORM_data16)
                entry.checksum = cursor_take(fields, SOURCE_CHECKSUM_BYTES).at;
            else
                read_number(fields, form, header);
        }
        g_array_append_val(entries, entry);
    }
}

/* Before DWARF 5, both lists count from 1 and end in an empty name. */
static void read_plain_entries(struct cursor *fields, struct line_table *table,
                               const char *directory)
{
    struct source_file entry = {.name = directory};
    do
        g_array_append_val(table->directories, entry);
    while (*(entry.name = cursor_string(fields)));
    g_array_set_size(table->files, 1);
    while (*(entry.name = cursor_string(fields))) {
        entry.directory = cursor_uint(fields);
        cursor_uint(fields); /* its time */
        cursor_uint(fields); /* its size */
        g_array_append_val(table->files, entry);
    }
}

/* Leaves `unit` at its program. */
static bool read_header(struct cursor *unit, struct header *header, struct line_table *table,
                        const char *directory)
{
    header->version = cursor_fixed(unit, 2);
    if (header->version >= 5)
        cursor_take(unit, 2); /* the sizes of addresses and segments */
    struct cursor fields = cursor_take(unit, cursor_fixed(unit, header->offset_bytes));
    header->instruction_bytes = read_byte(&fields);
    cursor_take(&fields, header->version >= 4 ? 2 : 1); /* operations per instruction, is_stmt */
    header->line_base = (int8_t)read_byte(&fields);
    header->line_range = read_byte(&fields);
    header->opcode_base = read_byte(&fields);
    header->operand_counts = cursor_take(&fields, header->opcode_base - 1U);
    if (header->version >= 5) {
        read_described_entries(&fields, header, table->directories);
        read_described_entries(&fields, header, table->files);
    } else {
        read_plain_entries(&fields, table, directory);
    }
    return !fields.failed && header->version >= 2 && header->version <= 5 && header->line_range;
}

/* The program. */

static const struct row FIRST_ROW = {.file = 1, .line = 1};

static guint sequence_start(const struct line_table *table, guint sequence)
{
    return sequence ? g_array_index(table->sequence_ends, guint, sequence - 1) : 0;
}

/* Of the rows for one address, the last counts. */
static void add_row(struct line_table *table, struct row row)
{
    GArray *rows = table->rows;
    bool is_first = rows->len == sequence_start(table, table->sequence_ends->len);
    struct row *last = is_first ? NULL : &g_array_index(rows, struct row, rows->len - 1);
    if (last && last->address == row.address)
        *last = row;
    else if (!last || last->file != row.file || last->line != row.line)
        g_array_append_val(rows, row);
}

/* Code that the linker dropped starts at 0, or at the highest address and wraps around. */
static void end_sequence(struct line_table *table, uint64_t start, uint64_t end,
                         uint64_t code_start)
{
    guint sequence = table->sequence_ends->len;
    guint first = sequence_start(table, sequence);
    if (first == table->rows->len || start < code_start || start >= end) {
        g_array_set_size(table->rows, first);
        return;
    }
    ranges_add(table->sequences, g_array_index(table->rows, struct row, first).address, end,
               GUINT_TO_POINTER(sequence));
    g_array_append_val(table->sequence_ends, table->rows->len);
}

static int64_t read_signed(struct cursor *program)
{
    struct dwarf_cursor number = dwarf_range(program->at, program->left);
    int64_t value = dwarf_sleb(&number);
    cursor_uint(program);
    return value;
}

/* Returns whether the opcode adds a row. */
static bool run_opcode(struct cursor *program, uint8_t opcode, const struct header *header,
                       struct row *row)
{
    if (opcode >= header->opcode_base) {
        int step = opcode - header->opcode_base;
        row->address += (uint64_t)(step / header->line_range) * header->instruction_bytes;
        row->line += (uint32_t)(header->line_base + step % header->line_range);
        return true;
    }
    switch (opcode) {
    case DW_LNS_advance_pc:
        row->address += cursor_uint(program) * header->instruction_bytes;
        break;
    case DW_LNS_const_add_pc:
        row->address += (uint64_t)((UINT8_MAX - header->opcode_base) / header->line_range) *
                        header->instruction_bytes;
        break;
    case DW_LNS_fixed_advance_pc:
        row->address += cursor_fixed(program, 2);
        break;
    case DW_LNS_advance_line:
        row->line += (uint32_t)read_signed(program);
        break;
    case DW_LNS_set_file:
        row->file = (uint32_t)cursor_uint(program);
        break;
    default:
        for (int i = 0; i < header->operand_counts.at[opcode - 1]; i++)
            cursor_uint(program);
    }
    return opcode == DW_LNS_copy;
}

static void run_program(struct cursor program, const struct header *header,
                        struct line_table *table, uint64_t code_start)
{
    struct row row = FIRST_ROW;
    uint64_t start = 0; /* the first address that the sequence sets */
    bool has_start = false;
    while (cursor_has_more(&program)) {
        uint8_t opcode = read_byte(&program);
        if (opcode) {
            if (run_opcode(&program, opcode, header, &row))
                add_row(table, row);
            continue;
        }
        struct cursor extended = cursor_text(&program);
        opcode = read_byte(&extended);
        if (opcode == DW_LNE_set_address) {
            row.address = cursor_fixed(&extended, extended.left);
            start = has_start ? start : row.address;
            has_start = true;
        } else if (opcode == DW_LNE_end_sequence) {
            end_sequence(table, has_start ? start : 0, row.address, code_start);
            row = FIRST_ROW;
            has_start = false;
        }
    }
}

struct line_table *line_table_read(const struct dwarf_sections *sections,
                                   struct line_table_place place, GStringChunk *strings)
{
    struct line_table *table = g_new(struct line_table, 1);
    *table =
        (struct line_table){.strings = strings,
                            .directories = g_array_new(FALSE, TRUE, sizeof(struct source_file)),
                            .files = g_array_new(FALSE, TRUE, sizeof(struct source_file)),
                            .rows = g_array_new(FALSE, FALSE, sizeof(struct row)),
                            .sequence_ends = g_array_new(FALSE, FALSE, sizeof(guint)),
                            .sequences = ranges_new()};
    struct header header = {.sections = sections};
    struct cursor rest = cursor_from(sections->of[DWARF_LINE], place.offset);
    struct cursor unit = dwarf_take_unit(&rest, &header.offset_bytes);
    if (!read_header(&unit, &header, table, place.directory)) {
        line_table_free(table);
        return NULL;
    }
    run_program(unit, &header, table, place.code_start);
    ranges_seal(table->sequences);
    return table;
}

void line_table_free(struct line_table *table)
{
    if (!table)
        return;
    g_array_unref(table->sequences);
    g_array_unref(table->sequence_ends);
    g_array_unref(table->rows);
    g_array_unref(table->files);
    g_array_unref(table->directories);
    g_free(table);
}

size_t line_table_size_bytes(const struct line_table *table)
{
    return table->rows->len * sizeof(struct row) + table->sequences->len * sizeof(struct range) +
           (table->files->len + table->directories->len) * sizeof(struct source_file);
}

uint64_t line_table_file_count(const struct line_table *table)
{
    return table->files->len;
}

static const char *directory_name(const struct line_table *table, uint64_t number)
{
    return number < table->directories->len
               ? g_array_index(table->directories, struct source_file, number).name ?: ""
               : "";
}

const char *line_table_path(struct line_table *table, uint64_t number)
{
    if (number >= table->files->len)
        return NULL;
    struct source_file *file = &g_array_index(table->files, struct source_file, number);
    if (file->name && !file->path) {
        const char *directory = file->name[0] == '/' ? "" : directory_name(table, file->directory);
        bool is_whole = file->name[0] == '/' || directory[0] == '/' || file->directory == 0;
        const char *root = is_whole ? "" : directory_name(table, 0);
        file->path = name_keep(table->strings, g_build_filename(root, directory, file->name, NULL));
    }
    return file->path;
}

const uint8_t *line_table_checksum(struct line_table *table, const char *path)
{
    /* What an assembler writes for a file that it was given no checksum of. */
    static const uint8_t NONE[SOURCE_CHECKSUM_BYTES];
    for (guint i = 0; i < table->files->len; i++) {
        const struct source_file *file = &g_array_index(table->files, struct source_file, i);
        if (file->checksum && file->name && memcmp(file->checksum, NONE, sizeof NONE) != 0 &&
            g_str_has_suffix(path, file->name) && g_str_equal(line_table_path(table, i), path))
            return file->checksum;
    }
    return NULL;
}

void line_table_find(struct line_table *table, uint64_t address, const char **path, uint32_t *line)
{
    const struct range *range = ranges_find(table->sequences, address);
    if (!range)
        return;
    const struct row *rows = &g_array_index(table->rows, struct row, 0);
    guint low = sequence_start(table, GPOINTER_TO_UINT(range->value));
    guint high = g_array_index(table->sequence_ends, guint, GPOINTER_TO_UINT(range->value));
    while (high - low > 1) {
        guint middle = low + (high - low) / 2;
        if (rows[middle].address <= address)
            low = middle;
        else
            high = middle;
    }
    *path = line_table_path(table, rows[low].file);
    *line = rows[low].line;
}
