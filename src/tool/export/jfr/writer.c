/* The chunks' times follow each other without a gap, because readers add them up. A chunk ends at
 * the latest start among its events so far, so as in Java's own files an event can start before its
 * chunk does. */
#include "tool/export/jfr/writer.h"

#include "tool/export/jfr/encode.h"
#include "tool/export/jfr/pools.h"

enum {
    CHUNK_BYTES = 8 << 20,
    HEADER_BYTES = 68,
    MAJOR_VERSION = 2,
    MINOR_VERSION = 1,
    TICKS_PER_SECOND = 1000000000,
    HAS_COMPRESSED_INTEGERS = 1,
};

struct jfr_writer {
    FILE *stream;
    uint64_t start_unix_ns;
    int64_t start_ns;
    int64_t end_ns;

    GPtrArray *types;
    GHashTable *type_ids;

    int64_t chunk_start_ns;
    int64_t chunk_end_ns;
    GString *records;
    GString *event;
    struct jfr_pools *pools;
};

struct jfr_writer *jfr_writer_new(const struct recording *recording, const struct filter *filter,
                                  FILE *stream)
{
    int64_t start_ns = CLAMP(filter->from_ns, 0, recording->duration_ns);
    struct jfr_writer *writer = g_new(struct jfr_writer, 1);
    *writer = (struct jfr_writer){
        .stream = stream,
        .start_unix_ns = recording->start_unix_ns,
        .start_ns = start_ns,
        .end_ns = CLAMP(filter->to_ns, start_ns, recording->duration_ns),
        .types = g_ptr_array_new(),
        .type_ids = g_hash_table_new(NULL, NULL),
        .chunk_start_ns = start_ns,
        .chunk_end_ns = start_ns,
        .records = g_string_new(NULL),
        .event = g_string_new(NULL),
        .pools = jfr_pools_new(),
    };
    return writer;
}

int64_t jfr_start_ns(const struct jfr_writer *writer)
{
    return writer->start_ns;
}

int64_t jfr_end_ns(const struct jfr_writer *writer)
{
    return writer->end_ns;
}

static void header_write(const struct jfr_writer *writer, size_t checkpoint_at, size_t metadata_at)
{
    const uint64_t numbers[] = {
        HEADER_BYTES + writer->records->len,
        HEADER_BYTES + checkpoint_at,
        HEADER_BYTES + metadata_at,
        writer->start_unix_ns + writer->chunk_start_ns,
        writer->chunk_end_ns - writer->chunk_start_ns,
        writer->chunk_start_ns,
        TICKS_PER_SECOND,
    };
    g_autoptr(GString) header = g_string_new_len("FLR", sizeof "FLR");
    jfr_put_big_endian(header, MAJOR_VERSION, sizeof(uint16_t));
    jfr_put_big_endian(header, MINOR_VERSION, sizeof(uint16_t));
    for (size_t i = 0; i < G_N_ELEMENTS(numbers); i++)
        jfr_put_big_endian(header, numbers[i], sizeof(uint64_t));
    jfr_put_big_endian(header, HAS_COMPRESSED_INTEGERS, sizeof(uint32_t));
    fwrite(header->str, 1, header->len, writer->stream);
}

static void chunk_write(struct jfr_writer *writer)
{
    GString *records = writer->records;
    size_t checkpoint_at = records->len;
    jfr_put_checkpoint(records, writer->pools, writer->chunk_end_ns);
    size_t metadata_at = records->len;
    jfr_put_metadata(records, writer->types, writer->chunk_end_ns);
    header_write(writer, checkpoint_at, metadata_at);
    fwrite(records->str, 1, records->len, writer->stream);
    g_string_truncate(records, 0);
    writer->chunk_start_ns = writer->chunk_end_ns;
}

void jfr_writer_finish(struct jfr_writer *writer)
{
    writer->chunk_end_ns = writer->end_ns;
    chunk_write(writer);
    g_ptr_array_unref(writer->types);
    g_hash_table_destroy(writer->type_ids);
    g_string_free(writer->records, true);
    g_string_free(writer->event, true);
    jfr_pools_free(writer->pools);
    g_free(writer);
}

unsigned jfr_type_id(struct jfr_writer *writer, const struct jfr_type *type)
{
    unsigned id = GPOINTER_TO_UINT(g_hash_table_lookup(writer->type_ids, type));
    if (id != 0)
        return id;
    id = JFR_FIRST_EVENT_CLASS + writer->types->len;
    g_ptr_array_add(writer->types, (void *)type);
    g_hash_table_insert(writer->type_ids, (void *)type, GUINT_TO_POINTER(id));
    return id;
}

static uint64_t number_of(struct jfr_pools *pools, enum jfr_kind kind, union jfr_value value)
{
    switch (kind) {
    case JFR_CLASS:
        return jfr_pool_class(pools, value.text);
    case JFR_THREAD_STATE:
        return jfr_pool_thread_state(pools, value.text);
    case JFR_THREAD:
        return jfr_pool_thread(pools, value.thread);
    case JFR_PROCESS:
        return jfr_pool_process(pools, value.process);
    case JFR_STACK:
        return jfr_pool_stack(pools, value.stack);
    default:
        return value.integer;
    }
}

static void put_value(struct jfr_writer *writer, enum jfr_kind kind, union jfr_value value)
{
    if (kind == JFR_LOAD)
        jfr_put_float(writer->event, (float)value.real);
    else if (kind >= JFR_DOUBLE && kind <= JFR_DOUBLE_SHARE)
        jfr_put_double(writer->event, value.real);
    else if (kind == JFR_NAME && value.text && *value.text)
        jfr_put_text_key(writer->event, jfr_pool_string(writer->pools, value.text));
    else if (kind == JFR_NAME || kind == JFR_TEXT)
        jfr_put_text(writer->event, value.text);
    else
        jfr_put_number(writer->event, number_of(writer->pools, kind, value));
}

void jfr_write(struct jfr_writer *writer, const struct jfr_type *type,
               const union jfr_value *values, size_t count)
{
    g_assert(count == type->field_count);
    if (writer->records->len + jfr_pools_size_bytes(writer->pools) >= CHUNK_BYTES)
        chunk_write(writer);
    writer->chunk_end_ns = CLAMP(values[0].integer, writer->chunk_end_ns, writer->end_ns);

    jfr_put_number(g_string_truncate(writer->event, 0), jfr_type_id(writer, type));
    for (size_t i = 0; i < count; i++)
        put_value(writer, type->fields[i].kind, values[i]);
    jfr_put_record(writer->records, writer->event);
}
