#include "tool/recording/read/image.h"

#include "common/format/fault.h"
#include "common/format/percentile.h"
#include "common/region/state_dump.h"
#include "tool/recording/chunks/digest.h"
#include "tool/recording/chunks/source_section.h"
#include "tool/recording/chunks/symbol_section.h"
#include "tool/recording/read/interpreted.h"
#include "tool/recording/read/pool.h"

/* Each chunk of a snapshot repeats its trigger. */
struct known_trigger {
    struct trigger trigger;
    struct trigger_entry entry; /* without its text */
};

/* Takes in a chunk's SECTION_TRIGGER. */
static void triggers_add(struct process_image *image, struct pool *pool, struct cursor section)
{
    struct trigger_entry entry;
    if (!trigger_entry_get(&section, &entry))
        return;
    bool is_new;
    struct known_trigger *known =
        POOL_INTERN(pool, struct known_trigger, &is_new, (uintptr_t)image, entry.kind, entry.ticks);
    if (is_new)
        g_ptr_array_add(image_extras(image)->triggers, known);
    entry.to_ticks = MAX(entry.to_ticks, known->entry.to_ticks);
    known->entry = entry;
    known->trigger.reason = pool_text(pool, entry.reason);
}

/* For after the image's threads are published. */
static void triggers_publish(struct process_image *image, struct pool *pool)
{
    for (guint i = 0; i < image->extras->triggers->len; i++) {
        struct known_trigger *known = image->extras->triggers->pdata[i];
        const struct trigger_entry *entry = &known->entry;
        const struct site *site = by_id(image->ids->sites, entry->site);
        bool is_known = entry->kind == TRIGGER_BUDGET ? site != NULL : entry->kind < TRIGGER_BUDGET;
        known->trigger = (struct trigger){
            .process = image->process,
            .kind = is_known ? entry->kind : TRIGGER_UNKNOWN,
            .time_ns = timeline_ns(image->timeline, entry->ticks),
            .from_ns = timeline_ns(image->timeline, entry->from_ticks),
            .to_ns = timeline_ns(image->timeline, entry->to_ticks),
            .skipped = entry->skipped,
            .thread = image_thread(image, entry->thread_id),
            .reason = known->trigger.reason,
            .signal = (int)(entry->signal & 0x7f),
            .site = site,
            .zone_start_ns = site ? timeline_ns(image->timeline, entry->zone_start_ticks) : 0,
            .budget_ns = entry->budget_ns,
            .was_running = entry->was_running,
        };
        g_ptr_array_add(pool->recording->triggers, &known->trigger);
    }
}

static GPtrArray no_objects;
static const struct image_extras NO_EXTRAS = {
    .stacks = &no_objects, .triggers = &no_objects, .losses = &no_objects};

struct image_extras *image_extras(struct process_image *image)
{
    if (image->extras == &NO_EXTRAS) {
        struct image_extras *extras = g_new0(struct image_extras, 1);
        extras->stacks = g_ptr_array_new();
        extras->triggers = g_ptr_array_new();
        extras->losses = g_ptr_array_new();
        image->extras = extras;
    }
    return (struct image_extras *)image->extras;
}

static void extras_free(struct image_extras *extras)
{
    g_ptr_array_unref(extras->stacks);
    g_ptr_array_unref(extras->triggers);
    g_ptr_array_unref(extras->losses);
    g_clear_pointer(&extras->interpreted, interpreted_names_free);
    g_clear_pointer(&extras->folded, folded_ids_free);
    g_clear_pointer(&extras->loss_histories, g_hash_table_destroy);
    g_clear_pointer(&extras->events, range_set_free);
    g_clear_pointer(&extras->unwindowed, range_set_free);
    buffer_free(&extras->open_zones);
    buffer_free(&extras->open_waits);
    buffer_free(&extras->heap);
    buffer_free(&extras->heap_peaks);
    buffer_free(&extras->faults);
    g_free(extras);
}

struct image_draft image_draft_copy(const struct process_image *image)
{
    if (image->draft)
        return *image->draft;
    struct image_draft draft;
    packed_read(image->packed_draft, &draft, sizeof draft);
    return draft;
}

struct image_draft *image_draft(struct process_image *image)
{
    if (!image->draft) {
        image->draft = g_new(struct image_draft, 1);
        packed_read(image->packed_draft, image->draft, sizeof *image->draft);
        g_clear_pointer(&image->packed_draft, g_free);
    }
    return image->draft;
}

void image_rest(struct process_image *image)
{
    if (image->draft)
        image->packed_draft = packed_new(image->draft, sizeof *image->draft);
    g_clear_pointer(&image->draft, g_free);
}

static void draft_discard(struct process_image *image)
{
    if (!image->draft && !image->packed_draft)
        return;
    struct image_draft *draft = image_draft(image);
    g_free((void *)draft->totals.at);
    g_free((void *)draft->live_threads.at);
    g_clear_pointer(&image->draft, g_free);
}

void image_finish(struct process_image *image)
{
    draft_discard(image);
    for (struct process_image *half = image->outside; half; half = half->earlier)
        draft_discard(half);
}

struct process_image *image_new(struct timeline *timeline, uint64_t region_id)
{
    struct process_image *image = g_new0(struct process_image, 1);
    image->timeline = timeline;
    image->region_id = region_id;
    image->extras = &NO_EXTRAS;
    image_draft(image)->after_ticks = UINT64_MAX;
    return image;
}

void image_free(struct process_image *image)
{
    if (!image->process)
        image_threads_discard(image);
    g_clear_pointer(&image->later_threads, g_hash_table_destroy);
    if (image->extras != &NO_EXTRAS)
        extras_free(image_extras(image));
    draft_discard(image);
    g_free(image);
}

static void add_notice(struct pool *pool, struct cursor text)
{
    pool_notice(pool, "%.*s", (int)text.left, (const char *)text.at);
}

static void add_names(struct process_image *image, struct pool *pool, struct cursor catalogue)
{
    if (image->ids && !cursor_has_more(&catalogue))
        return;
    image->ids = id_tables_unshare(pool->id_tables, image->ids);
    marker_types_add(pool, image->ids->fields, image->ids->types, catalogue);
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (name.kind == CATALOGUE_SITE && name.id < SITE_ID_LIMIT &&
            !by_id(image->ids->sites, name.id))
            set_by_id(image->ids->sites, name.id, pool_site(pool, name.content, image->ids->types));
        else if (name.kind == CATALOGUE_MODULE && name.id != FRAME_MODULE_NONE &&
                 name.id < FRAME_MODULE_INTERPRETED && !by_id(image->ids->modules, name.id))
            set_by_id(image->ids->modules, name.id, pool_module(pool, name.content));
        else if (name.kind == CATALOGUE_NOTICE)
            add_notice(pool, name.content);
        else if (name.kind == CATALOGUE_CALLBACK)
            pool_list_once(pool, pool->recording->callback_names, cursor_string(&name.content));
        else if (name.kind == CATALOGUE_THREAD_PATTERN)
            pool_list_once(pool, pool->recording->thread_patterns, cursor_string(&name.content));
    }
    image->ids = id_tables_share(pool->id_tables, image->ids);
}

static void add_interpreted(struct process_image *image, struct pool *pool, struct cursor catalogue)
{
    struct interpreted_names *names = image->extras->interpreted;
    interpreted_names_add(&names, pool, image->ids->modules, catalogue);
    if (names)
        image_extras(image)->interpreted = names;
}

static void add_missing_modules(struct process_image *image, struct cursor ids)
{
    while (cursor_has_more(&ids)) {
        struct known_module *known = by_id(image->ids->modules, cursor_uint(&ids));
        if (known)
            known->module.was_found = false;
    }
}

static void add_unread_modules(struct process_image *image, struct pool *pool,
                               struct cursor section)
{
    uint64_t module_id;
    for (const char *reason; unread_module_get(&section, &module_id, &reason);) {
        struct known_module *known = by_id(image->ids->modules, module_id);
        if (known)
            known->module.unread = pool_string(pool, reason);
    }
}

/* Of a file's stamps, the first with a checksum counts. */
static void add_sources(struct process_image *image, struct pool *pool, struct cursor section)
{
    for (struct source_entry entry; source_entry_get(&section, &entry);) {
        const struct known_module *known = by_id(image->ids->modules, entry.module_id);
        if (!known)
            continue;
        const char *path = pool_string(pool, entry.path);
        bool is_new;
        struct recorded_source *source =
            POOL_INTERN(pool, struct recorded_source, &is_new, (uintptr_t)known, (uintptr_t)path);
        if (is_new)
            g_ptr_array_add(pool->recording->sources, source);
        if (source->stamp.origin == STAMP_NONE)
            *source = (struct recorded_source){&known->module, path, entry.stamp};
    }
}

static void add_digest(struct process_image *image, struct pool *pool, struct late_threads *late,
                       struct sections *sections)
{
    struct buffer made = {0};
    struct cursor digest = sections_get(sections, SECTION_SPAN);
    if (!cursor_has_more(&digest)) {
        digest_blocks(sections_blocks(sections), &made, NULL);
        if (made.failed)
            g_error("out of memory");
        digest = cursor_make(made.data, made.size);
    }
    struct span_entry span = {0};
    span_entry_get(&digest, &span);
    image->draft->last_ticks = MAX(image->draft->last_ticks, span.last_ticks);
    pool->recording->is_damaged |= span.damaged_blocks > 0;
    if (span.damaged_blocks > 0)
        pool_notice(pool,
                    "Some records of %s made no sense and are left out: the program may have "
                    "written over Tacho's memory.",
                    image->draft->process.name);
    late_threads_add(late, image, pool, digest);
    buffer_free(&made);
}

static const char *quote_command(struct pool *pool, struct cursor command)
{
    static const char plain[] = G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_-+=/.,:@%";
    g_autoptr(GString) line = g_string_new(NULL);
    while (cursor_has_more(&command)) {
        g_autofree char *word = g_strndup((const char *)command.at, command.left);
        cursor_take(&command, MIN(strlen(word) + 1, command.left));
        g_autofree char *quoted = g_shell_quote(word);
        g_string_append_printf(line, "%s%s", line->len ? " " : "",
                               *word && word[strspn(word, plain)] == '\0' ? word : quoted);
    }
    return pool_string(pool, line->str);
}

/* A title is one argument with spaces in it, which is not the program's path. */
static const char *title_of(struct pool *pool, struct cursor command, const char *name)
{
    g_autofree char *first = g_strndup((const char *)command.at, command.left);
    size_t bytes = first ? strlen(first) : 0;
    cursor_take(&command, bytes);
    while (command.left > 0 && *command.at == 0)
        cursor_take(&command, 1);
    if (bytes == 0 || command.left > 0 || !strchr(g_strstrip(first), ' '))
        return name;
    g_autofree char *base = g_path_get_basename(first);
    bool is_path = g_str_equal(base, name) && !strstr(first, ": ");
    return is_path ? name : pool_text(pool, cursor_make(first, strlen(first)));
}

static void replace(struct buffer *buffer, struct cursor content)
{
    buffer->size = 0;
    if (content.left > 0)
        buffer_put(buffer, content.at, content.left);
    if (buffer->failed)
        g_error("out of memory");
}

static void replace_owned(struct cursor *owned, struct cursor content)
{
    g_free((void *)owned->at);
    *owned = (struct cursor){.at = g_memdup2(content.at, content.left), .left = content.left};
}

static bool has_fiber(struct cursor threads)
{
    for (struct thread_entry entry; thread_entry_get(&threads, &entry);)
        if (entry.is_fiber)
            return true;
    return false;
}

static void take_last_state(struct process_image *image, struct sections *sections)
{
    struct cursor zones = sections_get(sections, SECTION_OPEN_ZONES);
    struct cursor waits = sections_get(sections, SECTION_OPEN_WAITS);
    struct cursor heap = sections_get(sections, SECTION_HEAP);
    struct cursor faults = sections_get(sections, SECTION_FAULTS);
    if (image->extras == &NO_EXTRAS && zones.left + waits.left + heap.left + faults.left == 0)
        return;
    struct image_extras *extras = image_extras(image);
    replace(&extras->open_zones, zones);
    replace(&extras->open_waits, waits);
    replace(&extras->heap, heap);
    replace(&extras->heap_peaks, sections_get(sections, SECTION_HEAP_PEAKS));
    replace(&extras->faults, faults);
}

static const struct resource_limits *limits_intern(struct pool *pool,
                                                   const struct resource_limits *limits)
{
    if (!limits->known)
        return NULL;
    bool is_new;
    struct resource_limits *shared =
        pool_intern(pool, "limits", (const uintptr_t *)limits, sizeof *limits / sizeof(uintptr_t),
                    sizeof *limits, &is_new);
    *shared = *limits;
    return shared;
}

static void take_newest(struct process_image *image, struct pool *pool,
                        const struct process_entry *entry, struct sections *sections)
{
    struct image_draft *draft = image->draft;
    draft->entry = *entry;
    draft->entry.boot_id = draft->entry.host = draft->entry.executable = draft->entry.command =
        draft->entry.settings = (struct cursor){0};
    image->is_outside = entry->joined_region_id != 0;
    image->pid_namespace = entry->pid_namespace;
    struct process *process = &draft->process;
    process->executable = pool_text(pool, entry->executable);
    g_autofree char *name = g_path_get_basename(*process->executable ? process->executable : "?");
    process->name = pool_string(pool, name);
    process->title = title_of(pool, entry->command, process->name);
    process->command = quote_command(pool, entry->command);
    process->limits = limits_intern(pool, &entry->limits);
    draft->entry.limits = (struct resource_limits){0};
    process->host = pool_text(pool, entry->host);
    process->settings = pool_text(pool, entry->settings);
    replace_owned(&draft->totals, sections_get(sections, SECTION_TOTALS));
    struct cursor threads = sections_get(sections, SECTION_THREADS);
    replace_owned(&draft->live_threads, has_fiber(threads) ? threads : (struct cursor){0});
    take_last_state(image, sections);
}

static bool is_older(const struct process_entry *entry, const struct process_entry *other)
{
    if (entry->is_dead != other->is_dead)
        return other->is_dead;
    return entry->followed.monotonic_ns < other->followed.monotonic_ns;
}

/* Several cuts of one image keep what any of them does. */
static void cut_widen(struct process_image *image, const struct process_entry *entry)
{
    bool is_first = !image->has_chunk;
    image->has_chunk = true;
    if (image->extras == &NO_EXTRAS && !entry->is_cut_to_threads && !entry->cut_from_ns &&
        !entry->cut_to_ns)
        return;
    struct image_cut *cut = &image_extras(image)->cut;
    cut->picks_threads = entry->is_cut_to_threads && (is_first || cut->picks_threads);
    if (is_first || entry->cut_from_ns < cut->from_ns)
        cut->from_ns = entry->cut_from_ns;
    if (is_first || entry->cut_to_ns == 0 || (cut->to_ns != 0 && entry->cut_to_ns > cut->to_ns))
        cut->to_ns = entry->cut_to_ns;
    /* Where they differ, nothing tells whose loss each left out. */
    for (size_t i = 0; i < LOSS_CAUSE_CAPACITY; i++)
        cut->loss[i] = is_first || entry->cut_loss[i] == cut->loss[i] ? entry->cut_loss[i] : 0;
}

void image_add_chunk(struct process_image *image, struct pool *pool, struct late_threads *late,
                     const struct process_entry *entry, struct sections *sections)
{
    image_draft(image);
    timeline_add(image->timeline, entry->started);
    timeline_add(image->timeline, entry->checked);
    timeline_add(image->timeline, entry->followed);
    image->draft->after_ticks = MIN(image->draft->after_ticks, entry->after_ticks);
    cut_widen(image, entry);
    if (!is_older(entry, &image->draft->entry))
        take_newest(image, pool, entry, sections);

    add_names(image, pool, sections_get(sections, SECTION_CATALOGUE));
    add_interpreted(image, pool, sections_get(sections, SECTION_CATALOGUE));
    add_missing_modules(image, sections_get(sections, SECTION_MISSING_MODULES));
    add_unread_modules(image, pool, sections_get(sections, SECTION_UNREAD_MODULES));
    add_sources(image, pool, sections_get(sections, SECTION_SOURCES));
    for (struct cursor texts = sections_get(sections, SECTION_NOTICES); cursor_has_more(&texts);)
        add_notice(pool, cursor_text(&texts));
    add_digest(image, pool, late, sections);
    triggers_add(image, pool, sections_get(sections, SECTION_TRIGGER));
    late_threads_add(late, image, pool, sections_get(sections, SECTION_THREADS));
    image_threads_note_unowned_loss(image);
}

static enum process_fate fate_of(const struct process_entry *entry)
{
    if (!entry->is_dead)
        return FATE_RUNNING;
    if (entry->ending == ENDING_EXEC)
        return FATE_EXECED;
    return entry->ending == ENDING_EXIT ? FATE_EXITED : FATE_KILLED;
}

/* When the image's last fault came, or 0. */
static uint64_t last_fault_ticks(const struct process_image *image)
{
    uint64_t ticks = 0;
    struct cursor section = cursor_make(image->extras->faults.data, image->extras->faults.size);
    for (struct fault_entry entry; fault_entry_get(&section, &entry);)
        ticks = MAX(ticks, entry.facts.ticks);
    return ticks;
}

/* A process that was killed in its sleep lived at least until that began. 0 for any other. */
static uint64_t last_wait_ticks(const struct process_image *image)
{
    uint64_t ticks = 0;
    struct cursor section =
        cursor_make(image->extras->open_waits.data, image->extras->open_waits.size);
    for (struct open_wait_entry entry; open_wait_entry_get(&section, &entry);)
        if (entry.flags & BLOCKER_ENDED_UNSEEN)
            ticks = MAX(ticks, entry.seen_ticks);
    return ticks;
}

static int64_t end_of(const struct process_image *image)
{
    const struct process_entry *entry = &image->draft->entry;
    uint64_t ticks = MAX(MAX(entry->started.ticks, entry->checked.ticks), image->draft->last_ticks);
    ticks = MAX(ticks, last_wait_ticks(image));
    int64_t end_ns = timeline_ns(image->timeline, MAX(ticks, last_fault_ticks(image)));
    if (entry->seen_monotonic_ns)
        end_ns = MAX(end_ns, timeline_monotonic_ns(image->timeline, entry->seen_monotonic_ns));
    return MAX(end_ns, image->draft->process.start_ns);
}

/* A site can have several ids, and so several histograms. */
static void add_buckets(struct site_total *total, struct cursor histogram,
                        const struct process_image *image, struct pool *pool)
{
    g_autoptr(GArray) buckets = g_array_new(false, false, sizeof(struct total_bucket));
    g_array_append_vals(buckets, total->buckets, total->bucket_count);
    for (struct bucket_entry entry; bucket_entry_get(&histogram, &entry);) {
        uint64_t ticks = bucket_middle(entry.bucket, HISTOGRAM_STEP_BITS);
        struct total_bucket bucket = {timeline_length_ns(image->timeline, ticks), entry.calls,
                                      entry.bucket};
        g_array_append_val(buckets, bucket);
    }
    size_t bytes = buckets->len * sizeof(struct total_bucket);
    total->bucket_count = buckets->len;
    total->buckets = bytes > 0 ? memcpy(pool_allocate(pool, bytes), buckets->data, bytes) : NULL;
}

static int64_t history_from(const struct process_image *image, enum channel_kind channel)
{
    uint64_t ticks = MAX(image->draft->entry.history_ticks[channel], image->draft->after_ticks);
    int64_t from_ns = timeline_ns(image->timeline, MAX(ticks, image->draft->entry.started.ticks));
    return MIN(from_ns, image->draft->process.end_ns);
}

static void publish_totals(struct process_image *image, struct pool *pool)
{
    g_autoptr(GHashTable) by_site = g_hash_table_new(NULL, NULL);
    struct cursor section = image->draft->totals;
    for (struct total_entry entry; total_entry_get(&section, &entry);) {
        const struct site *site = by_id(image->ids->sites, entry.site);
        if (!site || entry.calls == 0)
            continue;
        struct site_total *total = g_hash_table_lookup(by_site, site);
        if (!total) {
            total = pool_allocate(pool, sizeof *total);
            g_hash_table_insert(by_site, (void *)site, total);
            g_ptr_array_add(pool->recording->totals, total);
        }
        total->process = image->process;
        total->site = site;
        total->calls += entry.calls;
        total->total_ns += timeline_length_ns(image->timeline, entry.ticks);
        total->max_ns = MAX(total->max_ns, timeline_length_ns(image->timeline, entry.max_ticks));
        if (entry.histogram.left > 0)
            add_buckets(total, entry.histogram, image, pool);
    }
}

static uint32_t obstacles_of(const struct process_image *image)
{
    return (uint32_t)image->draft->entry.obstacles |
           (image->ids->sites->len >= SITE_ID_NONE ? OBSTACLE_SITE_COUNT : 0) |
           (MAX(image->ids->fields->len, image->ids->types->len) >= FRAME_MODULE_ZONE
                ? OBSTACLE_FIELD_COUNT
                : 0);
}

static struct cut cut_of(const struct process_image *image)
{
    return (struct cut){.has_from = image->extras->cut.from_ns != 0,
                        .has_to = image->extras->cut.to_ns != 0,
                        .picks_threads = image->extras->cut.picks_threads,
                        .from_ns =
                            timeline_monotonic_ns(image->timeline, image->extras->cut.from_ns),
                        .to_ns = timeline_monotonic_ns(image->timeline, image->extras->cut.to_ns)};
}

static bool cut_splits(const struct process *process)
{
    const struct cut *cut = &process->cut;
    return cut->picks_threads || (cut->has_from && cut->from_ns > process->start_ns) ||
           (cut->has_to && cut->to_ns < process->end_ns);
}

static void describe(struct process_image *image)
{
    const struct process_entry *entry = &image_draft(image)->entry;
    struct process *process = &image->draft->process;
    process->id = entry->region_id;
    process->pid = (uint32_t)entry->pid;
    process->parent_pid = (uint32_t)entry->parent_pid;
    process->start_ns = timeline_ns(image->timeline, entry->started.ticks);
    process->end_ns = end_of(image);
    process->events_from_ns = history_from(image, CHANNEL_EVENTS);
    process->samples_from_ns = history_from(image, CHANNEL_SAMPLES);
    process->tick_ns = (double)image->timeline->tick_length / (UINT64_C(1) << TICK_FRACTION_BITS);
    process->fate = fate_of(entry);
    process->exit_status = (int)(entry->exit_status & 0x1ff) - 1;
    process->signal = (int)(entry->signal & 0x7f);
    process->cpu_ns = entry->cpu_ns;
    process->peak_resident_bytes = entry->peak_resident_bytes;
    process->region_bytes = entry->region_bytes;
    process->cpu_count = (uint32_t)entry->cpu_count;
    process->rate_hz = (uint32_t)entry->highest_rate_hz;
    process->lowest_rate_hz = (uint32_t)MIN(entry->lowest_rate_hz, entry->highest_rate_hz);
    process->overwritten_events = entry->overwritten_events;
    process->has_heap_totals = image->extras->heap.size > 0;
    process->has_heap_peaks = image->extras->heap_peaks.size > 0;
    process->obstacles = obstacles_of(image);
    process->lists_names = entry->lists_names;
    process->cut = cut_of(image);
}

/* Only an observer learns of a signal, and only the process itself may know its exit status. */
static bool knows_fate_better(const struct process *outside, const struct process *inside)
{
    if (outside->fate == FATE_RUNNING)
        return false;
    /* An end whose status was missed says less than a region that was left without an exit. */
    bool is_inside_vague =
        inside->fate == FATE_RUNNING ||
        (inside->fate == FATE_KILLED && inside->signal == 0 && outside->fate != FATE_EXITED);
    return is_inside_vague || outside->signal != 0 || outside->exit_status >= 0;
}

/* The outside sees an image from its exec to its death, and the region only a part of that. */
static void take_outside(struct process *process, const struct process *outside)
{
    int64_t start_ns = MIN(process->start_ns, outside->start_ns);
    if (process->events_from_ns == process->start_ns)
        process->events_from_ns = MAX(start_ns, MIN(outside->events_from_ns, process->start_ns));
    if (process->samples_from_ns == process->start_ns)
        process->samples_from_ns = MAX(start_ns, MIN(outside->samples_from_ns, process->start_ns));
    process->start_ns = start_ns;
    process->end_ns = MAX(process->end_ns, outside->end_ns);
    process->cpu_ns = MAX(process->cpu_ns, outside->cpu_ns);
    process->peak_resident_bytes = MAX(process->peak_resident_bytes, outside->peak_resident_bytes);
    if (knows_fate_better(outside, process)) {
        process->fate = outside->fate;
        process->exit_status = outside->exit_status;
        process->signal = outside->signal;
    }
    if (outside->title != outside->name) {
        process->title = outside->title;
        process->command = outside->command;
    }
    if (outside->limits)
        process->limits = outside->limits;
}

static bool open_wait_find(const struct process_image *image, const struct thread *thread,
                           struct open_wait_entry *wait)
{
    struct cursor section =
        cursor_make(image->extras->open_waits.data, image->extras->open_waits.size);
    while (thread && open_wait_entry_get(&section, wait))
        if (image_thread(image, wait->thread_id) == thread)
            return true;
    return false;
}

/* Of two reports of one wait, the wrapper's has its start, and the outside's the true stack and
 * holder, unless it was not allowed to look. */
static bool outside_knows_better(const struct process_image *image,
                                 const struct open_wait_entry *noted,
                                 const struct open_wait_entry *seen)
{
    return seen->state == SAMPLE_WAIT && seen->kind != BLOCKER_UNKNOWN &&
           timeline_ns(image->timeline, noted->start_ticks) <=
               timeline_ns(image->outside->timeline, seen->seen_ticks);
}

/* `kept` is some of those that it has. */
static void open_waits_replace(struct process_image *image, struct buffer kept)
{
    if (image->extras == &NO_EXTRAS)
        return;
    buffer_free(&image_extras(image)->open_waits);
    image_extras(image)->open_waits = kept;
}

static void open_waits_merge(struct process_image *image)
{
    struct process_image *outside = image->outside;
    struct buffer kept_noted = {0};
    struct buffer kept_seen = {0};
    struct open_wait_entry noted;
    struct open_wait_entry seen;
    struct cursor section =
        cursor_make(image->extras->open_waits.data, image->extras->open_waits.size);
    while (open_wait_entry_get(&section, &noted))
        if (!open_wait_find(outside, image_thread(image, noted.thread_id), &seen) ||
            !outside_knows_better(image, &noted, &seen))
            open_wait_entry_put(&kept_noted, &noted);

    section = cursor_make(outside->extras->open_waits.data, outside->extras->open_waits.size);
    while (open_wait_entry_get(&section, &seen)) {
        if (open_wait_find(image, image_thread(outside, seen.thread_id), &noted)) {
            if (!outside_knows_better(image, &noted, &seen))
                continue;
            /* The outside's ticks are nanoseconds. */
            seen.start_ticks += (uint64_t)(timeline_ns(image->timeline, noted.start_ticks) -
                                           timeline_ns(outside->timeline, seen.start_ticks));
            seen.flags &= ~(uint64_t)BLOCKER_BEGAN_UNSEEN;
        }
        open_wait_entry_put(&kept_seen, &seen);
    }
    open_waits_replace(image, kept_noted);
    open_waits_replace(outside, kept_seen);
}

void image_publish(struct process_image *image, struct pool *pool)
{
    describe(image);
    struct published_process *published = pool_allocate(pool, sizeof *published);
    *published = (struct published_process){image->draft->process, image};
    struct process *process = image->process = &published->process;
    for (struct process_image *half = image->outside; half; half = half->earlier) {
        describe(half);
        take_outside(process, &half->draft->process);
        half->process = process;
    }
    if (image->outside && image->outside->earlier) /* the newest title and limits hold */
        take_outside(process, &image->outside->draft->process);
    if (cut_splits(process))
        process->cpu_ns = process->peak_resident_bytes = 0;
    process->index = pool->recording->processes->len;
    g_ptr_array_add(pool->recording->processes, process);
    pool->recording->duration_ns = MAX(pool->recording->duration_ns, process->end_ns);

    image_threads_publish(image, pool);
    for (struct process_image *half = image->outside; half; half = half->earlier) {
        half->watched_from_ns = MAX(half->watched_from_ns, half->draft->process.samples_from_ns);
        half->watched_to_ns = half->draft->process.end_ns;
        /* After its last record it saw only open waits, whose ends the region knows by now. */
        if (image_is_superseded(half))
            half->watched_to_ns = half->draft->last_ticks
                                      ? timeline_ns(half->timeline, half->draft->last_ticks)
                                      : half->watched_from_ns;
    }
    if (image->outside)
        open_waits_merge(image);
    triggers_publish(image, pool);
    if (!cut_is_made(&process->cut))
        publish_totals(image, pool);
}
