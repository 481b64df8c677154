#include "tool/recording/read/interpreted.h"

#include "common/format/entries.h"
#include "tool/recording/python.h"

#include <string.h>

/* The tables are by id. They are sparse, since a chunk has only the functions that it uses. */
struct interpreted_names {
    GHashTable *languages;
    GHashTable *files;
    GHashTable *functions;
    const char *language; /* the latest */
};

struct known_file {
    struct known_module known;
    uint32_t function_count;
};

static void *lookup(GHashTable *table, uint64_t id)
{
    return g_hash_table_lookup(table, GSIZE_TO_POINTER(id));
}

static struct interpreted_names *names_new(void)
{
    struct interpreted_names *names = g_new0(struct interpreted_names, 1);
    names->languages = g_hash_table_new(NULL, NULL);
    names->files = g_hash_table_new(NULL, NULL);
    names->functions = g_hash_table_new(NULL, NULL);
    return names;
}

void interpreted_names_free(struct interpreted_names *names)
{
    g_hash_table_destroy(names->languages);
    g_hash_table_destroy(names->files);
    g_hash_table_destroy(names->functions);
    g_free(names);
}

static void add_interpreter(struct interpreted_names **names, struct pool *pool,
                            const GPtrArray *modules, struct name_entry name)
{
    struct interpreter_entry entry;
    cursor_copy(&name.content, &entry, sizeof entry);
    const char *language = cursor_string(&name.content);
    if (name.content.failed)
        return;
    *names = *names ?: names_new();
    (*names)->language = pool_string(pool, language);
    g_hash_table_insert((*names)->languages, GSIZE_TO_POINTER(name.id), (void *)(*names)->language);
    struct known_module *known = by_id(modules, entry.module);
    if (known)
        known->module.has_interpreter = true;
}

/* The interpreter and its extension modules belong to whom the sources beside them do. */
static void place_binaries(const GPtrArray *modules)
{
    for (guint i = 0; i < modules->len; i++) {
        struct known_module *known = modules->pdata[i];
        if (known && known->module.origin == FILE_OF_USER)
            known->module.origin = python_is_whole_module(&known->module)
                                       ? FILE_OF_STANDARD_LIBRARY
                                       : python_origin_of(known->module.path, NULL);
    }
}

/* Puts one more of its directories before a file's name. False if it has them all. */
static bool name_lengthen(struct module *file)
{
    if (file->name == file->path)
        return false;
    file->name--;
    while (file->name > file->path && file->name[-1] != '/')
        file->name--;
    return true;
}

struct name_claim {
    struct module *holder; /* NULL once two have wanted the name */
};

/* Two files of one name, as views.py often is, take directories until they differ. */
static void name_take(struct pool *pool, struct module *file)
{
    for (;;) {
        bool is_new;
        struct name_claim *claim =
            POOL_INTERN(pool, struct name_claim, &is_new, (uintptr_t)pool_string(pool, file->name));
        if (is_new) {
            claim->holder = file;
            return;
        }
        struct module *other = g_steal_pointer(&claim->holder);
        if (other && name_lengthen(other))
            name_take(pool, other);
        if (!name_lengthen(file))
            return;
    }
}

static struct known_file *file_read(const struct interpreted_names *names, struct pool *pool,
                                    struct cursor content)
{
    struct interpreted_file_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    const char *path = pool_string(pool, cursor_string(&content));
    const char *language = lookup(names->languages, entry.interpreter);
    if (content.failed || !language)
        return NULL;
    bool is_new;
    struct known_file *file = POOL_INTERN(pool, struct known_file, &is_new, (uintptr_t)path);
    if (!is_new)
        return file;
    struct module *module = &file->known.module;
    file->known.identity.path = path;
    *module = (struct module){.index = pool->recording->modules->len,
                              .path = path,
                              .build_id = "",
                              .was_found = true,
                              .language = language};
    module->origin = python_origin_of(path, &module->name);
    name_take(pool, module);
    g_ptr_array_add(pool->recording->modules, module);
    return file;
}

static struct interpreted_function *function_read(const struct interpreted_names *names,
                                                  struct pool *pool, struct cursor content)
{
    struct interpreted_function_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    const char *name = pool_string(pool, cursor_string(&content));
    struct known_file *file = lookup(names->files, entry.file);
    if (content.failed || !file)
        return NULL;
    bool is_new;
    struct interpreted_function *function =
        POOL_INTERN(pool, struct interpreted_function, &is_new, (uintptr_t)file, (uintptr_t)name,
                    entry.first_line);
    if (is_new)
        *function = (struct interpreted_function){&file->known, name, entry.first_line,
                                                  ++file->function_count};
    return function;
}

/* An entry may come before the one that it refers to, so each kind has a pass. */
void interpreted_names_add(struct interpreted_names **names, struct pool *pool,
                           const GPtrArray *modules, struct cursor catalogue)
{
    struct name_entry name;
    for (struct cursor rest = catalogue; name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_INTERPRETER)
            add_interpreter(names, pool, modules, name);
    const struct interpreted_names *own = *names;
    if (own)
        place_binaries(modules);
    for (struct cursor rest = catalogue; own && name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_INTERPRETED_FILE && !lookup(own->files, name.id))
            g_hash_table_insert(own->files, GSIZE_TO_POINTER(name.id),
                                file_read(own, pool, name.content));
    for (struct cursor rest = catalogue; own && name_entry_get(&rest, &name);)
        if (name.kind == CATALOGUE_INTERPRETED_FUNCTION && name.id != 0 &&
            !lookup(own->functions, name.id))
            g_hash_table_insert(own->functions, GSIZE_TO_POINTER(name.id),
                                function_read(own, pool, name.content));
}

const struct interpreted_function *interpreted_function_of(const struct interpreted_names *names,
                                                           frame_t frame)
{
    return names ? lookup(names->functions, frame_function(frame)) : NULL;
}

char *interpreted_gap_name(const struct interpreted_names *names, frame_t frame)
{
    const char *language = names ? names->language : "interpreted";
    if (frame == frame_interpreted(0, INTERPRETED_UNSEEN))
        return g_strdup_printf("[%s frames not read]", language);
    return frame == frame_interpreted(0, INTERPRETED_UNREADABLE)
               ? g_strdup_printf("[%s frames unreadable]", language)
               : g_strdup_printf("[%s name not recorded]", language);
}
