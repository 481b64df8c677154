/* The names of the figures are stored. */
#include "tool/fleet/agent/resume.h"

#include "tool/fleet/labels.h"
#include "tool/util/each.h"

#define STREAMS "streams"
#define RESIDENT "resident"
#define LEVEL "level " /* then its name; the figure has the bits of a double */
#define LABEL "label " /* then KEY=VALUE */

struct figure_name {
    char text[32];
};

static struct figure_name stream_figure(const char *figure, size_t stream)
{
    struct figure_name name;
    g_snprintf(name.text, sizeof name.text, "%s %zu", figure, stream);
    return name;
}

void resume_note_positions(GHashTable *baseline, const struct watch *watch)
{
    size_t i = 0;
    for (struct stream_position at; consumer_tell(watch_consumer(watch), i, &at); i++) {
        figures_set(baseline, stream_figure("block", i).text, at.number);
        figures_set(baseline, stream_figure("bytes", i).text, at.delivered_bytes);
        figures_set(baseline, stream_figure("events", i).text, at.events);
    }
    figures_set(baseline, STREAMS, i);
}

bool resume_seek(GHashTable *baseline, struct watch *watch)
{
    for (size_t i = 0; i < figures_get(baseline, STREAMS); i++) {
        struct stream_position at = {
            .number = figures_get(baseline, stream_figure("block", i).text),
            .delivered_bytes = (uint32_t)figures_get(baseline, stream_figure("bytes", i).text),
            .events = figures_get(baseline, stream_figure("events", i).text),
        };
        if (!consumer_seek(watch_consumer(watch), i, &at))
            break;
    }
    return g_hash_table_contains(baseline, STREAMS);
}

static gboolean is_label(void *name, G_GNUC_UNUSED void *value, G_GNUC_UNUSED void *unused)
{
    return g_str_has_prefix(name, LABEL);
}

static gboolean label_note(void *key, void *value, void *baseline)
{
    g_autofree char *name = g_strconcat(LABEL, key, "=", value, NULL);
    figures_set(baseline, name, true);
    return false;
}

void resume_note_levels(GHashTable *baseline, const struct levels *levels)
{
    g_hash_table_foreach_remove(baseline, is_label, NULL);
    g_tree_foreach(levels->labels, label_note, baseline);
    figures_set(baseline, RESIDENT, (uint64_t)levels->resident_bytes);
    TABLE_EACH(entry, levels->by_name) {
        g_autofree char *name = g_strconcat(LEVEL, entry.key, NULL);
        uint64_t bits;
        memcpy(&bits, entry.value, sizeof bits);
        figures_set(baseline, name, bits);
    }
}

void resume_restore_levels(GHashTable *baseline, struct levels *levels)
{
    levels->resident_bytes = (double)figures_get(baseline, RESIDENT);
    TABLE_EACH(entry, baseline) {
        uint64_t bits = GPOINTER_TO_SIZE(entry.value);
        if (g_str_has_prefix(entry.key, LEVEL))
            g_hash_table_insert(levels->by_name, g_strdup((char *)entry.key + strlen(LEVEL)),
                                g_memdup2(&bits, sizeof bits));
    }
}

GTree *resume_labels_new(GHashTable *baseline)
{
    g_autoptr(GTree) labels = labels_new();
    TABLE_EACH(entry, baseline) {
        if (!g_str_has_prefix(entry.key, LABEL))
            continue;
        const char *key = (char *)entry.key + strlen(LABEL);
        const char *equals = strchr(key, '=');
        if (equals)
            g_tree_insert(labels, g_strndup(key, equals - key), g_strdup(equals + 1));
    }
    return g_tree_nnodes(labels) > 0 ? g_steal_pointer(&labels) : NULL;
}
