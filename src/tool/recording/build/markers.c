/* The builder's sites, marker types and markers, and the usage readings that are made of them. */
#include "common/format/marker_record.h"
#include "common/format/usage_types.h"
#include "tool/recording/build/state.h"

static uint32_t add_field(struct built_process *process, const tacho_field *field)
{
    struct field_entry entry = {.type = (uint8_t)field->type,
                                .format = (uint8_t)field->format,
                                .graph = (uint8_t)field->graph,
                                .color = (uint8_t)field->color,
                                .is_searchable = field->searchable};
    struct buffer content = {0};
    buffer_put(&content, &entry, sizeof entry);
    buffer_put_terminated(&content, field->key);
    buffer_put_terminated(&content, field->label);
    buffer_put_terminated(&content, field->text);
    return built_process_add_name(process, CATALOGUE_FIELD, &content);
}

static uint32_t add_type(struct built_process *process, const tacho_marker_type *type)
{
    struct type_entry entry = {type->locations, type->groups, (uint32_t)type->field_count};
    struct buffer content = {0};
    buffer_put(&content, &entry, sizeof entry);
    for (size_t i = 0; i < type->field_count; i++)
        buffer_put(&content, &(uint32_t){add_field(process, &type->fields[i])}, sizeof(uint32_t));
    const char *texts[] = {type->name, type->description, type->chart_label, type->tooltip_label,
                           type->table_label};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        buffer_put_terminated(&content, texts[i]);
    return built_process_add_name(process, CATALOGUE_TYPE, &content);
}

/* Returns 0 if there is no room for it. */
static uint32_t site_id(struct built_process *process, const struct built_site *site)
{
    uint32_t id = GPOINTER_TO_UINT(g_hash_table_lookup(process->site_ids, site));
    if (id != 0 || process->last_ids[CATALOGUE_SITE] + 1 == SITE_ID_NONE)
        return id;
    struct site_entry entry = {.kind = (uint8_t)site->kind,
                               .color = (uint8_t)site->color,
                               .flags = site->flags,
                               .type = site->type ? add_type(process, site->type) : 0};
    struct buffer content = {0};
    buffer_put(&content, &entry, sizeof entry);
    buffer_put_terminated(&content, site->name);
    buffer_put_terminated(&content, site->category);
    buffer_put_terminated(&content, NULL); /* subcategory */
    buffer_put_terminated(&content, NULL); /* file */
    id = built_process_add_name(process, CATALOGUE_SITE, &content);
    g_hash_table_insert(process->site_ids, (void *)site, GUINT_TO_POINTER(id));
    return id;
}

static uint8_t kind_of(tacho_value value)
{
    return (uint8_t)value.head_;
}

static size_t text_bytes_of(tacho_value value)
{
    return value_kind_is_text(kind_of(value)) ? value.head_ >> 8 : 0;
}

static void value_put(struct buffer *out, tacho_value value)
{
    size_t text_bytes = text_bytes_of(value);
    uint64_t number = value_kind_is_text(kind_of(value)) ? text_bytes : value.bits_;
    size_t bytes = number ? (g_bit_storage(number) + 7) / 8 : 0;
    buffer_put(out, &(uint8_t){(uint8_t)(kind_of(value) << VALUE_KIND_SHIFT | bytes)}, 1);
    buffer_put(out, &number, bytes);
    if (text_bytes > 0)
        buffer_put(out, value.text_, text_bytes);
}

static bool is_too_large(const struct built_marker *marker)
{
    size_t text_bytes = 0;
    for (size_t i = 0; i < marker->value_count; i++)
        text_bytes += text_bytes_of(marker->values[i]);
    return marker->value_count > TACHO_MAX_FIELDS || text_bytes > MARKER_MAX_TEXT_BYTES;
}

void built_thread_add_marker(struct built_thread *thread, const struct built_marker *marker)
{
    uint32_t site = site_id(thread->process, marker->site);
    if (site == 0 || is_too_large(marker)) {
        built_process_add_loss(thread->process, thread, site ? LOSS_TOO_LARGE : LOSS_NO_SITE, 1);
        return;
    }
    struct buffer *block = &thread->block;
    size_t position = built_record_begin(thread, marker->time_ns, 0);
    buffer_put_uint(block, site);
    buffer_put_uint(block, marker->value_count);
    for (size_t i = 0; i < marker->value_count; i++)
        value_put(block, marker->values[i]);
    buffer_put_uint(block, (marker->since_ns ? MARKER_HAS_SINCE : 0) |
                               (marker->stack.depth ? MARKER_HAS_STACK : 0));
    if (marker->since_ns)
        buffer_put_uint(block, zigzag((int64_t)(marker->since_ns - marker->time_ns)));
    if (marker->stack.depth) {
        buffer_put_uint(block, 0); /* captured by this thread, */
        buffer_put_uint(block, 0); /* at this time */
        built_stack_put(thread->process, block, marker->stack);
    }
    built_record_end(thread, position, RECORD_MARK);
}

#define USAGE_SITE(variable, kind, name, type)                                                   \
    static const struct built_site variable = {kind,          name,   "Usage", TACHO_COLOR_GREY, \
                                               SITE_IS_USAGE, &(type)}

USAGE_SITE(thread_site, SITE_MARKER, "Thread usage", thread_type);
USAGE_SITE(process_site, SITE_MARKER, "Process usage", process_type);
USAGE_SITE(user_site, SITE_GAUGE, "User CPU", load_type);
USAGE_SITE(system_site, SITE_GAUGE, "System CPU", load_type);
USAGE_SITE(memory_site, SITE_GAUGE, USAGE_RESIDENT_NAME, memory_type);

static double load_of(const uint64_t *used, uint64_t cpu_ns)
{
    return (double)cpu_ns / (double)used[USAGE_PERIOD_NS];
}

static void add_reading(struct built_thread *thread, const struct built_site *site,
                        uint64_t time_ns, const uint64_t *used, size_t count)
{
    tacho_value values[USAGE_PROCESS_FIELDS];
    values[USAGE_LOAD] = tacho_double(load_of(used, used[USAGE_USER_NS] + used[USAGE_SYSTEM_NS]));
    for (size_t field = USAGE_PERIOD_NS; field < count; field++)
        values[field] = field <= USAGE_SYSTEM_NS ? tacho_duration((int64_t)used[field])
                                                 : tacho_uint(used[field]);
    struct built_marker marker = {site, time_ns, .values = values, .value_count = count};
    built_thread_add_marker(thread, &marker);
}

static void add_level(struct built_thread *thread, const struct built_site *site, uint64_t time_ns,
                      double level)
{
    tacho_value value = tacho_double(level);
    struct built_marker marker = {site, time_ns, .values = &value, .value_count = 1};
    built_thread_add_marker(thread, &marker);
}

void built_thread_add_usage(struct built_thread *thread, uint64_t time_ns,
                            const uint64_t used[USAGE_THREAD_FIELDS])
{
    if (used[USAGE_PERIOD_NS] != 0)
        add_reading(thread, &thread_site, time_ns, used, USAGE_THREAD_FIELDS);
}

void built_thread_add_process_usage(struct built_thread *thread, uint64_t time_ns,
                                    const uint64_t used[USAGE_PROCESS_FIELDS])
{
    if (used[USAGE_PERIOD_NS] == 0)
        return;
    add_reading(thread, &process_site, time_ns, used, USAGE_PROCESS_FIELDS);
    add_level(thread, &user_site, time_ns, load_of(used, used[USAGE_USER_NS]));
    add_level(thread, &system_site, time_ns, load_of(used, used[USAGE_SYSTEM_NS]));
    if (used[USAGE_RESIDENT_BYTES] != 0)
        add_level(thread, &memory_site, time_ns, (double)used[USAGE_RESIDENT_BYTES]);
}
