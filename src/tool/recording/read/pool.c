#include "tool/recording/read/pool.h"

#include "common/format/entries.h"

static void for_each_array(struct recording *recording, void (*apply)(GPtrArray **array))
{
    GPtrArray **arrays[] = {
        &recording->processes, &recording->threads,        &recording->categories,
        &recording->sites,     &recording->modules,        &recording->totals,
        &recording->losses,    &recording->notices,        &recording->functions,
        &recording->frames,    &recording->stacks,         &recording->marker_types,
        &recording->triggers,  &recording->callback_names, &recording->thread_patterns,
        &recording->sources,
    };
    for (size_t i = 0; i < G_N_ELEMENTS(arrays); i++)
        apply(arrays[i]);
}

static void make_array(GPtrArray **array)
{
    *array = g_ptr_array_new();
}

static void free_array(GPtrArray **array)
{
    g_ptr_array_unref(*array);
}

static const struct category *pool_category(struct pool *pool, const char *name, uint8_t color)
{
    name = pool_string(pool, *name ? name : "Other");
    bool is_new;
    struct category *category = POOL_INTERN(pool, struct category, &is_new, (uintptr_t)name);
    if (is_new) {
        *category = (struct category){
            .index = pool->recording->categories->len,
            .name = name,
            .color = color <= TACHO_COLOR_YELLOW ? color : TACHO_COLOR_GREY,
        };
        g_ptr_array_add(pool->recording->categories, category);
    }
    return category;
}

void pool_init(struct pool *pool, struct recording *recording)
{
    for_each_array(recording, make_array);
    *pool = (struct pool){
        .recording = recording,
        .texts = g_string_chunk_new(1 << 16),
        .objects = g_ptr_array_new_with_free_func(g_free),
        .by_key =
            g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL),
        .id_tables = id_tables_set_new(),
    };
    pool_category(pool, "", TACHO_COLOR_GREY);
}

void pool_clear(struct pool *pool)
{
    for_each_array(pool->recording, free_array);
    g_hash_table_destroy(pool->by_key);
    g_hash_table_destroy(pool->id_tables);
    g_ptr_array_unref(pool->objects);
    g_string_chunk_free(pool->texts);
}

const char *pool_text(struct pool *pool, struct cursor bytes)
{
    g_autofree char *valid = g_utf8_make_valid((const char *)bytes.at, (gssize)bytes.left);
    return g_string_chunk_insert_const(pool->texts, valid);
}

const char *pool_string(struct pool *pool, const char *string)
{
    return pool_text(pool, cursor_make(string, strlen(string)));
}

void *pool_allocate(struct pool *pool, size_t bytes)
{
    void *object = g_malloc0(bytes);
    g_ptr_array_add(pool->objects, object);
    return object;
}

void *pool_intern(struct pool *pool, const char *kind, const uintptr_t *words, size_t word_count,
                  size_t bytes, bool *is_new)
{
    GString *text = g_string_new(kind);
    g_string_append_len(text, (const char *)words, (gssize)(word_count * sizeof *words));
    g_autoptr(GBytes) key = g_string_free_to_bytes(text);
    void *object = g_hash_table_lookup(pool->by_key, key);
    *is_new = object == NULL;
    if (*is_new) {
        object = pool_allocate(pool, bytes);
        g_hash_table_insert(pool->by_key, g_steal_pointer(&key), object);
    }
    return object;
}

static const struct site *site_publish(struct pool *pool, struct site read)
{
    bool is_new;
    struct site *site = POOL_INTERN(pool, struct site, &is_new, read.kind, (uintptr_t)read.name,
                                    (uintptr_t)read.category, (uintptr_t)read.subcategory,
                                    (uintptr_t)read.file, read.line, (uintptr_t)read.type);
    if (!is_new)
        return site;
    *site = read;
    site->index = pool->recording->sites->len;
    g_ptr_array_add(pool->recording->sites, site);

    uint32_t *name_index = pool_intern(pool, "site name", &(uintptr_t){(uintptr_t)site->name}, 1,
                                       sizeof *name_index, &is_new);
    if (is_new)
        *name_index = site->index;
    site->name_index = *name_index;
    return site;
}

const struct site *pool_site(struct pool *pool, struct cursor content, const GPtrArray *types)
{
    struct site_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    struct site read = {.kind = entry.kind, .line = entry.line, .type = by_id(types, entry.type)};
    read.is_usage = (entry.flags & (SITE_IS_USAGE | SITE_IS_PAGE_FAULTS | SITE_IS_SCHEDULING)) != 0;
    read.is_evidence = (entry.flags & (SITE_IS_EVIDENCE | SITE_IS_SCHEDULING)) != 0;
    read.is_scheduling = (entry.flags & SITE_IS_SCHEDULING) != 0;
    read.is_page_faults = (entry.flags & SITE_IS_PAGE_FAULTS) != 0;
    read.name = pool_string(pool, cursor_string(&content));
    const char *category = cursor_string(&content);
    read.subcategory = pool_string(pool, cursor_string(&content));
    read.file = pool_string(pool, cursor_string(&content));
    if (content.failed || (entry.type != 0 && !read.type))
        return NULL;
    read.category = pool_category(pool, category, entry.color);
    return site_publish(pool, read);
}

const struct site *pool_own_site(struct pool *pool, const char *name, const char *category,
                                 tacho_color color, const struct marker_type *type)
{
    return site_publish(pool, (struct site){.kind = SITE_MARKER,
                                            .name = pool_string(pool, name),
                                            .category = pool_category(pool, category, color),
                                            .subcategory = pool_string(pool, ""),
                                            .file = pool_string(pool, ""),
                                            .type = type});
}

/* Whether `longer` only adds to a library's version, as libz.so.1.2.13 does to libz.so.1. */
static bool extends_version(const char *longer, const char *name)
{
    return strstr(name, ".so") && g_str_has_prefix(longer, name) && longer[strlen(name)] == '.';
}

/* A process knows a library by the link that it opened, and the recorder outside it by the file's
 * own name. Both get the link's, or each function would have two rows. */
static void module_share_name(struct pool *pool, struct module *module)
{
    bool is_new;
    struct module **first =
        POOL_INTERN(pool, struct module *, &is_new, (uintptr_t)module->build_id);
    if (is_new)
        *first = module;
    else if (extends_version(module->name, (*first)->name))
        module->name = (*first)->name;
    else if (extends_version((*first)->name, module->name))
        (*first)->name = module->name;
}

struct known_module *pool_module(struct pool *pool, struct cursor content)
{
    struct module_identity identity;
    if (!module_identity_read(content, &identity))
        return NULL;
    identity.path = g_string_chunk_insert_const(pool->texts, identity.path);
    g_autoptr(GString) hexadecimal = g_string_new(NULL);
    for (uint32_t i = 0; i < identity.build_id_bytes; i++)
        g_string_append_printf(hexadecimal, "%02x", identity.build_id[i]);
    const char *build_id = pool_string(pool, hexadecimal->str);

    bool is_new;
    struct known_module *known =
        POOL_INTERN(pool, struct known_module, &is_new, (uintptr_t)identity.path,
                    (uintptr_t)build_id, identity.file_bytes, identity.modified_unix_ns);
    if (!is_new)
        return known;
    g_autofree char *name = g_path_get_basename(identity.path);
    known->identity = identity;
    known->module = (struct module){.index = pool->recording->modules->len,
                                    .path = pool_string(pool, identity.path),
                                    .name = pool_string(pool, name),
                                    .build_id = build_id,
                                    .was_found = true};
    if (*build_id)
        module_share_name(pool, &known->module);
    g_ptr_array_add(pool->recording->modules, &known->module);
    return known;
}

void pool_list_once(struct pool *pool, GPtrArray *list, const char *string)
{
    const char *text = pool_string(pool, string);
    bool is_new;
    pool_intern(pool, "listed", (uintptr_t[]){(uintptr_t)list, (uintptr_t)text}, 2, 1, &is_new);
    if (is_new)
        g_ptr_array_add(list, (char *)text);
}

void pool_notice(struct pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sentence = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    pool_list_once(pool, pool->recording->notices, sentence);
}

enum {
    ID_LIMIT = 1 << 16,
    ALL_LOCATIONS = TACHO_LOCATION_NONE - 1,
};

/* A field, or a row if it has text. */
struct known_field {
    struct field field;
    const char *text;
};

static tacho_format default_format(tacho_field_type type)
{
    switch (type) {
    case TACHO_FIELD_ANY:
        return TACHO_FORMAT_DEFAULT;
    case TACHO_FIELD_DOUBLE:
        return TACHO_FORMAT_DECIMAL;
    case TACHO_FIELD_TIME:
        return TACHO_FORMAT_TIME;
    case TACHO_FIELD_DURATION:
        return TACHO_FORMAT_DURATION;
    default:
        return type <= TACHO_FIELD_U64 ? TACHO_FORMAT_INTEGER : TACHO_FORMAT_STRING;
    }
}

/* A number from a later version gets the default, which is 0. */
static unsigned known_or_default(uint8_t number, unsigned last)
{
    return number <= last ? number : 0;
}

static struct known_field *field_read(struct pool *pool, struct cursor content)
{
    struct field_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    const char *key = cursor_string(&content);
    const char *label = cursor_string(&content);
    const char *text = cursor_string(&content);
    if (content.failed)
        return NULL;

    g_autofree char *kind = g_strdup_printf("field %u %u %u %u %u", entry.type, entry.format,
                                            entry.graph, entry.color, entry.is_searchable);
    uintptr_t texts[] = {(uintptr_t)pool_string(pool, key), (uintptr_t)pool_string(pool, label),
                         (uintptr_t)pool_string(pool, text)};
    bool is_new;
    struct known_field *known =
        pool_intern(pool, kind, texts, G_N_ELEMENTS(texts), sizeof *known, &is_new);
    if (!is_new)
        return known;
    known->text = entry.type == TACHO_FIELD_ROW ? pool_string(pool, text) : NULL;
    known->field = (struct field){
        .key = pool_string(pool, *key ? key : "value"),
        .label = pool_string(pool, *label ? label : key),
        .type = known_or_default(entry.type, TACHO_FIELD_TEXT16),
        .format = known_or_default(entry.format, TACHO_FORMAT_DECIMAL),
        .graph = known_or_default(entry.graph, TACHO_GRAPH_FILLED_LINE),
        .color = known_or_default(entry.color, TACHO_COLOR_YELLOW),
        .is_searchable = entry.is_searchable != 0,
    };
    if (known->field.format == TACHO_FORMAT_DEFAULT)
        known->field.format = default_format(known->field.type);
    return known;
}

#define ADD_WORDS(array, ...)                                      \
    g_array_append_vals(array, ((const uintptr_t[]){__VA_ARGS__}), \
                        sizeof((const uintptr_t[]){__VA_ARGS__}) / sizeof(uintptr_t))

static GArray *type_key(const struct marker_type *type)
{
    GArray *key = g_array_new(false, false, sizeof(uintptr_t));
    ADD_WORDS(key, (uintptr_t)type->name, (uintptr_t)type->description,
              (uintptr_t)type->chart_label, (uintptr_t)type->tooltip_label,
              (uintptr_t)type->table_label, type->locations, type->groups, type->field_count);
    for (const struct field *field = type->fields; field < type->fields + type->field_count;
         field++)
        ADD_WORDS(key, (uintptr_t)field->key, (uintptr_t)field->label, field->type, field->format,
                  field->graph, field->color, field->is_searchable);
    for (uint32_t i = 0; i < type->row_count; i++)
        ADD_WORDS(key, (uintptr_t)type->rows[i].label, (uintptr_t)type->rows[i].text);
    return key;
}

static void *pool_copy(struct pool *pool, const void *data, size_t bytes)
{
    return memcpy(pool_allocate(pool, MAX(bytes, 1)), data, bytes);
}

const struct marker_type *marker_type_publish(struct pool *pool, const struct marker_type *like)
{
    g_autoptr(GArray) key = type_key(like);
    bool is_new;
    struct marker_type *type = pool_intern(pool, "marker type", (const uintptr_t *)key->data,
                                           key->len, sizeof *type, &is_new);
    if (is_new) {
        *type = *like;
        type->index = pool->recording->marker_types->len;
        type->fields = pool_copy(pool, like->fields, like->field_count * sizeof *like->fields);
        type->rows = pool_copy(pool, like->rows, like->row_count * sizeof *like->rows);
        g_ptr_array_add(pool->recording->marker_types, type);
    }
    return type;
}

uint32_t marker_type_find(const struct marker_type *type, const char *key)
{
    uint32_t i = 0;
    while (i < type->field_count && type->fields[i].key != key)
        i++;
    return i;
}

/* A repeated key gets a number, so that no value hides another. */
static struct field with_free_key(struct pool *pool, const struct marker_type *type,
                                  struct field field)
{
    const char *given = field.key;
    for (int number = 2; marker_type_find(type, field.key) < type->field_count; number++) {
        g_autofree char *key = g_strdup_printf("%s_%d", given, number);
        field.key = pool_string(pool, key);
    }
    return field;
}

static uint32_t locations_of(uint32_t given)
{
    if (given & TACHO_LOCATION_NONE)
        return 0;
    return given != 0 ? given & ALL_LOCATIONS : TACHO_LOCATION_CHART | TACHO_LOCATION_TABLE;
}

static const struct marker_type *type_read(struct pool *pool, const GPtrArray *known_fields,
                                           struct cursor content)
{
    struct type_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    struct field fields[TACHO_MAX_FIELDS];
    struct static_row rows[TACHO_MAX_FIELDS];
    struct marker_type type = {.locations = locations_of(entry.locations),
                               .groups = entry.groups,
                               .fields = fields,
                               .rows = rows};
    for (uint32_t i = 0, id; i < entry.field_count; i++) {
        cursor_copy(&content, &id, sizeof id);
        const struct known_field *known = by_id(known_fields, id);
        if (!known || i == TACHO_MAX_FIELDS)
            return NULL;
        if (known->text) {
            rows[type.row_count++] = (struct static_row){known->field.label, known->text};
        } else {
            fields[type.field_count] = with_free_key(pool, &type, known->field);
            type.field_count++;
        }
    }
    const char **texts[] = {&type.name, &type.description, &type.chart_label, &type.tooltip_label,
                            &type.table_label};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        *texts[i] = pool_string(pool, cursor_string(&content));
    return content.failed ? NULL : marker_type_publish(pool, &type);
}

void marker_types_add(struct pool *pool, GPtrArray *fields, GPtrArray *types,
                      struct cursor catalogue)
{
    struct name_entry name;
    for (struct cursor rest = catalogue; name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_FIELD && name.id < ID_LIMIT && !by_id(fields, name.id))
            set_by_id(fields, name.id, field_read(pool, name.content));
    for (struct cursor rest = catalogue; name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_TYPE && name.id < ID_LIMIT && !by_id(types, name.id))
            set_by_id(types, name.id, type_read(pool, fields, name.content));
}

const struct marker_type *marker_types_merge(struct pool *pool, const struct marker_type *first,
                                             const struct marker_type *second)
{
    if (first == second)
        return first;
    struct field fields[PAYLOAD_MAX_VALUES];
    struct marker_type merged = *first;
    merged.fields = memcpy(fields, first->fields, first->field_count * sizeof *fields);
    for (uint32_t i = 0; i < second->field_count; i++)
        if (marker_type_find(first, second->fields[i].key) == first->field_count)
            fields[merged.field_count++] = second->fields[i];
    return marker_type_publish(pool, &merged);
}
