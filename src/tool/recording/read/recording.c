/* Opens a recording: one pass over its chunks for all but the events. */
#include "tool/recording/read/recording.h"

#include "common/settings/settings.h"
#include "common/settings/syntax.h"
#include "tool/recording/read/crashes.h"
#include "tool/recording/read/overlap.h"
#include "tool/recording/read/reader.h"
#include "tool/recording/read/stacks.h"
#include "tool/util/progress.h"
#include "tool/util/text.h"

#include <glib.h>

static struct process_image *image_of(struct reader *reader, const struct process_entry *entry)
{
    struct pool *pool = &reader->pool;
    bool is_new;
    struct timeline *timeline =
        POOL_INTERN(pool, struct timeline, &is_new, (uintptr_t)pool_text(pool, entry->boot_id),
                    entry->clock_kind, entry->machine);
    timeline->boot =
        POOL_INTERN(pool, struct boot, &is_new, (uintptr_t)pool_text(pool, entry->boot_id));
    void *key = GSIZE_TO_POINTER(entry->region_id);
    struct process_image *image = g_hash_table_lookup(reader->images_by_region, key);
    if (!image) {
        image = image_new(timeline, entry->region_id);
        image->index = reader->images->len;
        g_ptr_array_add(reader->images, image);
        g_hash_table_insert(reader->images_by_region, key, image);
    }
    return image;
}

static bool sections_load(struct reader *reader, struct cursor body)
{
    if (!sections_parse(&reader->sections, body))
        return false;
    if (reader->added.resolver)
        added_symbols_apply(&reader->added, &reader->sections);
    return true;
}

static bool add_chunk(struct reader *reader, struct cursor body)
{
    if (!sections_load(reader, body))
        return false;
    struct cursor section = sections_get(&reader->sections, SECTION_PROCESS);
    struct process_entry entry;
    if (!process_entry_get(&section, &entry))
        return false;
    struct process_image *image = image_of(reader, &entry);
    image_add_chunk(image, &reader->pool, reader->late_threads, &entry, &reader->sections);
    stacks_add_kernel_symbols(reader->stacks, image,
                              sections_get(&reader->sections, SECTION_CATALOGUE));
    struct chunk_place place = {.offset = reader->file.chunk_offset, .image = image};
    overlap_detect(image, &entry, &reader->sections, &place);
    image_rest(image);
    g_array_append_val(reader->chunks, place);
    return named_stacks_add(reader->stacks, image, &reader->sections) &&
           crashes_add_symbols(reader->stacks, image, &reader->sections) &&
           !reader->sections.is_damaged;
}

static bool add_chunks(struct reader *reader, GError **error)
{
    struct chunk_file *file = &reader->file;
    struct progress progress = progress_begin("Opening", file->size_bytes);
    GError *failure = NULL;
    for (struct cursor body; chunk_file_next(file, &body, &failure);) {
        if (!add_chunk(reader, body))
            file->damaged_bytes += body.left;
        progress_update(&progress, file->next_offset);
    }
    progress_end(&progress);
    if (failure)
        g_propagate_error(error, failure);
    return failure == NULL;
}

static bool account_for_damage(struct reader *reader, GError **error)
{
    const struct chunk_file *file = &reader->file;
    if (reader->chunks->len == 0)
        return fail(error, "%s is %s, and no part of it is whole; copy or record it again",
                    file->path, file->damaged_bytes > 0 ? "damaged" : "cut off");
    reader->recording.is_damaged |= file->damaged_bytes > 0 || file->cut_bytes > 0;
    if (file->damaged_bytes > 0)
        pool_notice(&reader->pool, "The file is damaged: the records in %s of it are left out.",
                    text_bytes(file->damaged_bytes).text);
    if (file->cut_bytes > 0)
        pool_notice(&reader->pool,
                    "The file is cut off: its last %s and whatever followed are left out.",
                    text_bytes(file->cut_bytes).text);
    return true;
}

static int64_t half_start(const struct process_image *image)
{
    return timeline_ns(image->timeline, image_draft_copy(image).entry.started.ticks);
}

static int compare_starts(const void *a, const void *b, void *starts_ns)
{
    int64_t left_ns = ((int64_t *)starts_ns)[(*(struct process_image *const *)a)->index];
    int64_t right_ns = ((int64_t *)starts_ns)[(*(struct process_image *const *)b)->index];
    return (left_ns > right_ns) - (left_ns < right_ns);
}

static void sort_by_start(GPtrArray *images)
{
    g_autofree int64_t *starts_ns = g_new(int64_t, images->len);
    for (guint i = 0; i < images->len; i++) {
        const struct process_image *image = images->pdata[i];
        starts_ns[i] = half_start(image);
        for (const struct process_image *half = image->outside; half; half = half->earlier)
            starts_ns[i] = MIN(starts_ns[i], half_start(half));
    }
    g_ptr_array_sort_with_data(images, compare_starts, starts_ns);
}

/* An outside half whose region the file lacks is a process by itself. */
static void join_half(struct process_image *image, GHashTable *by_region)
{
    struct process_entry entry = image_draft_copy(image).entry;
    struct process_image *inside =
        g_hash_table_lookup(by_region, GSIZE_TO_POINTER(entry.joined_region_id));
    if (!inside || inside->is_outside)
        return;
    image->inside = inside;
    struct process_image **link = &inside->outside;
    while (*link &&
           image_draft_copy(*link).entry.followed.monotonic_ns > entry.followed.monotonic_ns)
        link = &(*link)->earlier;
    image->earlier = *link;
    *link = image;
}

static void publish(struct reader *reader)
{
    struct process_image **images = (struct process_image **)reader->images->pdata;
    uint64_t start_unix_ns = UINT64_MAX;
    for (guint i = 0; i < reader->images->len; i++)
        start_unix_ns = MIN(start_unix_ns, images[i]->timeline->boot->first.unix_ns);
    reader->recording.start_unix_ns = start_unix_ns;

    for (guint i = 0; i < reader->images->len; i++) {
        struct image_draft draft = image_draft_copy(images[i]);
        if (!timeline_settle(images[i]->timeline, draft.entry.clock_kind, start_unix_ns))
            pool_notice(&reader->pool,
                        "The clock of %s was never measured, so its times are in ticks.",
                        draft.process.name);
        if (images[i]->is_outside)
            join_half(images[i], reader->images_by_region);
    }
    g_hash_table_remove_all(reader->images_by_region);
    sort_by_start(reader->images);
    for (guint i = 0; i < reader->images->len; i++) {
        images[i]->index = i;
        if (images[i]->inside)
            continue;
        image_publish(images[i], &reader->pool);
        crashes_publish(images[i], &reader->pool, reader->stacks);
        image_finish(images[i]);
    }
}

struct reader *reader_new(const struct resolver *resolver)
{
    struct reader *reader = g_new0(struct reader, 1);
    pool_init(&reader->pool, &reader->recording);
    reader->stacks = stacks_new(&reader->pool, resolver);
    reader->added.resolver = resolver && resolver->adds_to_stored ? resolver : NULL;
    reader->late_threads = late_threads_new();
    reader->chunks = g_array_new(false, false, sizeof(struct chunk_place));
    reader->images = g_ptr_array_new_with_free_func((GDestroyNotify)image_free);
    reader->images_by_region = g_hash_table_new(NULL, NULL);
    reader->summed_samples = g_array_new(false, false, sizeof(struct summed_sample));
    return reader;
}

struct recording *recording_open(const char *path, const struct resolver *resolver, GError **error)
{
    struct reader *reader = reader_new(resolver);
    if (!chunk_file_open(&reader->file, path, error) || !add_chunks(reader, error) ||
        !account_for_damage(reader, error) ||
        !late_threads_settle(reader->late_threads, &reader->pool, error) ||
        !overlap_settle(reader, error)) {
        recording_close(&reader->recording);
        return NULL;
    }
    publish(reader);
    return &reader->recording;
}

bool reader_load(struct reader *reader, const struct chunk_place *place, GError **error)
{
    struct cursor body;
    if (!chunk_file_reread(&reader->file, place->offset, &body, error))
        return false;
    if (!sections_load(reader, body))
        reader->sections.is_damaged = true;
    return true;
}

void recording_close(struct recording *recording)
{
    if (!recording)
        return;
    struct reader *reader = reader_of(recording);
    chunk_file_close(&reader->file);
    sections_free(&reader->sections);
    g_clear_pointer(&reader->shown, shown_stacks_free);
    added_symbols_clear(&reader->added);
    stacks_free(reader->stacks);
    late_threads_free(reader->late_threads);
    g_array_unref(reader->chunks);
    g_array_unref(reader->summed_samples);
    g_hash_table_destroy(reader->images_by_region);
    g_ptr_array_unref(reader->images);
    pool_clear(&reader->pool);
    g_free(reader);
}

const struct stack *recording_label_state(struct recording *recording, const struct stack *stack,
                                          const char *name)
{
    return stacks_label_state(reader_of(recording)->stacks, stack, name);
}

void recording_add_notice(struct recording *recording, const char *text)
{
    pool_notice(&reader_of(recording)->pool, "%s", text);
}

/* Item by item, so that a key from a later version hides nothing. */
uint64_t site_budget_ns(const struct process *process, const struct site *site)
{
    g_autofree struct settings *settings = g_new(struct settings, 1);
    settings_init(settings);
    const char *text = settings_item_find(process->settings);
    for (struct settings_item item; *text && !settings_item_read(&text, &item);
         text = settings_item_find(text)) {
        g_autofree char *source = g_strndup(item.source, item.source_length);
        char error[SETTINGS_ERROR_BYTES];
        if (g_str_equal(item.key, "budget"))
            settings_parse(settings, source, error);
    }
    const char *category = site->category->index != 0 ? site->category->name : "";
    return settings_for_site(settings, site->name, site->type ? site->type->name : "", category)
        .budget_ns;
}
