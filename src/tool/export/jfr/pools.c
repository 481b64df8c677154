/* A function is a method, and its module the method's class. A process is a thread group. */
#include "tool/export/jfr/pools.h"

#include "tool/export/jfr/encode.h"
#include "tool/export/jfr/types.h"

enum {
    CHECKPOINT_RECORD = 1,
    CHECKPOINT_FLUSH = 1,
    POOL_COUNT = JFR_CLASS_STACK_TRACE - JFR_CLASS_STRING + 1,
    /* The keys that async-profiler's tools expect of frame types. */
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
};

struct jfr_pools *jfr_pools_new(void)
{
    struct jfr_pools *pools = g_new0(struct jfr_pools, 1);
    for (int i = 0; i < POOL_COUNT; i++)
        pools->of[i] = (struct pool){g_hash_table_new(NULL, NULL), g_string_new(NULL)};
    return pools;
}

void jfr_pools_free(struct jfr_pools *pools)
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
        *key = known;
        return NULL;
    }
    g_hash_table_insert(pool->keys, (void *)object, GSIZE_TO_POINTER(*key));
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

uint64_t jfr_pool_string(struct jfr_pools *pools, const char *text)
{
    return pool_text(pools, JFR_CLASS_STRING, text);
}

uint64_t jfr_pool_thread_state(struct jfr_pools *pools, const char *name)
{
    return pool_text(pools, JFR_CLASS_THREAD_STATE, name);
}

uint64_t jfr_pool_class(struct jfr_pools *pools, const char *name)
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

uint64_t jfr_pool_process(struct jfr_pools *pools, const struct process *process)
{
    uint64_t key = process ? process->index + 1 : 0;
    GString *entry = entry_begin(pools, JFR_CLASS_THREAD_GROUP, process, &key);
    if (!entry)
        return key;
    g_autofree char *name = g_strdup_printf("%s (pid %u)", process->name, process->pid);
    jfr_put_number(entry, 0); /* parent */
    jfr_put_text(entry, name);
    return key;
}

uint64_t jfr_pool_thread(struct jfr_pools *pools, const struct thread *thread)
{
    uint64_t key = thread ? thread->index + 1 : 0;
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
uint64_t jfr_pool_stack(struct jfr_pools *pools, const struct stack *stack)
{
    uint64_t key = stack ? stack->index + 1 : 0;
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

size_t jfr_pools_size_bytes(const struct jfr_pools *pools)
{
    size_t size_bytes = 0;
    for (int i = 0; i < POOL_COUNT; i++)
        size_bytes += pools->of[i].entries->len;
    return size_bytes;
}

void jfr_put_checkpoint(GString *bytes, struct jfr_pools *pools, int64_t time_ns)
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
