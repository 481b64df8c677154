#include "tool/recording/read/pool.h"

#include "common/format/entries.h"

static void for_each_array(struct recording *recording, void (*apply)(GPtrArray **array))
{
    GPtrArray **arrays[] = {
        &recording->processes, &recording->threads, &recording->categories,
        &recording->sites,     &recording->modules, &recording->totals,
        &recording->losses,    &recording->notices, &recording->functions,
        &recording->frames,    &recording->stacks,  &recording->marker_types,
        &recording->triggers,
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
    };
    pool_category(pool, "", TACHO_COLOR_GREY);
}

void pool_clear(struct pool *pool)
{
    for_each_array(pool->recording, free_array);
    g_hash_table_destroy(pool->by_key);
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
    read.is_usage = (entry.flags & SITE_IS_USAGE) != 0;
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
    g_ptr_array_add(pool->recording->modules, &known->module);
    return known;
}

void pool_notice(struct pool *pool, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *sentence = g_strdup_vprintf(format, arguments);
    va_end(arguments);

    const char *text = pool_string(pool, sentence);
    bool is_new;
    pool_intern(pool, "notice", &(uintptr_t){(uintptr_t)text}, 1, 1, &is_new);
    if (is_new)
        g_ptr_array_add(pool->recording->notices, (char *)text);
}
