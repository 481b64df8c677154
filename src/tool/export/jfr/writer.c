/* Writes JFR chunks: a header, events, the constant pools that they refer to, and the metadata. */
#include "tool/export/jfr/writer.h"

#include <glib.h>

#include "tool/export/jfr/encode.h"
#include "tool/recording/model.h"

/* The constants that the events of one chunk refer to: threads, stacks, functions and names.
 *
 * Each function adds its object if this chunk lacks it, and returns its key; NULL gives 0. A reader
 * remembers keys from the chunk before, so within a file a key never changes its meaning. Objects
 * and text are told apart by address, so they must outlive the chunk.
 *
 * A function is a method, and its module the method's class. A process is a thread group. */

enum {
    CHECKPOINT_RECORD = 1,
    CHECKPOINT_FLUSH = 1,
    POOL_COUNT = JFR_CLASS_STACK_TRACE - JFR_CLASS_STRING + 1,
    /* The keys that async-profiler's tools expect of frame types. */
    FRAME_INTERPRETED = 0,
    FRAME_INLINED = 2,
    FRAME_NATIVE = 3,
    NO_LINE = -1,
};

struct pool {
    GHashTable *keys; /* by the object's address */
    GString *entries;
};

struct jfr_pools {
    struct pool of[POOL_COUNT];
    uint64_t last_text_key;
    uint64_t passing_count;
};

static struct jfr_pools *jfr_pools_new(void)
{
    struct jfr_pools *pools = g_new0(struct jfr_pools, 1);
    for (int i = 0; i < POOL_COUNT; i++)
        pools->of[i] = (struct pool){g_hash_table_new(NULL, NULL), g_string_new(NULL)};
    return pools;
}

static void jfr_pools_free(struct jfr_pools *pools)
{
    for (int i = 0; i < POOL_COUNT; i++) {
        g_hash_table_destroy(pools->of[i].keys);
        g_string_free(pools->of[i].entries, true);
    }
    g_free(pools);
}

/* Returns where the fields of a new entry go. Otherwise returns NULL, with `key` set to the one
 * that the object has. */
static GString *entry_begin(struct jfr_pools *pools, enum jfr_class id, const void *object,
                            uint64_t *key)
{
    struct pool *pool = &pools->of[id - JFR_CLASS_STRING];
    uint64_t known = object ? GPOINTER_TO_SIZE(g_hash_table_lookup(pool->keys, object)) : 0;
    if (!object || known != 0) {
        *key = object ? known - 1 : 0;
        return NULL;
    }
    g_hash_table_insert(pool->keys, (void *)object,
                        GSIZE_TO_POINTER(*key + 1)); /* a key can be 0 */
    jfr_put_number(pool->entries, *key);
    return pool->entries;
}

static GString *text_entry_begin(struct jfr_pools *pools, enum jfr_class id, const char *text,
                                 uint64_t *key)
{
    *key = pools->last_text_key + 1;
    GString *entry = entry_begin(pools, id, text, key);
    pools->last_text_key += entry != NULL;
    return entry;
}

static uint64_t pool_text(struct jfr_pools *pools, enum jfr_class id, const char *text)
{
    uint64_t key;
    GString *entry = text_entry_begin(pools, id, text, &key);
    if (entry)
        jfr_put_text(entry, text);
    return key;
}

static uint64_t jfr_pool_string(struct jfr_pools *pools, const char *text)
{
    return pool_text(pools, JFR_CLASS_STRING, text);
}

static uint64_t jfr_pool_thread_state(struct jfr_pools *pools, const char *name)
{
    return pool_text(pools, JFR_CLASS_THREAD_STATE, name);
}

static uint64_t jfr_pool_class(struct jfr_pools *pools, const char *name)
{
    uint64_t key;
    GString *entry = text_entry_begin(pools, JFR_CLASS_CLASS, name, &key);
    if (!entry)
        return key;
    jfr_put_number(entry, 0); /* classLoader */
    jfr_put_number(entry, pool_text(pools, JFR_CLASS_SYMBOL, name));
    jfr_put_number(entry, 0); /* package */
    jfr_put_number(entry, 0); /* modifiers */
    jfr_put_number(entry, 0); /* hidden */
    return key;
}

static uint64_t jfr_pool_process(struct jfr_pools *pools, const struct process *process)
{
    if (!process)
        return 0;
    uint64_t key = process->index + 1;
    GString *entry = entry_begin(pools, JFR_CLASS_THREAD_GROUP, process, &key);
    if (!entry)
        return key;
    g_autofree char *name = g_strdup_printf("%s (pid %u)", process->title, process->pid);
    jfr_put_number(entry, 0); /* parent */
    jfr_put_text(entry, name);
    return key;
}

static uint64_t jfr_pool_thread(struct jfr_pools *pools, const struct thread *thread)
{
    if (!thread)
        return 0;
    uint64_t key = thread->index + 1;
    GString *entry = entry_begin(pools, JFR_CLASS_THREAD, thread, &key);
    if (!entry)
        return key;
    jfr_put_text(entry, thread->is_fiber ? NULL : thread->name);
    jfr_put_number(entry, thread->tid);
    jfr_put_text(entry, thread->name);
    jfr_put_number(entry, thread->id);
    jfr_put_number(entry, jfr_pool_process(pools, thread->process));
    jfr_put_number(entry, thread->is_fiber);
    return key;
}

static uint64_t pool_method(struct jfr_pools *pools, const struct function *function)
{
    uint64_t key = function->index + 1;
    GString *entry = entry_begin(pools, JFR_CLASS_METHOD, function, &key);
    if (!entry)
        return key;
    const char *owner = function->kind == FUNCTION_ZONE ? "zone" : "unknown";
    jfr_put_number(entry, jfr_pool_class(pools, function->module ? function->module->name : owner));
    jfr_put_number(entry, pool_text(pools, JFR_CLASS_SYMBOL, function->name));
    jfr_put_number(entry, pool_text(pools, JFR_CLASS_SYMBOL, "()V"));
    jfr_put_number(entry, 0); /* modifiers */
    jfr_put_number(entry, 0); /* hidden */
    return key;
}

static uint64_t pool_frame_type(struct jfr_pools *pools, const struct frame *frame)
{
    const char *name = frame->inline_depth > 0 ? "Inlined" : "Native";
    uint64_t key = frame->inline_depth > 0 ? FRAME_INLINED : FRAME_NATIVE;
    if (function_is_interpreted(frame->function)) {
        name = "Interpreted";
        key = FRAME_INTERPRETED;
    }
    GString *entry = entry_begin(pools, JFR_CLASS_FRAME_TYPE, name, &key);
    if (entry)
        jfr_put_text(entry, name);
    return key;
}

static void put_frame(GString *entry, struct jfr_pools *pools, const struct frame *frame)
{
    jfr_put_number(entry, pool_method(pools, frame->function));
    jfr_put_number(entry, frame->line != 0 ? frame->line : (uint32_t)NO_LINE);
    jfr_put_number(entry, 0); /* bytecodeIndex */
    jfr_put_number(entry, pool_frame_type(pools, frame));
}

/* Viewers would give a zone's label the self time of its function, so labels are kept only in a
 * stack that has nothing else. */
static uint64_t jfr_pool_stack(struct jfr_pools *pools, const struct stack *stack)
{
    uint64_t key = stack ? stack->index + 1ULL : 0;
    /* Another stack will have a passing one's address, so each gets an entry and a key of its own.
     */
    if (stack_is_passing(stack)) {
        g_hash_table_remove(pools->of[JFR_CLASS_STACK_TRACE - JFR_CLASS_STRING].keys, stack);
        key += pools->passing_count++;
    }
    GString *entry = entry_begin(pools, JFR_CLASS_STACK_TRACE, stack, &key);
    if (!entry)
        return key;
    uint32_t code_frames = 0;
    bool is_cut = false;
    for (const struct stack *at = stack; at; at = at->caller) {
        code_frames += at->frame->function->kind != FUNCTION_ZONE;
        is_cut |= at->frame->function->kind == FUNCTION_CUT;
    }
    jfr_put_number(entry, is_cut);
    jfr_put_number(entry, code_frames > 0 ? code_frames : stack->depth);
    for (const struct stack *at = stack; at; at = at->caller) {
        if (code_frames == 0 || at->frame->function->kind != FUNCTION_ZONE)
            put_frame(entry, pools, at->frame);
    }
    return key;
}

static size_t jfr_pools_size_bytes(const struct jfr_pools *pools)
{
    size_t size_bytes = 0;
    for (int i = 0; i < POOL_COUNT; i++)
        size_bytes += pools->of[i].entries->len;
    return size_bytes;
}

/* Appends the record that holds the pools, and empties them. */
static void jfr_put_checkpoint(GString *bytes, struct jfr_pools *pools, int64_t time_ns)
{
    /* Readers refuse an empty pool. */
    int used_count = 0;
    for (int i = 0; i < POOL_COUNT; i++)
        used_count += pools->of[i].entries->len > 0;

    g_autoptr(GString) body = g_string_new(NULL);
    jfr_put_number(body, CHECKPOINT_RECORD);
    jfr_put_number(body, time_ns);
    jfr_put_number(body, 0); /* duration */
    jfr_put_number(body, 0); /* the distance to an earlier checkpoint */
    jfr_put_number(body, CHECKPOINT_FLUSH);
    jfr_put_number(body, used_count);
    for (int i = 0; i < POOL_COUNT; i++) {
        struct pool *pool = &pools->of[i];
        if (pool->entries->len == 0)
            continue;
        jfr_put_number(body, JFR_CLASS_STRING + i);
        jfr_put_number(body, g_hash_table_size(pool->keys));
        g_string_append_len(body, pool->entries->str, (gssize)pool->entries->len);
        g_string_truncate(pool->entries, 0);
        g_hash_table_remove_all(pool->keys);
    }
    jfr_put_record(bytes, body);
}

/* Chunks and events.
 *
 * The chunks' times follow each other without a gap, because readers add them up. A chunk ends at
 * the latest start among its events so far, so as in Java's own files an event can start before its
 * chunk does. */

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
