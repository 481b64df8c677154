#include "tool/report/html/names.h"

#include "tool/report/html/escape.h"

#include <string.h>

enum {
    WHOLE_MAX_BYTES = 1000000, /* for all that long names have beyond their abridgements */
    ABRIDGED_MAX_BYTES = 2000000,
    MIN_COLUMNS = 32
};

/* Numbers things in the order in which they come. */
struct numbering {
    GPtrArray *items;
    GHashTable *numbers; /* plus 1 */
};

struct page_names {
    struct numbering names;
    struct numbering paths; /* a recording's equal texts are one pointer */
};

static struct numbering numbering_new(void)
{
    return (struct numbering){g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
}

static void numbering_clear(struct numbering *numbering)
{
    g_ptr_array_unref(numbering->items);
    g_hash_table_destroy(numbering->numbers);
}

static uint32_t number_of(const struct numbering *numbering, const void *item)
{
    uint32_t number = GPOINTER_TO_UINT(g_hash_table_lookup(numbering->numbers, item));
    if (number == 0) {
        g_ptr_array_add(numbering->items, (void *)item);
        number = numbering->items->len;
        g_hash_table_insert(numbering->numbers, (void *)item, GUINT_TO_POINTER(number));
    }
    return number - 1;
}

struct page_names *page_names_new(void)
{
    struct page_names names = {numbering_new(), numbering_new()};
    return g_memdup2(&names, sizeof names);
}

void page_names_free(struct page_names *names)
{
    numbering_clear(&names->names);
    numbering_clear(&names->paths);
    g_free(names);
}

uint32_t page_names_number(struct page_names *names, const struct flame_name *name)
{
    number_of(&names->names, name->plain);
    return number_of(&names->names, name);
}

guint page_names_count(const struct page_names *names)
{
    return names->names.items->len;
}

void page_names_truncate(struct page_names *names, guint count)
{
    for (guint i = count; i < names->names.items->len; i++)
        g_hash_table_remove(names->names.numbers, names->names.items->pdata[i]);
    g_ptr_array_set_size(names->names.items, (gint)count);
}

/* An estimate, since abridging each name for each width would take seconds. */
static size_t bytes_within(const GPtrArray *names, size_t columns)
{
    size_t bytes = 0;
    for (guint i = 0; i < names->len; i++) {
        const struct flame_name *name = names->pdata[i];
        if (name == name->plain)
            bytes += html_escaped_bytes(name->text) * columns / MAX(strlen(name->text), columns);
    }
    return bytes;
}

/* The page shows the text of the plain variant, so no other needs one. */
static void write_texts(const GPtrArray *names, struct json *json)
{
    size_t columns = FLAME_NAME_COLUMNS;
    while (columns / 2 >= MIN_COLUMNS && bytes_within(names, columns) > ABRIDGED_MAX_BYTES)
        columns /= 2;
    size_t room_bytes = WHOLE_MAX_BYTES;
    json_put_array(json, "names");
    for (guint i = 0; i < names->len; i++) {
        const struct flame_name *name = names->pdata[i];
        g_autofree char *abridged =
            name == name->plain ? flame_name_abridge(name, columns) : g_strdup("");
        size_t abridged_bytes = html_escaped_bytes(abridged);
        size_t extra_bytes = MAX(html_escaped_bytes(name->text), abridged_bytes) - abridged_bytes;
        bool is_whole = name == name->plain && extra_bytes <= room_bytes;
        room_bytes -= is_whole ? extra_bytes : 0;
        g_autofree char *marked =
            g_strdup_printf("%d%s", name->kind, is_whole ? name->text : abridged);
        json_string(json, marked);
    }
    json_end_array(json);
}

static void write_place(const struct page_names *names, const struct flame_name *name,
                        struct json *json)
{
    const struct module *module = name->function ? name->function->module : NULL;
    json_uint(json, number_of(&names->names, name->plain));
    json_uint(json, number_of(&names->paths, module ? module->path : NULL));
    json_uint(json, number_of(&names->paths, name->file));
    json_uint(json, name->owner);
    json_uint(json, name->is_inlined);
}

void page_names_write(const struct page_names *names, struct json *json)
{
    write_texts(names->names.items, json);
    json_put_array(json, "places");
    for (guint i = 0; i < names->names.items->len; i++)
        write_place(names, names->names.items->pdata[i], json);
    json_end_array(json);
    json_put_array(json, "paths");
    for (guint i = 0; i < names->paths.items->len; i++)
        json_string(json, names->paths.items->pdata[i]);
    json_end_array(json);
}
