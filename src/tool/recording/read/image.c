#include "tool/recording/read/image.h"

#include "common/format/fault.h"
#include "common/format/percentile.h"
#include "common/region/state_dump.h"
#include "tool/recording/chunks/digest.h"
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
        g_ptr_array_add(image->triggers, known);
    entry.to_ticks = MAX(entry.to_ticks, known->entry.to_ticks);
    known->entry = entry;
    known->trigger.reason = pool_text(pool, entry.reason);
}

/* For after the image's threads are published. */
static void triggers_publish(struct process_image *image, struct pool *pool)
{
    for (guint i = 0; i < image->triggers->len; i++) {
        struct known_trigger *known = image->triggers->pdata[i];
        const struct trigger_entry *entry = &known->entry;
        const struct site *site = by_id(image->sites, entry->site);
        bool is_known = entry->kind == TRIGGER_BUDGET ? site != NULL : entry->kind < TRIGGER_BUDGET;
        known->trigger = (struct trigger){
            .process = &image->process,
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

struct process_image *image_new(struct timeline *timeline)
{
    struct process_image *image = g_new0(struct process_image, 1);
    image->timeline = timeline;
    image->after_ticks = UINT64_MAX;
    image->sites = g_ptr_array_new();
    image->fields = g_ptr_array_new();
    image->types = g_ptr_array_new();
    image->modules = g_ptr_array_new();
    image->stacks = g_ptr_array_new();
    image->triggers = g_ptr_array_new();
    image->losses = g_ptr_array_new();
    image->threads = g_hash_table_new(NULL, NULL);
    image->loss_histories = loss_histories_new();
    return image;
}

void image_free(struct process_image *image)
{
    g_ptr_array_unref(image->sites);
    g_ptr_array_unref(image->fields);
    g_ptr_array_unref(image->types);
    g_ptr_array_unref(image->modules);
    g_ptr_array_unref(image->stacks);
    g_ptr_array_unref(image->triggers);
    g_ptr_array_unref(image->losses);
    g_hash_table_destroy(image->threads);
    g_clear_pointer(&image->folded, folded_ids_free);
    g_hash_table_destroy(image->loss_histories);
    g_clear_pointer(&image->events, range_set_free);
    g_clear_pointer(&image->unwindowed, range_set_free);
    buffer_free(&image->totals);
    buffer_free(&image->open_zones);
    buffer_free(&image->open_waits);
    buffer_free(&image->heap);
    buffer_free(&image->faults);
    buffer_free(&image->live_threads);
    g_free(image);
}

static void add_notice(struct pool *pool, struct cursor text)
{
    pool_notice(pool, "%.*s", (int)text.left, (const char *)text.at);
}

static void add_names(struct process_image *image, struct pool *pool, struct cursor catalogue)
{
    marker_types_add(pool, image->fields, image->types, catalogue);
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (name.kind == CATALOGUE_SITE && name.id < SITE_ID_LIMIT && !by_id(image->sites, name.id))
            set_by_id(image->sites, name.id, pool_site(pool, name.content, image->types));
        else if (name.kind == CATALOGUE_MODULE && name.id != FRAME_MODULE_NONE &&
                 name.id < FRAME_MODULE_ZONE && !by_id(image->modules, name.id))
            set_by_id(image->modules, name.id, pool_module(pool, name.content));
        else if (name.kind == CATALOGUE_NOTICE)
            add_notice(pool, name.content);
        else if (name.kind == CATALOGUE_CALLBACK)
            pool_list_once(pool, pool->recording->callback_names, cursor_string(&name.content));
        else if (name.kind == CATALOGUE_THREAD_PATTERN)
            pool_list_once(pool, pool->recording->thread_patterns, cursor_string(&name.content));
    }
}

static void add_missing_modules(struct process_image *image, struct cursor ids)
{
    while (cursor_has_more(&ids)) {
        struct known_module *known = by_id(image->modules, cursor_uint(&ids));
        if (known)
            known->module.was_found = false;
    }
}

static void add_digest(struct process_image *image, struct pool *pool, struct late_threads *late,
                       struct sections *sections)
{
    struct buffer made = {0};
    struct cursor digest = sections_get(sections, SECTION_SPAN);
    if (!cursor_has_more(&digest)) {
        digest_blocks(sections_blocks(sections), &made, NULL);
        digest = cursor_make(made.data, made.size);
    }
    struct span_entry span = {0};
    span_entry_get(&digest, &span);
    image->last_ticks = MAX(image->last_ticks, span.last_ticks);
    pool->recording->is_damaged |= span.damaged_blocks > 0;
    if (span.damaged_blocks > 0)
        pool_notice(pool,
                    "Some records of %s made no sense and are left out: the program may have "
                    "written over Tacho's memory.",
                    image->process.name);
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
    if (content.left > 0) /* most stay empty, in each of very many processes */
        buffer_put(buffer, content.at, content.left);
}

static void take_newest(struct process_image *image, struct pool *pool,
                        const struct process_entry *entry, struct sections *sections)
{
    image->entry = *entry;
    struct process *process = &image->process;
    process->executable = pool_text(pool, entry->executable);
    g_autofree char *name = g_path_get_basename(*process->executable ? process->executable : "?");
    process->name = pool_string(pool, name);
    process->title = title_of(pool, entry->command, process->name);
    process->command = quote_command(pool, entry->command);
    process->host = pool_text(pool, entry->host);
    process->settings = pool_text(pool, entry->settings);
    replace(&image->totals, sections_get(sections, SECTION_TOTALS));
    replace(&image->live_threads, sections_get(sections, SECTION_THREADS));
    replace(&image->open_zones, sections_get(sections, SECTION_OPEN_ZONES));
    replace(&image->open_waits, sections_get(sections, SECTION_OPEN_WAITS));
    replace(&image->heap, sections_get(sections, SECTION_HEAP));
    replace(&image->faults, sections_get(sections, SECTION_FAULTS));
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
    bool is_first = !image->cut.is_known;
    image->cut.is_known = true;
    image->cut.picks_threads = entry->is_cut_to_threads && (is_first || image->cut.picks_threads);
    if (is_first || entry->cut_from_ns < image->cut.from_ns)
        image->cut.from_ns = entry->cut_from_ns;
    if (is_first || entry->cut_to_ns == 0 ||
        (image->cut.to_ns != 0 && entry->cut_to_ns > image->cut.to_ns))
        image->cut.to_ns = entry->cut_to_ns;
    /* Where they differ, nothing tells whose loss each left out. */
    for (size_t i = 0; i < LOSS_CAUSE_CAPACITY; i++)
        image->cut.loss[i] =
            is_first || entry->cut_loss[i] == image->cut.loss[i] ? entry->cut_loss[i] : 0;
}

void image_add_chunk(struct process_image *image, struct pool *pool, struct late_threads *late,
                     const struct process_entry *entry, struct sections *sections)
{
    timeline_add(image->timeline, entry->started);
    timeline_add(image->timeline, entry->checked);
    timeline_add(image->timeline, entry->followed);
    image->after_ticks = MIN(image->after_ticks, entry->after_ticks);
    cut_widen(image, entry);
    if (!is_older(entry, &image->entry))
        take_newest(image, pool, entry, sections);

    add_names(image, pool, sections_get(sections, SECTION_CATALOGUE));
    add_missing_modules(image, sections_get(sections, SECTION_MISSING_MODULES));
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
    struct cursor section = cursor_make(image->faults.data, image->faults.size);
    for (struct fault_entry entry; fault_entry_get(&section, &entry);)
        ticks = MAX(ticks, entry.facts.ticks);
    return ticks;
}

/* A process that was killed in its sleep lived at least until that began. 0 for any other. */
static uint64_t last_wait_ticks(const struct process_image *image)
{
    uint64_t ticks = 0;
    struct cursor section = cursor_make(image->open_waits.data, image->open_waits.size);
    for (struct open_wait_entry entry; open_wait_entry_get(&section, &entry);)
        if (entry.flags & BLOCKER_ENDED_UNSEEN)
            ticks = MAX(ticks, entry.seen_ticks);
    return ticks;
}

static int64_t end_of(const struct process_image *image)
{
    const struct process_entry *entry = &image->entry;
    uint64_t ticks = MAX(MAX(entry->started.ticks, entry->checked.ticks), image->last_ticks);
    ticks = MAX(ticks, last_wait_ticks(image));
    int64_t end_ns = timeline_ns(image->timeline, MAX(ticks, last_fault_ticks(image)));
    if (entry->seen_monotonic_ns)
        end_ns = MAX(end_ns, timeline_monotonic_ns(image->timeline, entry->seen_monotonic_ns));
    return MAX(end_ns, image->process.start_ns);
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
    uint64_t ticks = MAX(image->entry.history_ticks[channel], image->after_ticks);
    int64_t from_ns = timeline_ns(image->timeline, MAX(ticks, image->entry.started.ticks));
    return MIN(from_ns, image->process.end_ns);
}

static void publish_totals(struct process_image *image, struct pool *pool)
{
    struct cursor section = cursor_make(image->totals.data, image->totals.size);
    for (struct total_entry entry; total_entry_get(&section, &entry);) {
        const struct site *site = by_id(image->sites, entry.site);
        if (!site || entry.calls == 0)
            continue;
        bool is_new;
        struct site_total *total =
            POOL_INTERN(pool, struct site_total, &is_new, (uintptr_t)image, (uintptr_t)site);
        if (is_new)
            g_ptr_array_add(pool->recording->totals, total);
        total->process = &image->process;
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
    return (uint32_t)image->entry.obstacles |
           (image->sites->len >= SITE_ID_NONE ? OBSTACLE_SITE_COUNT : 0) |
           (MAX(image->fields->len, image->types->len) >= FRAME_MODULE_ZONE ? OBSTACLE_FIELD_COUNT
                                                                            : 0);
}

static struct cut cut_of(const struct process_image *image)
{
    return (struct cut){.has_from = image->cut.from_ns != 0,
                        .has_to = image->cut.to_ns != 0,
                        .picks_threads = image->cut.picks_threads,
                        .from_ns = timeline_monotonic_ns(image->timeline, image->cut.from_ns),
                        .to_ns = timeline_monotonic_ns(image->timeline, image->cut.to_ns)};
}

static bool cut_splits(const struct process *process)
{
    const struct cut *cut = &process->cut;
    return cut->picks_threads || (cut->has_from && cut->from_ns > process->start_ns) ||
           (cut->has_to && cut->to_ns < process->end_ns);
}

static void describe(struct process_image *image)
{
    const struct process_entry *entry = &image->entry;
    struct process *process = &image->process;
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
    process->limits = entry->limits;
    process->peak_resident_bytes = entry->peak_resident_bytes;
    process->region_bytes = entry->region_bytes;
    process->cpu_count = (uint32_t)entry->cpu_count;
    process->rate_hz = (uint32_t)entry->highest_rate_hz;
    process->lowest_rate_hz = (uint32_t)MIN(entry->lowest_rate_hz, entry->highest_rate_hz);
    process->overwritten_events = entry->overwritten_events;
    process->has_heap_totals = image->heap.size > 0;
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
    if (outside->limits.known)
        process->limits = outside->limits;
}

static bool open_wait_find(const struct process_image *image, const struct thread *thread,
                           struct open_wait_entry *wait)
{
    struct cursor section = cursor_make(image->open_waits.data, image->open_waits.size);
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

static void open_waits_merge(struct process_image *image)
{
    struct process_image *outside = image->outside;
    struct buffer kept_noted = {0};
    struct buffer kept_seen = {0};
    struct open_wait_entry noted;
    struct open_wait_entry seen;
    struct cursor section = cursor_make(image->open_waits.data, image->open_waits.size);
    while (open_wait_entry_get(&section, &noted))
        if (!open_wait_find(outside, image_thread(image, noted.thread_id), &seen) ||
            !outside_knows_better(image, &noted, &seen))
            open_wait_entry_put(&kept_noted, &noted);

    section = cursor_make(outside->open_waits.data, outside->open_waits.size);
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
    buffer_free(&image->open_waits);
    buffer_free(&outside->open_waits);
    image->open_waits = kept_noted;
    outside->open_waits = kept_seen;
}

void image_publish(struct process_image *image, struct pool *pool)
{
    struct process *process = &image->process;
    describe(image);
    for (struct process_image *half = image->outside; half; half = half->earlier) {
        describe(half);
        take_outside(process, &half->process);
    }
    if (image->outside && image->outside->earlier) /* the newest title and limits hold */
        take_outside(process, &image->outside->process);
    if (cut_splits(process))
        process->cpu_ns = process->peak_resident_bytes = 0;
    process->index = pool->recording->processes->len;
    g_ptr_array_add(pool->recording->processes, process);
    pool->recording->duration_ns = MAX(pool->recording->duration_ns, process->end_ns);

    image_threads_publish(image, pool);
    for (struct process_image *half = image->outside; half; half = half->earlier) {
        half->watched_from_ns = MAX(half->watched_from_ns, half->process.samples_from_ns);
        half->watched_to_ns = half->process.end_ns;
        /* After its last record it saw only open waits, whose ends the region knows by now. */
        if (image_is_superseded(half))
            half->watched_to_ns = half->last_ticks ? timeline_ns(half->timeline, half->last_ticks)
                                                   : half->watched_from_ns;
        half->process = *process;
    }
    if (image->outside)
        open_waits_merge(image);
    triggers_publish(image, pool);
    if (!cut_is_made(&process->cut))
        publish_totals(image, pool);
}
