/* Ids are given over the whole recording, so they are the same whatever the filters. */
#include "tool/export/firefox/ids.h"

#include <inttypes.h>

/* `uses` counts the holders of each id. */
static char *unique_id_new(GHashTable *uses, uint32_t id)
{
    guint earlier = GPOINTER_TO_UINT(g_hash_table_lookup(uses, GUINT_TO_POINTER(id)));
    earlier += earlier > 0 && earlier % 10 == 0; /* as a number, 123.10 would be 123.1 */
    g_hash_table_insert(uses, GUINT_TO_POINTER(id), GUINT_TO_POINTER(earlier + 1));
    return earlier ? g_strdup_printf("%u.%u", id, earlier) : g_strdup_printf("%u", id);
}

struct ids ids_new(const struct recording *recording)
{
    struct ids ids = {g_ptr_array_new_with_free_func(g_free),
                      g_ptr_array_new_with_free_func(g_free)};
    g_autoptr(GHashTable) uses = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        g_ptr_array_add(ids.pids, unique_id_new(uses, process->pid));
    }
    g_hash_table_remove_all(uses);
    for (guint i = 0; i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        g_ptr_array_add(ids.tids, thread->is_fiber ? g_strdup_printf("fiber %" PRIu64, thread->id)
                                                   : unique_id_new(uses, thread->tid));
    }
    return ids;
}

void ids_clear(struct ids *ids)
{
    g_ptr_array_unref(ids->pids);
    g_ptr_array_unref(ids->tids);
}
