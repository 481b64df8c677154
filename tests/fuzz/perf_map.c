/* Perf maps: code that is found holds the address that was asked for. */
#include "tool/symbols/perf_map.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(256);
    g_autoptr(GArray) map = perf_map_parse((const char *)data, size, strings);
    for (guint i = 0; i < map->len; i++) {
        const struct generated_code *code = &g_array_index(map, struct generated_code, i);
        const uint64_t addresses[] = {code->start, code->end - 1, code->end};
        for (size_t at = 0; at < G_N_ELEMENTS(addresses); at++) {
            const struct generated_code *found = perf_map_find(map, addresses[at]);
            g_assert_true(!found || (found->start <= addresses[at] && addresses[at] < found->end &&
                                     found->name));
        }
    }
    return 0;
}
