/* Each string, function, location and sample goes out at once, as a profile with just that in it.
 */
#include "tool/export/pprof/writer.h"

#include "tool/export/messages.h"
#include "tool/util/text.h"

#include <inttypes.h>
#include <pprof.pb-c.h>
#include <stdbool.h>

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
