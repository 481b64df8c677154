/* The builder's processes, their names, and the chunks that are made of them. */
#include "common/format/chunk.h"
#include "common/format/clock.h"
#include "tool/recording/build/state.h"
#include "tool/recording/chunks/digest.h"

#include <sys/utsname.h>

#define KERNEL_NAME "[kernel]"

struct recording_builder *recording_builder_new(struct chunk_sink sink)
{
    struct recording_builder *builder = g_new0(struct recording_builder, 1);
    struct clock_reading now = clock_read(CLOCK_KIND_MONOTONIC);
    builder->sink = sink;
    builder->unix_offset_ns = now.unix_ns - now.monotonic_ns;
    builder->kernel_functions = g_hash_table_new_full(number_hash, NULL, NULL, g_free);
    if (g_file_get_contents("/proc/sys/kernel/random/boot_id", &builder->boot_id, NULL, NULL))
        g_strchomp(builder->boot_id);
    return builder;
}

/* A reader takes equal addresses of one module for one function, also in recordings that were
 * merged. So the address comes from the name (by FNV-1a), and not from the order of first use. */
frame_t recording_builder_kernel_frame(struct recording_builder *builder, const char *function)
{
    const char *name = function && *function ? function : KERNEL_NAME;
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (const char *at = name; *at; at++)
        hash = (hash ^ (uint8_t)*at) * UINT64_C(0x100000001b3);
    for (;; hash++) {
        frame_t frame = frame_make(KERNEL_MODULE_ID, hash);
        const char *known = g_hash_table_lookup(builder->kernel_functions, GSIZE_TO_POINTER(frame));
        if (!known)
            g_hash_table_insert(builder->kernel_functions, GSIZE_TO_POINTER(frame), g_strdup(name));
        if (!known || g_str_equal(known, name))
            return frame;
    }
}

static void name_put(struct buffer *catalogue, enum catalogue_kind kind, uint64_t id,
                     struct buffer *content)
{
    name_entry_put(catalogue,
                   &(struct name_entry){kind, id, cursor_make(content->data, content->size)});
    catalogue->failed |= content->failed;
    buffer_free(content);
}

uint32_t built_process_add_name(struct built_process *process, enum catalogue_kind kind,
                                struct buffer *content)
{
    uint32_t id = ++process->last_ids[kind];
    name_put(&process->catalogue, kind, id, content);
    return id;
}

static struct buffer module_content(const struct module_identity *module)
{
    struct module_entry entry = {
        .file_bytes = module->file_bytes,
        .modified_unix_ns = module->modified_unix_ns,
        .build_id_bytes = MIN(module->build_id_bytes, MODULE_BUILD_ID_MAX_BYTES),
    };
    memcpy(entry.build_id, module->build_id, entry.build_id_bytes);
    struct buffer content = {0};
    buffer_put(&content, &entry, sizeof entry);
    buffer_put_terminated(&content, module->path);
    return content;
}

uint32_t built_process_add_module(struct built_process *process,
                                  const struct module_identity *module)
{
    struct buffer content = module_content(module);
    g_autoptr(GBytes) key = g_bytes_new(content.data, content.size);
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(process->module_ids, key));
    uint32_t last_id = process->last_ids[CATALOGUE_MODULE];
    if (id != FRAME_MODULE_NONE || last_id == FRAME_MODULE_INTERPRETED - 1) {
        buffer_free(&content);
        return id;
    }
    id = built_process_add_name(process, CATALOGUE_MODULE, &content);
    g_hash_table_insert(process->module_ids, g_steal_pointer(&key), GUINT_TO_POINTER(id));
    if (id == FRAME_MODULE_INTERPRETED - 1)
        built_process_add_notice(process, "A process loaded 65,532 different modules. The frames "
                                          "of any further ones are bare addresses.");
    const struct chunk_sink *sink = &process->builder->sink;
    if (sink->module)
        sink->module(sink->state, module);
    return id;
}

/* There are thousands of kernel functions, so a chunk names only those that it uses. */
static void put_catalogue(struct built_process *process, struct buffer *chunk)
{
    size_t position = chunk_section_begin(chunk);
    buffer_put(chunk, process->catalogue.data, process->catalogue.size);
    chunk->failed |= process->catalogue.failed;
    if (g_hash_table_size(process->kernel_frames) > 0) {
        struct buffer content = module_content(&(struct module_identity){.path = KERNEL_NAME});
        name_put(chunk, CATALOGUE_MODULE, KERNEL_MODULE_ID, &content);
    }
    GHashTableIter frames;
    g_hash_table_iter_init(&frames, process->kernel_frames);
    for (void *frame; g_hash_table_iter_next(&frames, &frame, NULL);) {
        const char *name = g_hash_table_lookup(process->builder->kernel_functions, frame);
        struct buffer content = {0};
        buffer_put_terminated(&content, name ?: KERNEL_NAME);
        name_put(chunk, CATALOGUE_KERNEL_FUNCTION, GPOINTER_TO_SIZE(frame), &content);
    }
    g_hash_table_remove_all(process->kernel_frames);
    chunk_section_end(chunk, position, SECTION_CATALOGUE);
}

static void put_process(struct built_process *process, struct buffer *chunk)
{
    struct utsname system = {0};
    uname(&system);
    process->entry.chunk_number++;
    struct process_entry entry = process->entry;
    entry.boot_id = cursor_of_string(process->builder->boot_id);
    entry.host = cursor_of_string(system.nodename);
    entry.executable = cursor_of_string(process->executable);
    entry.command = cursor_make(process->command.data, process->command.size);
    entry.settings = cursor_of_string(process->settings);
    size_t position = chunk_section_begin(chunk);
    process_entry_put(chunk, &entry);
    chunk_section_end(chunk, position, SECTION_PROCESS);
}

static void section_move(struct buffer *chunk, enum section_tag tag, struct buffer *content)
{
    section_put(chunk, tag, content);
    chunk->failed |= content->failed;
    buffer_free(content);
}

static void emit_chunk(struct built_process *process)
{
    struct buffer threads = {0};
    struct buffer waits = {0};
    for (GList *link = process->threads.head; link; link = link->next)
        built_thread_dump(link->data, &threads, &waits);

    struct buffer chunk = {0};
    chunk_begin(&chunk);
    put_process(process, &chunk);
    put_catalogue(process, &chunk);
    section_move(&chunk, SECTION_THREADS, &threads);
    section_move(&chunk, SECTION_NOTICES, &process->notices);
    section_move(&chunk, SECTION_BLOCKS, &process->blocks);
    section_move(&chunk, SECTION_OPEN_WAITS, &waits);

    struct recording_builder *builder = process->builder;
    builder->pending_bytes -= process->pending_bytes;
    process->pending_bytes = 0;
    builder->sink.chunk(builder->sink.state, chunk);
}

void built_process_count_pending(struct built_process *process, size_t bytes)
{
    struct recording_builder *builder = process->builder;
    process->pending_bytes += bytes;
    builder->pending_bytes += bytes;
    if (builder->pending_bytes < BUILDER_PENDING_BYTES)
        return;
    for (GList *link = builder->processes.head; link; link = link->next) {
        if (((struct built_process *)link->data)->pending_bytes > 0)
            emit_chunk(link->data);
    }
}

static struct clock_reading reading_at(const struct recording_builder *builder, uint64_t time_ns)
{
    return (struct clock_reading){time_ns, time_ns, time_ns + builder->unix_offset_ns};
}

/* A reader orders chunks by `followed`, so that never goes back. */
static void note_seen(struct built_process *process, uint64_t time_ns)
{
    struct process_entry *entry = &process->entry;
    entry->seen_monotonic_ns = MAX(time_ns, entry->started.ticks);
    entry->checked = reading_at(process->builder, entry->seen_monotonic_ns);
    if (entry->checked.ticks > entry->followed.ticks)
        entry->followed = entry->checked;
}

void recording_builder_flush(struct recording_builder *builder, uint64_t now_ns)
{
    for (GList *link = builder->processes.head; link; link = link->next) {
        note_seen(link->data, now_ns);
        if (!((struct built_process *)link->data)->is_held)
            emit_chunk(link->data);
    }
}

static uint64_t random_id(void)
{
    return (uint64_t)g_random_int() << 32 | g_random_int() | 1;
}

struct built_process *built_process_start(struct recording_builder *builder,
                                          const struct process_facts *facts)
{
    struct built_process *process = g_new0(struct built_process, 1);
    process->builder = builder;
    process->entry = (struct process_entry){
        .region_id = random_id(),
        .parent_region_id = facts->parent_id,
        .pid_namespace = facts->pid_namespace,
        .pid = facts->pid,
        .parent_pid = facts->parent_pid,
        .uid = facts->uid,
        .clock_kind = CLOCK_KIND_MONOTONIC,
        .started = reading_at(builder, facts->start_ns),
        .consumer_id = random_id(),
        .machine = OWN_MACHINE,
        .lists_names = true,
        .cpu_count = facts->cpu_count,
    };
    note_seen(process, facts->start_ns);
    process->executable = g_strdup(facts->executable);
    built_process_set_command(process, facts->command, facts->command_bytes);
    process->unowned = built_thread_new(process);
    process->last_ids[CATALOGUE_MODULE] = KERNEL_MODULE_ID;
    process->module_ids =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    process->interpreted_ids =
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL);
    process->site_ids = g_hash_table_new(NULL, NULL);
    process->kernel_frames = g_hash_table_new(number_hash, NULL);
    process->link.data = process;
    g_queue_push_tail_link(&builder->processes, &process->link);
    return process;
}

static void process_free(struct built_process *process)
{
    for (GList *link; (link = g_queue_pop_head_link(&process->threads));)
        built_thread_free(link->data);
    built_thread_free(process->unowned);
    g_free(process->executable);
    g_free(process->settings);
    buffer_free(&process->command);
    buffer_free(&process->catalogue);
    buffer_free(&process->blocks);
    buffer_free(&process->notices);
    g_clear_pointer(&process->thread_patterns, g_hash_table_destroy);
    g_hash_table_destroy(process->module_ids);
    g_hash_table_destroy(process->interpreted_ids);
    g_hash_table_destroy(process->site_ids);
    g_hash_table_destroy(process->kernel_frames);
    g_free(process);
}

void recording_builder_free(struct recording_builder *builder)
{
    for (GList *link; (link = g_queue_pop_head_link(&builder->processes));)
        process_free(link->data);
    g_hash_table_destroy(builder->kernel_functions);
    g_free(builder->boot_id);
    g_free(builder);
}

void built_process_end(struct built_process *process, struct process_end end)
{
    struct process_entry *entry = &process->entry;
    entry->is_dead = true;
    entry->ending = end.ending;
    if (end.ending == ENDING_EXIT && end.exit_status >= 0)
        entry->exit_status = (uint64_t)end.exit_status + 1;
    if (end.ending == ENDING_NONE)
        entry->signal = (uint64_t)end.signal;
    note_seen(process, end.time_ns);
    emit_chunk(process);
    g_queue_unlink(&process->builder->processes, &process->link);
    process_free(process);
}

uint64_t built_process_id(const struct built_process *process)
{
    return process->entry.region_id;
}

void built_process_join(struct built_process *process, uint64_t region_id)
{
    process->entry.joined_region_id = region_id;
}

void built_process_hold(struct built_process *process, bool is_held)
{
    process->is_held = is_held;
}

void built_process_set_executable(struct built_process *process, const char *executable)
{
    g_free(process->executable);
    process->executable = g_strdup(executable);
}

/* A title leaves the rest of the arguments' memory as NULs, which would read as empty arguments. */
void built_process_set_command(struct built_process *process, const char *command, size_t bytes)
{
    bytes = command ? MIN(bytes, REGION_COMMAND_BYTES) : 0;
    size_t used = bytes;
    while (used > 0 && command[used - 1] == '\0')
        used--;
    process->command.size = 0;
    if (bytes > 0)
        buffer_put(&process->command, command, bytes - used > 2 ? used : bytes);
}

void built_process_set_settings(struct built_process *process, const char *settings,
                                uint32_t rate_hz)
{
    struct process_entry *entry = &process->entry;
    entry->lowest_rate_hz = process->settings ? MIN(entry->lowest_rate_hz, rate_hz) : rate_hz;
    entry->highest_rate_hz = MAX(entry->highest_rate_hz, rate_hz);
    g_free(process->settings);
    process->settings = g_strdup(settings ?: "");
}

void built_process_set_cpu(struct built_process *process, uint64_t cpu_ns)
{
    process->entry.cpu_ns = cpu_ns;
}

void built_process_raise_peak(struct built_process *process, uint64_t resident_bytes)
{
    process->entry.peak_resident_bytes = MAX(process->entry.peak_resident_bytes, resident_bytes);
}

void built_process_set_limits(struct built_process *process, const struct resource_limits *limits)
{
    process->entry.limits = *limits;
}

void built_process_add_thread_pattern(struct built_process *process, const char *text,
                                      size_t length)
{
    if (!process->thread_patterns)
        process->thread_patterns = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    char *pattern = g_strndup(text, length);
    if (!g_hash_table_add(process->thread_patterns, pattern))
        return;
    struct buffer content = {0};
    buffer_put_terminated(&content, pattern);
    built_process_add_name(process, CATALOGUE_THREAD_PATTERN, &content);
}

void built_process_add_notice(struct built_process *process, const char *sentence)
{
    buffer_put_string(&process->notices, sentence);
    built_process_count_pending(process, strlen(sentence));
}
