/* Recordings. Most changes are made inside one section, and then the chunk is sealed again, since
 * checksums and compression would stop nearly all others at the door. */
#include "fuzz.h"
#include "tool/recording/chunks/sections.h"

enum {
    GROWTH_BYTES = 256
};

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    consume(data, size);
    return 0;
}

static bool chunk_mutate(struct cursor body, unsigned choice, struct buffer *chunk)
{
    struct sections sections = {0};
    bool is_parsed = sections_parse(&sections, body);
    chunk_begin(chunk);
    for (enum section_tag tag = 0; is_parsed && tag < SECTION_TAG_COUNT; tag++) {
        struct cursor plain = sections_get(&sections, tag);
        struct buffer content = {0};
        buffer_put(&content, plain.at, plain.left);
        if (tag == choice % SECTION_TAG_COUNT && buffer_reserve(&content, GROWTH_BYTES))
            content.size =
                LLVMFuzzerMutate(content.data, content.size, content.size + GROWTH_BYTES);
        section_put(chunk, tag, &content);
        buffer_free(&content);
    }
    chunk_end(chunk);
    sections_free(&sections);
    return is_parsed;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    struct cursor rest = cursor_make(data, size);
    struct chunk_header header;
    struct cursor body;
    size_t start;
    do {
        start = size - rest.left;
        cursor_copy(&rest, &header, sizeof header);
        body = cursor_take(&rest, header.body_bytes);
    } while (cursor_has_more(&rest) && g_rand_boolean(random));

    struct buffer chunk = {0};
    bool is_changed = !rest.failed && g_rand_int(random) % 50 != 0 &&
                      chunk_mutate(body, g_rand_int(random), &chunk) &&
                      start + chunk.size + rest.left <= max_size;
    if (is_changed) {
        memmove(data + start + chunk.size, data + size - rest.left, rest.left);
        memcpy(data + start, chunk.data, chunk.size);
        size = start + chunk.size + rest.left;
    }
    buffer_free(&chunk);
    return is_changed ? size : LLVMFuzzerMutate(data, size, max_size);
}
