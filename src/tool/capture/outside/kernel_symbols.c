#include "tool/capture/outside/kernel_symbols.h"

#include <glib.h>
#include <stdio.h>

/* The file gives no sizes. Further than this from a symbol is code that was loaded later. */
enum {
    FUNCTION_MAX_BYTES = 128 << 10
};

struct kernel_symbol {
    uint64_t address;
    const char *name;
};

struct kernel_symbols {
    GArray *functions; /* by address */
    GStringChunk *names;
};

static int symbol_compare(const void *left, const void *right)
{
    const struct kernel_symbol *a = left;
    const struct kernel_symbol *b = right;
    return (a->address > b->address) - (a->address < b->address);
}

struct kernel_symbols *kernel_symbols_load(void)
{
    struct kernel_symbols *symbols = g_new(struct kernel_symbols, 1);
    symbols->functions = g_array_new(FALSE, FALSE, sizeof(struct kernel_symbol));
    symbols->names = g_string_chunk_new(64 << 10);
    FILE *file = fopen("/proc/kallsyms", "re");
    if (!file)
        return symbols;
    char buffer[64 << 10]; /* stdio would take the file's block size, 1 KiB */
    setvbuf(file, buffer, _IOFBF, sizeof buffer);
    /* A line is "ADDRESS TYPE NAME", and then perhaps a tab and the module. */
    for (char line[1024]; fgets(line, sizeof line, file);) {
        char *rest;
        struct kernel_symbol symbol = {.address = g_ascii_strtoull(line, &rest, 16)};
        if (symbol.address == 0 || strlen(rest) < sizeof " t " || !strchr("tTwW", rest[1]))
            continue;
        rest += strlen(" t ");
        if (g_str_has_prefix(rest, "__pfx_")) /* padding before a function */
            continue;
        symbol.name =
            g_string_chunk_insert_len(symbols->names, rest, (gssize)strcspn(rest, "\t\n"));
        g_array_append_val(symbols->functions, symbol);
    }
    fclose(file);
    g_array_sort(symbols->functions, symbol_compare);
    return symbols;
}

void kernel_symbols_free(struct kernel_symbols *symbols)
{
    if (!symbols)
        return;
    g_array_unref(symbols->functions);
    g_string_chunk_free(symbols->names);
    g_free(symbols);
}

const char *kernel_symbols_find(const struct kernel_symbols *symbols, uint64_t address)
{
    if (symbols->functions->len == 0)
        return NULL;
    const struct kernel_symbol *at = &g_array_index(symbols->functions, struct kernel_symbol, 0);
    for (guint count = symbols->functions->len; count > 1; count -= count / 2) {
        if (at[count / 2].address <= address)
            at += count / 2;
    }
    return address - at->address < FUNCTION_MAX_BYTES ? at->name : NULL;
}
