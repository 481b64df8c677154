/* Rebuilds each chunk of a recording as a raw one, and packs it again. */
#include "tool/recording/edit/edit.h"

#include "common/format/heap_peak.h"
#include "tool/recording/chunks/digest.h"
#include "tool/recording/chunks/record_filter.h"
#include "tool/recording/chunks/source_section.h"
#include "tool/recording/chunks/symbol_section.h"
#include "tool/recording/read/crashes.h"
#include "tool/recording/read/overlap.h"
#include "tool/recording/read/stacks.h"
#include "tool/recording/write/pack.h"
#include "tool/util/progress.h"

struct rewriting {
    struct editing editing;
    struct reader *reader;
    const struct resolver *resolver;
    FILE *stream;
    const struct chunk_place *place;
    bool is_images_last;
    struct range_set **events; /* by image index: those of its chunks so far; or NULL */
    struct coverage *coverage;
    struct packer *packer;
    struct buffer contents[SECTION_TAG_COUNT];
    struct buffer raw;
    struct buffer packed;
    bool has_written;
};

static struct cursor content_of(const struct buffer *buffer)
{
    return cursor_make(buffer->data, buffer->size);
}

static bool keeps_site_id(const struct editing *editing, uint64_t id)
{
    return editing_keeps_site(editing, by_id(editing->image->ids->sites, id));
}

/* A thread starts under its parent's name, which may be hidden. Only its last is ever shown. */
static const char *shown_name(void *state, uint64_t id)
{
    const struct editing *editing = state;
    const struct thread *thread = image_thread(editing->image, id);
    return thread && editing->edit->hides_threads ? thread->name : NULL;
}

static void edit_threads(struct editing *editing, struct cursor section, struct buffer *out)
{
    for (struct thread_entry entry; thread_entry_get(&section, &entry);) {
        const char *name = shown_name(editing, entry.id);
        if (name && cursor_has_more(&entry.name))
            entry.name = cursor_make(name, strlen(name));
        if (editing_keeps_thread_id(editing, entry.id))
            thread_entry_put(out, &entry);
    }
}

static void edit_open_zones(const struct editing *editing, struct cursor section,
                            struct buffer *out)
{
    for (struct open_zone_entry entry; open_zone_entry_get(&section, &entry);) {
        if (editing_keeps_thread_id(editing, entry.thread_id) &&
            keeps_site_id(editing, entry.site) &&
            timeline_ns(editing->image->timeline, entry.start_ticks) <= editing->edit->filter.to_ns)
            open_zone_entry_put(out, &entry);
    }
}

/* The name is what the path field of the call's marker would have been. */
static bool removes_wait_name(const struct edit *edit, struct cursor name)
{
    return edit->removals & REMOVE_PATHS || edit->dropped_sites ||
           (edit->removals & REMOVE_URLS && memmem(name.at, name.left, "://", 3)) ||
           (edit->dropped_fields && g_hash_table_contains(edit->dropped_fields, "path"));
}

static void edit_open_waits(const struct editing *editing, struct cursor section,
                            struct buffer *out)
{
    for (struct open_wait_entry entry; open_wait_entry_get(&section, &entry);) {
        if (removes_wait_name(editing->edit, entry.name))
            entry.name = cursor_make(NULL, 0);
        if (editing_keeps_waiter(editing, entry.thread_id, entry.fiber_id) &&
            editing_overlaps_ticks(editing, entry.start_ticks, entry.seen_ticks))
            open_wait_entry_put(out, &entry);
    }
}

static void edit_totals(const struct editing *editing, struct cursor section, struct buffer *out)
{
    for (struct total_entry entry; total_entry_get(&section, &entry);) {
        if (keeps_site_id(editing, entry.site))
            total_entry_put(out, &entry);
    }
}

static bool keeps_whole_heap(const struct editing *editing)
{
    const struct edit *edit = editing->edit;
    const struct process *process = image_process(editing->image);
    const struct recording *recording = editing->recording;
    for (guint i = 0; edit->filter.threads && i < recording->threads->len; i++) {
        const struct thread *thread = recording->threads->pdata[i];
        if (thread->process == process && !editing_keeps_thread(editing, thread))
            return false;
    }
    for (guint i = 0; i < editing->image->ids->sites->len; i++) {
        const struct site *site = editing->image->ids->sites->pdata[i];
        if (site && g_str_equal(site->name, HEAP_ALLOC_NAME) && !editing_keeps_site(editing, site))
            return false;
    }
    return edit->filter.from_ns <= process->start_ns && edit->filter.to_ns >= process->end_ns &&
           !(edit->dropped_fields && g_hash_table_contains(edit->dropped_fields, "allocator"));
}

/* These totals know no threads or times. Without them a reader adds up the markers that are kept.
 */
static void edit_heap(const struct editing *editing, struct cursor section, struct buffer *out)
{
    if (!cursor_has_more(&section) || !keeps_whole_heap(editing))
        return;
    for (struct heap_entry entry; heap_entry_get(&section, &entry);)
        heap_entry_put(out, &entry);
}

static void edit_heap_peaks(const struct editing *editing, struct cursor section,
                            struct buffer *out)
{
    if (!cursor_has_more(&section) || !keeps_whole_heap(editing))
        return;
    for (struct heap_peak_entry entry; heap_peak_entry_get(&section, &entry);)
        heap_peak_entry_put(out, &entry);
}

static void put_empty_blocks(void *out, uint32_t stream, uint64_t begin, uint64_t end)
{
    while (begin < end) {
        struct stored_block block = {
            .events_before = begin, .stream = stream, .event_count = MIN(end - begin, UINT16_MAX)};
        buffer_put(out, &block, sizeof block);
        begin += block.event_count;
    }
}

/* Empty blocks say which events the input had, so that no reader takes removed ones for lost. */
static void edit_blocks(struct rewriting *rewriting, struct buffer *out)
{
    struct editing *editing = &rewriting->editing;
    struct cursor blocks = sections_blocks(&rewriting->reader->sections);
    record_filter_apply(coverage_deduplicate(rewriting->coverage, rewriting->place, blocks),
                        (struct record_filter){editing, edit_records_keep, shown_name}, out);

    struct range_set **events = &rewriting->events[editing->image->index];
    *events = *events ?: range_set_new();
    for (struct stored_block block; cursor_copy(&blocks, &block, sizeof block);) {
        cursor_take(&blocks, block.data_bytes);
        overlap_add_events(*events, &block);
    }
    if (rewriting->is_images_last)
        range_set_each(*events, put_empty_blocks, out);
}

/* There is no default, so that a new section cannot get past a scrub unexamined. */
static void edit_section(struct rewriting *rewriting, enum section_tag tag, struct buffer *out)
{
    struct editing *editing = &rewriting->editing;
    struct sections *sections = &rewriting->reader->sections;
    switch (tag) {
    case SECTION_PROCESS:
        edit_process(editing, sections_get(sections, tag), out);
        break;
    case SECTION_CATALOGUE:
        edit_catalogue(editing, sections_get(sections, tag), out);
        break;
    case SECTION_THREADS:
        edit_threads(editing, sections_get(sections, tag), out);
        break;
    case SECTION_OPEN_ZONES:
        edit_open_zones(editing, sections_get(sections, tag), out);
        break;
    case SECTION_OPEN_WAITS:
        edit_open_waits(editing, sections_get(sections, tag), out);
        break;
    case SECTION_HEAP:
        edit_heap(editing, sections_get(sections, tag), out);
        break;
    case SECTION_HEAP_PEAKS:
        edit_heap_peaks(editing, sections_get(sections, tag), out);
        break;
    case SECTION_FAULTS:
        edit_faults(editing, sections_get(sections, tag), out);
        break;
    case SECTION_TOTALS:
        edit_totals(editing, sections_get(sections, tag), out);
        break;
    case SECTION_TRIGGER:
        edit_trigger(editing, sections_get(sections, tag), out);
        break;
    case SECTION_BLOCKS:
        edit_blocks(rewriting, out);
        break;
    /* These are made anew. */
    case SECTION_NOTICES:
    case SECTION_SPAN:
    case SECTION_RECORDS:
    case SECTION_ZONES:
    case SECTION_SAMPLES:
    case SECTION_SYMBOLS:
    case SECTION_MISSING_MODULES:
    case SECTION_UNREAD_MODULES:
    case SECTION_SOURCES:
    case SECTION_TAG_COUNT:
        break;
    }
}

static void copy_unread_modules(struct cursor section, bool removes_paths, struct buffer *out)
{
    uint64_t module_id;
    for (const char *reason; unread_module_get(&section, &module_id, &reason);) {
        g_autofree char *shortened = removes_paths ? edit_without_directories(reason) : NULL;
        unread_module_put(out, module_id, shortened ?: reason);
    }
}

/* Only frames that are still used keep their names. A raw chunk gets its names here. */
static void edit_symbols(struct rewriting *rewriting)
{
    struct sections *sections = &rewriting->reader->sections;
    struct buffer *contents = rewriting->contents;
    g_autoptr(GHashTable) frames = g_hash_table_new(number_hash, NULL);
    struct buffer scratch = {0};
    digest_blocks(content_of(&contents[SECTION_BLOCKS]), &scratch, frames);
    waits_collect_frames(content_of(&contents[SECTION_OPEN_WAITS]), frames);
    heap_totals_collect_frames(content_of(&contents[SECTION_HEAP]), frames);
    crashes_collect_frames(content_of(&contents[SECTION_FAULTS]), frames);
    named_stacks_collect_frames(content_of(&contents[SECTION_CATALOGUE]), frames);

    struct cursor missing = sections_get(sections, SECTION_MISSING_MODULES);
    buffer_put(&contents[SECTION_MISSING_MODULES], missing.at, missing.left);
    struct cursor symbols = sections_get(sections, SECTION_SYMBOLS);
    struct cursor unread = sections_get(sections, SECTION_UNREAD_MODULES);
    struct buffer new_unread = {0};
    bool is_raw = !cursor_has_more(&symbols);
    if (is_raw && rewriting->resolver) {
        scratch.size = 0;
        symbol_section_write(frames, sections_get(sections, SECTION_CATALOGUE), NULL,
                             rewriting->resolver, &scratch, &contents[SECTION_MISSING_MODULES],
                             &new_unread);
        symbols = content_of(&scratch);
        unread = content_of(&new_unread);
    }
    bool removes_paths = rewriting->editing.edit->removals & REMOVE_PATHS;
    symbol_section_copy(symbols, frames, removes_paths ? edit_without_directories : NULL,
                        &contents[SECTION_SYMBOLS]);
    copy_unread_modules(unread, removes_paths, &contents[SECTION_UNREAD_MODULES]);
    struct source_origins origins = {sections_get(sections, SECTION_CATALOGUE),
                                     sections_get(sections, SECTION_SOURCES),
                                     is_raw ? rewriting->resolver : NULL, false};
    if (!removes_paths)
        source_section_write(content_of(&contents[SECTION_SYMBOLS]), &origins,
                             &contents[SECTION_SOURCES]);
    contents[SECTION_SYMBOLS].failed |= scratch.failed || new_unread.failed;
    buffer_free(&new_unread);
    buffer_free(&scratch);
}

static bool write_contents(struct rewriting *rewriting, GError **error)
{
    chunk_begin(&rewriting->raw);
    for (enum section_tag tag = 0; tag < SECTION_TAG_COUNT; tag++)
        section_put(&rewriting->raw, tag, &rewriting->contents[tag]);
    if (!packer_pack(rewriting->packer, &rewriting->raw, &rewriting->packed))
        return fail(error, "cannot rewrite a chunk: out of memory, or over the limit of 128 MiB");
    fwrite(rewriting->packed.data, 1, rewriting->packed.size, rewriting->stream);
    rewriting->has_written = true;
    return true;
}

/* An image's last chunk has its totals and its fate, so it stays even without records. */
static bool rewrite_chunk(struct rewriting *rewriting, const struct chunk_place *place,
                          bool is_images_last, GError **error)
{
    struct reader *reader = rewriting->reader;
    if (!reader_load(reader, place, error))
        return false;
    rewriting->place = place;
    rewriting->is_images_last = is_images_last;
    rewriting->editing.image = place->image;
    for (enum section_tag tag = 0; tag < SECTION_TAG_COUNT; tag++) {
        rewriting->contents[tag].size = 0;
        edit_section(rewriting, tag, &rewriting->contents[tag]);
    }
    if (rewriting->contents[SECTION_BLOCKS].size == 0 &&
        rewriting->contents[SECTION_TRIGGER].size == 0 && !is_images_last &&
        !reader->sections.is_damaged)
        return true;

    edit_symbols(rewriting);
    if (reader->sections.is_damaged)
        pool_notice(&reader->pool, "Some records are damaged and are left out.");
    if (reader->sections.is_damaged || !rewriting->has_written)
        edit_notices(&rewriting->editing, &rewriting->contents[SECTION_NOTICES]);
    return write_contents(rewriting, error);
}

static bool rewrite_chunks(struct rewriting *rewriting, GError **error)
{
    const GArray *chunks = rewriting->reader->chunks;
    const struct chunk_place *places = (const struct chunk_place *)chunks->data;
    g_autofree guint *last_chunks = g_new0(guint, rewriting->reader->images->len);
    for (guint i = 0; i < chunks->len; i++)
        last_chunks[places[i].image->index] = i;

    const bool *processes = rewriting->editing.edit->processes;
    struct progress progress = progress_begin("Writing", chunks->len);
    bool is_written = true;
    for (guint i = 0; is_written && i < chunks->len && !ferror(rewriting->stream); i++) {
        uint32_t process = places[i].image->process->index;
        progress_update(&progress, i);
        if (!processes || processes[process])
            is_written = rewrite_chunk(rewriting, &places[i],
                                       last_chunks[places[i].image->index] == i, error);
    }
    progress_end(&progress);
    return is_written;
}

bool edit_write(struct recording *recording, const struct edit *edit,
                const struct resolver *resolver, FILE *stream, GError **error)
{
    g_autoptr(GHashTable) outer_times = g_hash_table_new(number_hash, NULL);
    g_autoptr(GHashTable) kept_objects = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) hidden_names = g_hash_table_new(NULL, NULL);
    struct rewriting rewriting = {
        .editing = {.recording = recording,
                    .edit = edit,
                    .outer_times = outer_times,
                    .kept_objects = kept_objects,
                    .hidden_names = hidden_names},
        .reader = reader_of(recording),
        .resolver = resolver,
        .stream = stream,
        .events = g_new0(struct range_set *, reader_of(recording)->images->len),
        .coverage = coverage_new(COVERAGE_KEEPS_GAPS),
        .packer = packer_new(NULL),
    };
    edit_names_prepare(&rewriting.editing);
    bool is_written =
        edit_records_prepare(&rewriting.editing, error) && rewrite_chunks(&rewriting, error);

    for (size_t tag = 0; tag < SECTION_TAG_COUNT; tag++)
        buffer_free(&rewriting.contents[tag]);
    buffer_free(&rewriting.editing.fields);
    buffer_free(&rewriting.raw);
    buffer_free(&rewriting.packed);
    for (guint i = 0; i < rewriting.reader->images->len; i++)
        g_clear_pointer(&rewriting.events[i], range_set_free);
    g_free((void *)rewriting.events);
    packer_free(rewriting.packer);
    coverage_free(rewriting.coverage);
    return is_written;
}
