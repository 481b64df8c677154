/* Rebuilds the text that a chunk has outside its records: names, identity and notices. */
#include "common/format/fault.h"
#include "common/format/trigger.h"
#include "tool/recording/edit/edit.h"

#define REMOVED "(removed)"

static void note_thread(struct editing *editing, const struct thread *thread)
{
    bool hides = editing->edit->hides_threads;
    if (!editing_keeps_thread(editing, thread)) {
        if (hides && thread->name != thread->process->name)
            g_hash_table_add(editing->hidden_names, (char *)thread->name);
    } else if (!hides || !thread->parent || editing_keeps_thread(editing, thread->parent)) {
        g_hash_table_add(editing->kept_objects, (void *)thread->creating_stack);
    }
}

void edit_names_prepare(struct editing *editing)
{
    const struct recording *recording = editing->recording;
    for (guint i = 0; i < recording->threads->len; i++)
        note_thread(editing, recording->threads->pdata[i]);
    for (guint i = 0; i < recording->sites->len; i++) {
        const struct site *site = recording->sites->pdata[i];
        if (editing_keeps_site(editing, site))
            g_hash_table_add(editing->kept_objects, (void *)site->type);
        else
            g_hash_table_add(editing->hidden_names, (char *)site->name);
    }
}

static bool is_kept(const struct editing *editing, const void *object)
{
    return object && g_hash_table_contains(editing->kept_objects, object);
}

static struct cursor path_edit(const struct editing *editing, struct cursor path)
{
    const uint8_t *slash = memrchr(path.at, '/', path.left);
    if (slash && editing->edit->removals & REMOVE_PATHS)
        cursor_take(&path, (size_t)(slash + 1 - path.at));
    return path;
}

static void put_terminated(struct buffer *out, struct cursor text)
{
    buffer_put(out, text.at, text.left);
    buffer_put(out, "", 1);
}

static struct cursor next_string(struct cursor *content)
{
    const char *string = cursor_string(content);
    return cursor_make(string, strlen(string));
}

/* Copies an entry's struct and its first strings, and returns the string after them. */
static struct cursor copy_start(struct cursor content, size_t struct_bytes, int string_count,
                                struct buffer *out)
{
    struct cursor start = cursor_take(&content, struct_bytes);
    buffer_put(out, start.at, start.left);
    for (int i = 0; i < string_count; i++)
        put_terminated(out, next_string(&content));
    return next_string(&content);
}

/* Samples may still have a dropped zone among their frames, so it leaves a blank. */
static void put_site(const struct editing *editing, const struct name_entry *name,
                     struct buffer *out)
{
    const struct site *site = by_id(editing->image->ids->sites, name->id);
    if (editing_keeps_site(editing, site)) {
        put_terminated(
            out, path_edit(editing, copy_start(name->content, sizeof(struct site_entry), 3, out)));
    } else if (site && (site->kind == SITE_ZONE || site->kind == SITE_TOTAL)) {
        buffer_put(out, &(struct site_entry){.kind = SITE_ZONE}, sizeof(struct site_entry));
        buffer_put(out, REMOVED "\0\0\0", sizeof REMOVED + 3);
    }
}

static void put_field(const struct editing *editing, struct cursor content, struct buffer *out)
{
    struct cursor text = copy_start(content, sizeof(struct field_entry), 2, out);
    struct field_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    bool is_removed =
        (text.left > 0 && editing_removes_format(editing, entry.format)) ||
        (editing->edit->removals & REMOVE_URLS && memmem(text.at, text.left, "://", 3));
    put_terminated(out, is_removed ? cursor_make(REMOVED, strlen(REMOVED)) : text);
}

/* The ids of the fields of the types that are kept. */
static GHashTable *used_fields_new(const struct editing *editing, struct cursor catalogue)
{
    GHashTable *ids = g_hash_table_new(NULL, NULL);
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (name.kind != CATALOGUE_TYPE ||
            !is_kept(editing, by_id(editing->image->ids->types, name.id)))
            continue;
        struct type_entry type;
        cursor_copy(&name.content, &type, sizeof type);
        for (uint32_t i = 0, id; i < type.field_count && cursor_copy(&name.content, &id, sizeof id);
             i++)
            g_hash_table_add(ids, GUINT_TO_POINTER(id));
    }
    return ids;
}

static bool keeps_settings(const struct edit *edit)
{
    return !(edit->removals & (REMOVE_COMMANDS | REMOVE_PATHS) || edit->hides_threads ||
             edit->dropped_sites);
}

/* Leaves `out` empty to drop the entry. */
static void put_content(const struct editing *editing, const struct name_entry *name,
                        GHashTable *used_fields, struct buffer *out)
{
    const struct process_image *image = editing->image;
    struct cursor content = name->content;
    switch ((enum catalogue_kind)name->kind) {
    case CATALOGUE_SITE:
        put_site(editing, name, out);
        break;
    case CATALOGUE_MODULE:
        put_terminated(
            out, path_edit(editing, copy_start(content, sizeof(struct module_entry), 0, out)));
        break;
    case CATALOGUE_INTERPRETED_FILE:
        put_terminated(
            out,
            path_edit(editing, copy_start(content, sizeof(struct interpreted_file_entry), 0, out)));
        break;
    case CATALOGUE_INTERPRETER:
    case CATALOGUE_INTERPRETED_FUNCTION:
        buffer_put(out, content.at, content.left);
        break;
    case CATALOGUE_STACK:
    case CATALOGUE_TYPE:
        if (is_kept(editing,
                    by_id(name->kind == CATALOGUE_TYPE ? image->ids->types : image->extras->stacks,
                          name->id)))
            buffer_put(out, content.at, content.left);
        break;
    case CATALOGUE_FIELD:
        if (g_hash_table_contains(used_fields, GSIZE_TO_POINTER(name->id)))
            put_field(editing, content, out);
        break;
    case CATALOGUE_CALLBACK:
    case CATALOGUE_THREAD_PATTERN:
        if (keeps_settings(editing->edit))
            buffer_put(out, content.at, content.left);
        break;
    case CATALOGUE_KERNEL_FUNCTION: /* the symbols have those that are still used */
    case CATALOGUE_NOTICE:          /* edit_notices() has them all */
    case CATALOGUE_KIND_COUNT:
        break;
    }
}

void edit_catalogue(const struct editing *editing, struct cursor catalogue, struct buffer *out)
{
    g_autoptr(GHashTable) used_fields = used_fields_new(editing, catalogue);
    struct buffer content = {0};
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        content.size = 0;
        put_content(editing, &name, used_fields, &content);
        name.content = cursor_make(content.data, content.size);
        if (content.size > 0)
            name_entry_put(out, &name);
    }
    out->failed |= content.failed;
    buffer_free(&content);
}

/* Other settings can hold paths, and the names of threads and sites. */
static char *plain_settings_new(struct cursor settings)
{
    static const char *const PLAIN[] = {"rate=", "size=", "wall=", "totals="};
    g_autofree char *text = g_strndup((const char *)settings.at, settings.left);
    g_auto(GStrv) items = g_strsplit(text, ",", -1);
    GString *kept = g_string_new(NULL);
    for (size_t i = 0; i < G_N_ELEMENTS(PLAIN); i++) {
        char **item = items;
        while (*item && !g_str_has_prefix(*item, PLAIN[i]))
            item++;
        if (*item)
            g_string_append_printf(kept, "%s%s", kept->len ? "," : "", *item);
    }
    return g_string_free(kept, false);
}

/* Each chunk says what all of its image's do, since an edit can drop some. */
static void cut_carry(const struct process_image *image, struct process_entry *entry)
{
    entry->cut_from_ns = image->extras->cut.from_ns;
    entry->cut_to_ns = image->extras->cut.to_ns;
    entry->is_cut_to_threads = image->extras->cut.picks_threads;
    memcpy(entry->cut_loss, image->extras->cut.loss, sizeof entry->cut_loss);
}

static void cut_narrow(const struct editing *editing, struct process_entry *entry)
{
    const struct process_image *image = editing->image;
    const struct filter *filter = &editing->edit->filter;
    if (filter->from_ns != INT64_MIN)
        entry->cut_from_ns =
            MAX(entry->cut_from_ns, timeline_to_monotonic(image->timeline, filter->from_ns));
    if (filter->to_ns != INT64_MAX)
        entry->cut_to_ns = MIN(entry->cut_to_ns ?: UINT64_MAX,
                               timeline_to_monotonic(image->timeline, filter->to_ns));
    entry->is_cut_to_threads |= editing->edit->picks_threads;
    entry->lists_names = false;
    for (guint i = 0; i < image->extras->losses->len; i++) {
        const struct loss *loss = image->extras->losses->pdata[i];
        if (loss->thread && !editing_keeps_thread(editing, loss->thread))
            entry->cut_loss[loss->cause] += loss->records;
    }
}

void edit_process(const struct editing *editing, struct cursor section, struct buffer *out)
{
    const struct edit *edit = editing->edit;
    struct process_entry entry;
    if (!process_entry_get(&section, &entry))
        return;
    g_autofree char *settings = plain_settings_new(entry.settings);
    if (!keeps_settings(edit))
        entry.settings = cursor_make(settings, strlen(settings));
    if (edit->removals & REMOVE_COMMANDS)
        entry.command = cursor_make(NULL, 0);
    if (edit->removals & REMOVE_HOST) {
        entry.host = cursor_make(NULL, 0);
        entry.uid = 0;
    }
    entry.executable = path_edit(editing, entry.executable);
    if (edit->filter.from_ns > editing->image->process->start_ns) {
        uint64_t from_ticks = timeline_ticks(editing->image->timeline, edit->filter.from_ns);
        entry.window_ticks = MAX(entry.window_ticks, from_ticks);
        entry.after_ticks = MAX(entry.after_ticks, from_ticks);
    }
    cut_carry(editing->image, &entry);
    if (edit->is_cut)
        cut_narrow(editing, &entry);
    process_entry_put(out, &entry);
}

static char *replace_new(const char *text, const char *pattern, const char *replacement)
{
    g_autoptr(GRegex) regex = g_regex_new(pattern, G_REGEX_RAW, 0, NULL);
    char *replaced =
        regex ? g_regex_replace_literal(regex, text, -1, 0, replacement, 0, NULL) : NULL;
    return replaced ?: g_strdup(REMOVED);
}

/* A directory's name may have spaces, so all up to the last slash goes. */
char *edit_without_directories(const char *text)
{
    return strchr(text, '/') ? replace_new(text, "(?s)(?<![\\w/])/[^\\s/].*/", "") : g_strdup(text);
}

static char *sentence_new(const struct editing *editing, const char *original)
{
    unsigned removals = editing->edit->removals;
    g_autofree char *unlinked = removals & REMOVE_URLS
                                    ? replace_new(original, "(?<!\\S)\\S*://\\S*", REMOVED)
                                    : g_strdup(original);
    char *text = removals & REMOVE_PATHS ? edit_without_directories(unlinked) : g_strdup(unlinked);
    GHashTableIter names;
    g_hash_table_iter_init(&names, editing->hidden_names);
    for (void *name; g_hash_table_iter_next(&names, &name, NULL);) {
        if (!*(char *)name || !strstr(text, name))
            continue;
        g_autofree char *before = text;
        g_autofree char *escaped = g_regex_escape_string(name, -1);
        g_autofree char *pattern = g_strdup_printf("(?<!\\w)%s(?!\\w)", escaped);
        text = replace_new(before, pattern, REMOVED);
    }
    return text;
}

void edit_trigger(const struct editing *editing, struct cursor section, struct buffer *out)
{
    struct trigger_entry entry;
    if (!trigger_entry_get(&section, &entry))
        return;
    const struct thread *thread = image_thread(editing->image, entry.thread_id);
    int64_t time_ns = timeline_ns(editing->image->timeline, entry.ticks);
    if (!editing_overlaps_window(editing, time_ns, time_ns) ||
        (thread && !editing_keeps_thread(editing, thread)))
        return;
    g_autofree char *original = g_strndup((const char *)entry.reason.at, entry.reason.left);
    g_autofree char *reason = sentence_new(editing, original);
    entry.reason = cursor_make(reason, strlen(reason));
    trigger_entry_put(out, &entry);
}

/* Registers can hold any of the program's data, so every scrub takes them out. */
void edit_faults(const struct editing *editing, struct cursor section, struct buffer *out)
{
    const struct edit *edit = editing->edit;
    bool is_scrub =
        edit->removals || edit->hides_threads || edit->dropped_sites || edit->dropped_fields;
    for (struct fault_entry entry; fault_entry_get(&section, &entry);) {
        const struct thread *thread = image_thread(editing->image, entry.facts.thread_id);
        if (timeline_ns(editing->image->timeline, entry.facts.ticks) > edit->filter.to_ns ||
            (thread && !editing_keeps_thread(editing, thread)))
            continue;
        g_autofree char *original = g_strndup((const char *)entry.message.at, entry.message.left);
        g_autofree char *message = sentence_new(editing, original ?: "");
        bool drops_message =
            edit->dropped_fields && g_hash_table_contains(edit->dropped_fields, "cause");
        entry.message = cursor_make(message, drops_message ? 0 : strlen(message));
        if (is_scrub)
            entry.registers = cursor_make(NULL, 0);
        if (edit->removals & REMOVE_HOST)
            entry.facts.sender_uid = 0;
        fault_entry_put(out, &entry);
    }
}

void edit_notices(const struct editing *editing, struct buffer *out)
{
    const GPtrArray *notices = editing->recording->notices;
    for (guint i = 0; i < notices->len; i++) {
        g_autofree char *text = sentence_new(editing, notices->pdata[i]);
        buffer_put_string(out, text);
    }
    if (editing->edit->notice)
        buffer_put_string(out, editing->edit->notice);
}
