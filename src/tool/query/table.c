#include "tool/query/table.h"

const struct query_table *const query_tables[QUERY_TABLE_COUNT] = {
#define X(name) &name##_table,
    QUERY_TABLES(X)
#undef X
};

uint64_t query_column_bit(const struct query_table *table, const char *name)
{
    for (size_t i = 0; table->columns[i].name; i++) {
        if (g_str_equal(table->columns[i].name, name))
            return UINT64_C(1) << i;
    }
    return 0;
}

/* In SQLite, a type that contains "INT" stores and compares as an integer. */
static const char *declared_type(const struct query_column *column)
{
    return g_str_equal(column->type, "UNSIGNED") ? "UNSIGNED INTEGER" : column->type;
}

char *query_column_list(const struct query_table *table, uint64_t columns, bool with_types)
{
    GString *list = g_string_new(NULL);
    for (size_t i = 0; table->columns[i].name; i++) {
        if (!(columns >> i & 1))
            continue;
        g_string_append_printf(list, "%s%s", list->len > 0 ? ", " : "", table->columns[i].name);
        if (with_types)
            g_string_append_printf(list, " %s", declared_type(&table->columns[i]));
    }
    return g_string_free(list, false);
}
