/* Demangling every symbol of a large program takes seconds. A mangled name comes before its
 * parameters, so in sorted order overloads are neighbours, and only those need demangling. */
#include "tool/symbols/overloads.h"

#include "tool/symbols/names.h"
#include "tool/symbols/ranges.h"

#include <string.h>

/* Static functions of many files, and their clones, can have one name and the same parameters. */
enum {
    MAX_NEIGHBOURS = 32
};

struct overloads {
    const GArray *functions;
    GPtrArray *sorted; /* the C++ symbols; NULL until one is asked for */
};

struct overloads *overloads_new(const GArray *functions)
{
    struct overloads *overloads = g_new0(struct overloads, 1);
    overloads->functions = functions;
    return overloads;
}

void overloads_free(struct overloads *overloads)
{
    if (overloads->sorted)
        g_ptr_array_unref(overloads->sorted);
    g_free(overloads);
}

static bool is_cxx(const char *symbol)
{
    return g_str_has_prefix(symbol, "_Z");
}

/* Without the marks of nesting, of a const or volatile method, and of a static function. */
static const char *sort_key(const char *symbol)
{
    symbol += strlen("_Z");
    while (*symbol && strchr("NVKROL", *symbol))
        symbol++;
    return symbol;
}

static int compare_keys(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

static GPtrArray *symbols_sort(const GArray *functions)
{
    GPtrArray *sorted = g_ptr_array_new();
    for (guint i = 0; i < functions->len; i++) {
        const char *symbol = g_array_index(functions, struct range, i).value;
        if (is_cxx(symbol))
            g_ptr_array_add(sorted, (char *)sort_key(symbol));
    }
    g_ptr_array_sort(sorted, compare_keys);
    return sorted;
}

/* The inverse of sort_key(). */
static const char *symbol_of(const char *key)
{
    while (key[-1] != 'Z')
        key--;
    return key - strlen("_Z");
}

static guint position_of(const GPtrArray *sorted, const char *key)
{
    guint low = 0;
    for (guint high = sorted->len; low < high;) {
        guint middle = low + (high - low) / 2;
        if (strcmp(sorted->pdata[middle], key) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool overloads_exist(struct overloads *overloads, const char *symbol)
{
    if (!is_cxx(symbol))
        return false;
    g_autofree char *name = name_from_symbol(symbol);
    g_autofree char *signature = name_with_parameters(symbol);
    if (g_str_equal(name, signature))
        return false;
    if (!overloads->sorted)
        overloads->sorted = symbols_sort(overloads->functions);
    const GPtrArray *sorted = overloads->sorted;
    guint position = position_of(sorted, sort_key(symbol));
    for (int step = -1; step <= 1; step += 2) {
        guint at = step < 0 ? position - 1 : position;
        for (int seen = 0; at < sorted->len && seen < MAX_NEIGHBOURS; at += step, seen++) {
            const char *other = symbol_of(sorted->pdata[at]);
            g_autofree char *other_name = name_from_symbol(other);
            if (!g_str_equal(other_name, name))
                break;
            g_autofree char *other_signature = name_with_parameters(other);
            if (!g_str_equal(other_signature, signature))
                return true;
        }
    }
    return false;
}
