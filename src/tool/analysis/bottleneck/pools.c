#include "tool/analysis/bottleneck/pools.h"

#include "tool/analysis/frames.h"

#include <string.h>

enum {
    NAMES_MAX = 4 /* in a label */
};

static const struct function *outermost_user_function(const struct stack *stack)
{
    const struct function *function = NULL;
    for (; (stack = stack_user_caller(stack)) != NULL;)
        function = stack->frame->function;
    return function && function->kind == FUNCTION_NATIVE ? function : NULL;
}

const struct function **start_routines_find(const struct wait_graph *graph)
{
    const struct function **routines =
        g_new0(const struct function *, graph->recording->threads->len + 1);
    for (guint i = 0; i < graph->samples->len; i++) {
        const struct graph_sample *sample = &g_array_index(graph->samples, struct graph_sample, i);
        if (!routines[sample->thread])
            routines[sample->thread] =
                outermost_user_function(&(struct stack){.caller = sample->stack});
    }
    return routines;
}

/* With `*` for each number. */
static void append_stem(GString *text, const char *name)
{
    for (; *name; name++) {
        if (!g_ascii_isdigit(*name))
            g_string_append_c(text, *name);
        else if (!g_ascii_isdigit(name[1]))
            g_string_append_c(text, '*');
    }
}

/* Without the module, which one recording can know by two names. */
static guint function_hash(const struct function *function)
{
    const char *offset = function->is_named ? NULL : strrchr(function->name, '+');
    return g_str_hash(offset ?: function->name);
}

static char *pool_key(const struct thread *thread, const struct function *routine)
{
    guint creators = 0;
    for (const struct stack *at = thread->creating_stack; at; at = at->caller)
        creators = creators * 8191 + function_hash(at->frame->function);
    GString *key = g_string_new(NULL);
    g_string_printf(key, "%u %d %u %u ", g_str_hash(thread->process->command), thread->is_main,
                    routine && !thread->is_main ? function_hash(routine) : 0, creators);
    append_stem(key, thread->name);
    return g_string_free(key, false);
}

guint *pools_find(const struct recording *recording, const struct function *const *routines)
{
    guint *pools = g_new(guint, recording->threads->len + 1);
    g_autoptr(GHashTable) firsts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < recording->threads->len; i++) {
        char *key = pool_key(recording->threads->pdata[i], routines[i]);
        const struct thread *first =
            g_hash_table_lookup(firsts, key) ?: recording->threads->pdata[i];
        g_hash_table_insert(firsts, key, (void *)first);
        pools[i] = first->index;
    }
    return pools;
}

/* A thread that was never named has its creator's name, and its start routine says more. */
static const char *name_of(const struct thread *thread, const struct function *const *routines)
{
    const struct function *routine = routines[thread->index];
    bool is_inherited = !thread->is_main && g_str_has_prefix(thread->process->name, thread->name);
    bool is_telling = routine && routine->is_named && !strchr(routine->name, '{'); /* a closure */
    return is_inherited && is_telling ? routine->name : thread->name;
}

char *threads_label(const GPtrArray *threads, const struct function *const *routines)
{
    const struct thread *first = threads->pdata[0];
    if (threads->len == 1)
        return g_strdup_printf("%s (%s%u)", name_of(first, routines),
                               first->is_main ? "main, " : "", first->tid);
    g_autoptr(GPtrArray) stems = g_ptr_array_new_with_free_func(g_free);
    bool are_same = true;
    for (guint i = 0; i < threads->len && stems->len <= NAMES_MAX; i++) {
        const char *name = name_of(threads->pdata[i], routines);
        are_same &= g_str_equal(name, name_of(first, routines));
        g_autoptr(GString) stem = g_string_new(NULL);
        append_stem(stem, name);
        if (!g_ptr_array_find_with_equal_func(stems, stem->str, g_str_equal, NULL))
            g_ptr_array_add(stems, g_strdup(stem->str));
    }
    GString *label = g_string_new(are_same ? name_of(first, routines) : stems->pdata[0]);
    for (guint i = 1; i < stems->len; i++)
        g_string_append_printf(label, ", %s", i < NAMES_MAX ? (char *)stems->pdata[i] : "…");
    bool are_main = first->is_main && ((const struct thread *)threads->pdata[1])->is_main;
    g_string_append_printf(label, " (%u %s)", threads->len, are_main ? "processes" : "threads");
    return g_string_free(label, false);
}
