/* Exports pprof's profile.proto, streaming it as it is built. */
#include "tool/export/pprof/pprof.h"

#include <inttypes.h>
#include <pprof.pb-c.h>
#include <stdbool.h>

#include "tool/analysis/frames.h"
#include "tool/export/convert.h"
#include "tool/export/export.h"
#include "tool/export/messages.h"
#include "tool/export/warnings.h"
#include "tool/util/text.h"

/* The encoder, which knows nothing of recordings.
 *
 * Each string, function, location and sample goes out at once, as a profile with just that in
 * it. */

struct pprof {
    struct message_stream messages;
    size_t type_count;
    uint64_t location_count;
    /* Each of these gives an id for a text that it owns. */
    GHashTable *strings;
    GHashTable *mappings;
    GHashTable *functions;
    GHashTable *named_locations;
};

/* The items of some fields are pointers, so the field gives the type. */
#define WRITE_ONE(pprof, field, item)                     \
    do {                                                  \
        Pprof__Profile piece = PPROF__PROFILE__INIT;      \
        piece.n_##field = 1;                              \
        piece.field = (__typeof__(*piece.field)[]){item}; \
        message_write(&(pprof)->messages, &piece.base);   \
    } while (0)

static GHashTable *ids_new(void)
{
    return g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
}

static uint64_t id_find(GHashTable *ids, const char *key)
{
    return GPOINTER_TO_SIZE(g_hash_table_lookup(ids, key));
}

static uint64_t id_keep(GHashTable *ids, const char *key, uint64_t id)
{
    g_hash_table_insert(ids, g_strdup(key), GSIZE_TO_POINTER(id));
    return id;
}

static uint64_t id_add(GHashTable *ids, const char *key)
{
    return id_keep(ids, key, g_hash_table_size(ids) + 1);
}

static int64_t string_index(struct pprof *pprof, const char *text)
{
    if (!text || !*text)
        return 0;
    uint64_t index = id_find(pprof->strings, text);
    if (index)
        return (int64_t)index;
    g_autofree char *safe = text_safe(text);
    WRITE_ONE(pprof, string_table, safe);
    return (int64_t)id_add(pprof->strings, text);
}

static Pprof__ValueType value_type_make(struct pprof *pprof, struct pprof_type type)
{
    Pprof__ValueType message = PPROF__VALUE_TYPE__INIT;
    message.type = string_index(pprof, type.name);
    message.unit = string_index(pprof, type.unit);
    return message;
}

static void header_write(struct pprof *pprof, const struct pprof_header *header)
{
    for (size_t i = 0; i < header->type_count; i++) {
        Pprof__ValueType type = value_type_make(pprof, header->types[i]);
        WRITE_ONE(pprof, sample_type, &type);
    }
    Pprof__ValueType period_type = value_type_make(pprof, header->period_type);
    Pprof__Profile profile = PPROF__PROFILE__INIT;
    profile.default_sample_type = string_index(pprof, header->types[header->default_type].name);
    profile.period_type = &period_type;
    profile.period = (int64_t)header->period;
    profile.time_nanos = (int64_t)header->start_unix_ns;
    profile.duration_nanos = header->duration_ns;
    message_write(&pprof->messages, &profile.base);
}

struct pprof *pprof_begin(FILE *stream, const struct pprof_header *header)
{
    struct pprof *pprof = g_new(struct pprof, 1);
    *pprof = (struct pprof){
        .messages = message_stream_new(stream),
        .type_count = header->type_count,
        .strings = ids_new(),
        .mappings = ids_new(),
        .functions = ids_new(),
        .named_locations = ids_new(),
    };
    WRITE_ONE(pprof, string_table, "");
    header_write(pprof, header);
    return pprof;
}

void pprof_end(struct pprof *pprof)
{
    g_hash_table_unref(pprof->named_locations);
    g_hash_table_unref(pprof->functions);
    g_hash_table_unref(pprof->mappings);
    g_hash_table_unref(pprof->strings);
    message_stream_clear(&pprof->messages);
    g_free(pprof);
}

void pprof_add_comment(struct pprof *pprof, const char *text)
{
    int64_t index = string_index(pprof, text);
    WRITE_ONE(pprof, comment, index);
}

static char *pair_key_new(int64_t first, int64_t second)
{
    return g_strdup_printf("%" PRId64 " %" PRId64, first, second);
}

uint64_t pprof_mapping(struct pprof *pprof, const char *path, const char *build_id)
{
    Pprof__Mapping mapping = PPROF__MAPPING__INIT;
    mapping.filename = string_index(pprof, path);
    mapping.build_id = string_index(pprof, build_id);
    g_autofree char *key = pair_key_new(mapping.filename, mapping.build_id);
    mapping.id = id_find(pprof->mappings, key);
    if (mapping.id)
        return mapping.id;

    mapping.id = id_add(pprof->mappings, key);
    /* A mapping of all memory tells pprof that addresses are already those of the file. */
    mapping.memory_limit = UINT64_MAX;
    /* These keep it from looking for symbols again, perhaps in another build. */
    mapping.has_functions = mapping.has_filenames = true;
    mapping.has_line_numbers = mapping.has_inline_frames = true;
    WRITE_ONE(pprof, mapping, &mapping);
    return mapping.id;
}

/* A line has no file of its own, so a function appears once for each file that it has lines in. */
static uint64_t function_id(struct pprof *pprof, const struct pprof_line *line)
{
    Pprof__Function function = PPROF__FUNCTION__INIT;
    function.name = string_index(pprof, line->function);
    function.filename = string_index(pprof, line->file);
    g_autofree char *key = pair_key_new(function.name, function.filename);
    function.id = id_find(pprof->functions, key);
    if (!function.id) {
        function.id = id_add(pprof->functions, key);
        WRITE_ONE(pprof, function, &function);
    }
    return function.id;
}

uint64_t pprof_add_location(struct pprof *pprof, uint64_t mapping, uint64_t address,
                            const struct pprof_line *lines, size_t line_count)
{
    g_autofree Pprof__Line *items = g_new(Pprof__Line, line_count);
    g_autofree Pprof__Line **list = g_new(Pprof__Line *, line_count);
    for (size_t i = 0; i < line_count; i++) {
        list[i] = &items[i];
        pprof__line__init(&items[i]);
        items[i].function_id = function_id(pprof, &lines[i]);
        items[i].line = lines[i].line;
    }
    Pprof__Location location = PPROF__LOCATION__INIT;
    location.id = ++pprof->location_count;
    location.mapping_id = mapping;
    location.address = address;
    location.n_line = line_count;
    location.line = list;
    WRITE_ONE(pprof, location, &location);
    return location.id;
}

uint64_t pprof_location_named(struct pprof *pprof, const char *function)
{
    struct pprof_line line = {.function = function};
    return id_find(pprof->named_locations, function)
               ?: id_keep(pprof->named_locations, function,
                          pprof_add_location(pprof, 0, 0, &line, 1));
}

void pprof_add_sample(struct pprof *pprof, const struct pprof_sample *sample)
{
    g_autofree Pprof__Label *items = g_new(Pprof__Label, sample->label_count);
    g_autofree Pprof__Label **list = g_new(Pprof__Label *, sample->label_count);
    Pprof__Sample message = PPROF__SAMPLE__INIT;
    for (size_t i = 0; i < sample->label_count; i++) {
        pprof__label__init(&items[i]);
        items[i].str = string_index(pprof, sample->labels[i].text);
        if (items[i].str) {
            items[i].key = string_index(pprof, sample->labels[i].key);
            list[message.n_label++] = &items[i];
        }
    }
    message.label = list;
    message.n_location_id = sample->location_count;
    message.location_id = (uint64_t *)sample->locations;
    message.n_value = pprof->type_count;
    message.value = (int64_t *)sample->values;
    WRITE_ONE(pprof, sample, &message);
}

/* Recordings as profiles.
 *
 * One view of a recording as a pprof profile. Zones are labels rather than frames, because pprof
 * would give a zone's frame the self time of its function. */

enum {
    /* Contexts can make every sample distinct. Past this many sums, flush them to bound memory. */
    MAX_SUMS = 1 << 18
};

struct converter {
    struct pprof *pprof;
    GHashTable *locations; /* ids, by the first frame of a place */
    GHashTable *sums;      /* a set of struct charge */
    GPtrArray *in_order;   /* owns them */
    uint64_t count;
};

static guint charge_hash(const void *key)
{
    const struct charge *charge = key;
    return (charge->stack->index * 8191 + g_direct_hash(charge->thread)) * 127 +
           g_int64_hash(&charge->context);
}

static gboolean charge_equal(const void *left, const void *right)
{
    const struct charge *a = left;
    const struct charge *b = right;
    return a->stack == b->stack && a->thread == b->thread && a->context == b->context &&
           a->state == b->state && a->process == b->process && a->allocator == b->allocator;
}

static uint64_t mapping_of(struct pprof *pprof, const struct module *module)
{
    return module ? pprof_mapping(pprof, module->path, module->build_id) : 0;
}

static uint64_t location_of(struct converter *converter, const GPtrArray *place)
{
    uint64_t id = GPOINTER_TO_SIZE(g_hash_table_lookup(converter->locations, place->pdata[0]));
    if (id)
        return id;
    g_autofree struct pprof_line *lines = g_new(struct pprof_line, place->len);
    for (guint i = 0; i < place->len; i++) {
        const struct frame *frame = place->pdata[i];
        lines[i] = (struct pprof_line){frame->function->name, frame->file, frame->line};
    }
    const struct frame *first = place->pdata[0];
    uint64_t address = function_is_interpreted(first->function) ? 0 : first->address;
    id = pprof_add_location(converter->pprof,
                            mapping_of(converter->pprof, function_binary(first->function)), address,
                            lines, place->len);
    g_hash_table_insert(converter->locations, place->pdata[0], GSIZE_TO_POINTER(id));
    return id;
}

static GArray *locations_new(struct converter *converter, const struct charge *sum)
{
    const struct stack *stack = sum->stack;
    GArray *ids = g_array_sized_new(false, false, sizeof(uint64_t), stack->depth);
    g_autoptr(GPtrArray) place = g_ptr_array_new();
    while (place_next(&stack, place))
        g_array_append_vals(ids, &(uint64_t){location_of(converter, place)}, 1);
    if (ids->len == 0) {
        uint64_t id = pprof_location_named(converter->pprof, sum->state ?: "[unknown]");
        g_array_append_val(ids, id);
    }
    return ids;
}

static const char *innermost_zone(const struct stack *stack)
{
    while (stack && stack->frame->function->kind != FUNCTION_ZONE)
        stack = stack->caller;
    return stack ? stack->frame->function->name : NULL;
}

/* "[wait: io]" without its brackets, which pprof's filters would take for a pattern. */
static char *state_new(const char *label)
{
    return label ? g_strndup(label + 1, strlen(label) - 2) : NULL;
}

/* As text, because pprof takes a number for an amount, to be rounded and scaled. */
static char *id_new(uint64_t id)
{
    return id ? g_strdup_printf("%" PRIu64, id) : NULL;
}

static void sum_write(struct converter *converter, const struct charge *sum)
{
    g_autoptr(GString) zones = g_string_new(NULL);
    folded_append_zones(zones, sum->stack);
    g_autofree char *state = state_new(sum->state);
    g_autofree char *pid = id_new(sum->process->pid);
    g_autofree char *tid = sum->thread ? id_new(sum->thread->tid) : NULL;
    g_autofree char *context = id_new(sum->context);
    const struct pprof_label labels[] = {
        {"process", sum->process->name},
        {"pid", pid},
        {"thread", sum->thread ? sum->thread->name : NULL},
        {"tid", tid},
        {"zone", innermost_zone(sum->stack)},
        {"zones", zones->str},
        {"context", context},
        {"state", state},
        {"allocator", sum->allocator},
    };
    g_autoptr(GArray) locations = locations_new(converter, sum);
    struct pprof_sample sample = {
        .locations = (const uint64_t *)locations->data,
        .location_count = locations->len,
        .values = (const int64_t[]){(int64_t)sum->count, (int64_t)sum->amount},
        .labels = labels,
        .label_count = G_N_ELEMENTS(labels),
    };
    pprof_add_sample(converter->pprof, &sample);
}

static void sums_flush(struct converter *converter)
{
    for (guint i = 0; i < converter->in_order->len; i++)
        sum_write(converter, converter->in_order->pdata[i]);
    g_hash_table_remove_all(converter->sums);
    g_ptr_array_set_size(converter->in_order, 0);
}

static void add_charge(void *state, const struct charge *charge)
{
    struct converter *converter = state;
    converter->count++;
    if (stack_is_passing(charge->stack)) {
        sum_write(converter, charge);
        return;
    }
    struct charge *sum = g_hash_table_lookup(converter->sums, charge);
    if (sum) {
        sum->count += charge->count;
        sum->amount += charge->amount;
        return;
    }
    if (converter->in_order->len == MAX_SUMS)
        sums_flush(converter);
    sum = g_memdup2(charge, sizeof *charge);
    g_hash_table_add(converter->sums, sum);
    g_ptr_array_add(converter->in_order, sum);
}

struct pprof *pprof_begin_view(FILE *stream, const struct stack_view *view, uint64_t period_ns,
                               uint64_t start_unix_ns, int64_t duration_ns)
{
    const struct pprof_type types[] = {
        {view->count_name, "count"},
        {view->amount_name, stack_view_is_of_heap(view) ? "bytes" : "nanoseconds"}};
    bool is_sampled = view->unit == CHARGE_SAMPLED_NS;
    struct pprof_header header = {
        .types = types,
        .type_count = G_N_ELEMENTS(types),
        .default_type = 1,
        .period_type = types[is_sampled],
        .period = is_sampled ? period_ns : 1,
        .start_unix_ns = start_unix_ns,
        .duration_ns = duration_ns,
    };
    return pprof_begin(stream, &header);
}

/* pprof names the profile after its first mapping, so that is the busiest process's program. */
static void add_program(struct pprof *pprof, const struct recording *recording,
                        const struct scope *scope)
{
    const struct process *busiest = NULL;
    for (guint i = 0; i < recording->processes->len; i++) {
        const struct process *process = recording->processes->pdata[i];
        if (scope_has_process(scope, process) && (!busiest || process->cpu_ns > busiest->cpu_ns))
            busiest = process;
    }
    for (guint i = 0; busiest && i < recording->modules->len; i++) {
        const struct module *module = recording->modules->pdata[i];
        if (g_str_equal(module->path, busiest->executable))
            mapping_of(pprof, module);
    }
}

bool pprof_add_recording(struct pprof *pprof, struct recording *recording,
                         const struct scope *scope, const struct stack_view *view, uint64_t *count,
                         GError **error)
{
    g_autoptr(GHashTable) locations = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) sums = g_hash_table_new(charge_hash, charge_equal);
    g_autoptr(GPtrArray) in_order = g_ptr_array_new_with_free_func(g_free);
    struct converter converter = {pprof, locations, sums, in_order, 0};
    add_program(pprof, recording, scope);
    struct charge_sink sink = {&converter, add_charge, .takes_passing_stacks = true};
    bool is_read = stack_view_read(view, recording, scope, &sink, error);
    *count += converter.count;
    sums_flush(&converter);
    return is_read;
}

bool export_pprof(struct recording *recording, const struct scope *scope,
                  const struct stack_view *view, FILE *stream, GError **error)
{
    int64_t start_ns = MAX(scope->filter.from_ns, 0);
    struct pprof *pprof = pprof_begin_view(
        stream, view, sampling_period_ns(recording), recording->start_unix_ns + start_ns,
        MIN(scope->filter.to_ns, recording->duration_ns) - start_ns);
    uint64_t count = 0;
    bool is_read = pprof_add_recording(pprof, recording, scope, view, &count, error);
    if (count == 0)
        stack_view_note_empty(view, recording);
    g_autoptr(GPtrArray) warnings = warnings_new(recording, scope);
    for (guint i = 0; i < warnings->len; i++)
        pprof_add_comment(pprof, warnings->pdata[i]);
    pprof_end(pprof);
    return is_read;
}
