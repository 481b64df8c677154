#include "tool/recording/build/assembly.h"

#include "tool/recording/read/reader.h"

enum {
    MAX_FRAMES = 10000000
};

static void *keep(struct recording *recording, GPtrArray *array, const void *object,
                  size_t size_bytes)
{
    void *copy = pool_allocate(&reader_of(recording)->pool, size_bytes);
    if (size_bytes > 0)
        memcpy(copy, object, size_bytes);
    if (array)
        g_ptr_array_add(array, copy);
    return copy;
}

struct recording *assembly_new(uint64_t start_unix_ns, const struct process *process,
                               uint64_t summed_processes)
{
    struct reader *reader = reader_new(NULL);
    struct recording *recording = &reader->recording;
    recording->start_unix_ns = start_unix_ns;
    recording->duration_ns = process->end_ns;
    recording->summed_processes = summed_processes;

    struct process *all = keep(recording, recording->processes, process, sizeof *process);
    all->name = all->title = all->command = pool_string(&reader->pool, process->name);
    all->executable = all->host = all->settings = "";
    struct thread thread = {.id = 1, .process = all, .name = "all", .end_ns = all->end_ns};
    keep(recording, recording->threads, &thread, sizeof thread);
    return recording;
}

static const struct module *module_named(struct pool *pool, const char *name)
{
    if (*name == '\0')
        return NULL;
    name = pool_string(pool, name);
    bool is_new;
    struct module *module = POOL_INTERN(pool, struct module, &is_new, (uintptr_t)name);
    if (is_new) {
        *module = (struct module){pool->recording->modules->len, name, name, "", .was_found = true};
        g_ptr_array_add(pool->recording->modules, module);
    }
    return module;
}

/* Ends the part at *text, and steps past it. Past the last there are empty ones. */
static const char *part_take(char **text)
{
    return strsep(text, ";") ?: "";
}

bool assembly_is_full(struct recording *recording)
{
    return reader_of(recording)->summed_frames >= MAX_FRAMES;
}

void assembly_add_stack(struct recording *recording, const char *functions, const char *modules,
                        uint64_t samples, uint64_t weight_ns)
{
    struct reader *reader = reader_of(recording);
    g_autofree char *function_copy = g_strdup(functions);
    g_autofree char *module_copy = g_strdup(modules);
    struct sample_event sample = {.thread = recording->threads->pdata[0],
                                  .weight_ns = weight_ns,
                                  .state = SAMPLE_CPU,
                                  .others = MAX(samples, 1) - 1};
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(uint32_t));
    char *function_rest = function_copy;
    char *module_rest = module_copy;
    for (int depth = 0; function_rest && depth < RECORD_MAX_FRAMES * 4; depth++) {
        struct function like = {.name = pool_string(&reader->pool, part_take(&function_rest)),
                                .module = module_named(&reader->pool, part_take(&module_rest))};
        like.kind = !like.module && *like.name == '[' ? FUNCTION_CUT : FUNCTION_NATIVE;
        like.is_named = !strstr(like.name, "+0x") && !g_str_has_prefix(like.name, "0x");
        if (like.kind == FUNCTION_CUT)
            sample.end = STACK_UNREADABLE;
        g_array_append_vals(frames, &stacks_frame_of_function(reader->stacks, like)->index, 1);
    }
    struct summed_sample summed = {
        sample, frames->len, keep(recording, NULL, frames->data, frames->len * sizeof(uint32_t))};
    g_array_append_val(reader->summed_samples, summed);
    reader->summed_frames += frames->len;
}

void assembly_add_zone(struct recording *recording, const char *name,
                       const struct site_total *total)
{
    struct site site = {.index = recording->sites->len,
                        .name_index = recording->sites->len,
                        .kind = SITE_ZONE,
                        .name = pool_string(&reader_of(recording)->pool, name),
                        .category = recording->categories->pdata[0],
                        .subcategory = "",
                        .file = ""};
    struct site_total *own = keep(recording, recording->totals, total, sizeof *total);
    own->process = recording->processes->pdata[0];
    own->site = keep(recording, recording->sites, &site, sizeof site);
    own->buckets =
        keep(recording, NULL, total->buckets, total->bucket_count * sizeof *total->buckets);
}

void assembly_add_loss(struct recording *recording, enum loss_cause cause, uint64_t records)
{
    ((struct process *)recording->processes->pdata[0])->obstacles = OBSTACLE_UNKNOWN;
    struct loss_step step = {recording->duration_ns, records, records};
    struct loss loss = {recording->processes->pdata[0],           NULL, cause, records, 1,
                        keep(recording, NULL, &step, sizeof step)};
    keep(recording, recording->losses, &loss, sizeof loss);
}
