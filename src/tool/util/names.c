/* Lists names in a sentence. */
#include "tool/util/names.h"

#include "tool/util/text.h"

enum {
    LISTED_NAMES = 8,
    NAME_COLUMNS = 120
};

char *names_list(const GPtrArray *names)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GPtrArray) distinct = g_ptr_array_new();
    for (guint i = 0; i < names->len; i++) {
        if (g_hash_table_add(seen, names->pdata[i]))
            g_ptr_array_add(distinct, names->pdata[i]);
    }

    GString *list = g_string_new(NULL);
    for (guint i = 0; i < distinct->len && i < LISTED_NAMES; i++) {
        if (i > 0)
            g_string_append(list, i + 1 == distinct->len ? " and " : ", ");
        g_autofree char *name = text_cut(distinct->pdata[i], NAME_COLUMNS);
        g_string_append_printf(list, "'%s'", name);
    }
    if (distinct->len > LISTED_NAMES)
        g_string_append_printf(list, " and %s more", text_count(distinct->len - LISTED_NAMES).text);
    return g_string_free(list, FALSE);
}
