#include "tool/report/html/timeline/pack.h"

#include "common/format/encode.h"

#include <zlib.h>

enum {
    MAX_NAME_CHARACTERS = 300
};

struct pack {
    GByteArray *all; /* the columns, once they are joined; then the same, compressed */
    GByteArray *columns[COLUMN_COUNT];
    guint sizes[COLUMN_COUNT];
    GStringChunk *copies;
    GHashTable *texts;  /* their numbers plus 1 */
    GHashTable *labels; /* likewise, by the numbers of their two texts */
    GArray *label_texts;
};

guint packed_key_hash(const void *key)
{
    return (guint)((GPOINTER_TO_SIZE(key) * UINT64_C(0x9e3779b97f4a7c15)) >> 32);
}

struct pack *pack_new(void)
{
    struct pack *pack = g_new0(struct pack, 1);
    pack->all = g_byte_array_new();
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        pack->columns[column] = g_byte_array_new();
    pack->copies = g_string_chunk_new(1 << 16);
    pack->texts = g_hash_table_new(g_str_hash, g_str_equal);
    pack->labels = g_hash_table_new(packed_key_hash, NULL);
    pack->label_texts = g_array_new(false, false, sizeof(uint32_t));
    pack_text(pack, "");
    return pack;
}

void pack_free(struct pack *pack)
{
    g_byte_array_unref(pack->all);
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        g_clear_pointer(&pack->columns[column], g_byte_array_unref);
    g_string_chunk_free(pack->copies);
    g_hash_table_destroy(pack->texts);
    g_hash_table_destroy(pack->labels);
    g_array_unref(pack->label_texts);
    g_free(pack);
}

void pack_uint(struct pack *pack, enum column column, uint64_t value)
{
    uint8_t bytes[16];
    g_byte_array_append(pack->columns[column], bytes, (guint)(encode_uint(bytes, value) - bytes));
}

void pack_int(struct pack *pack, enum column column, int64_t value)
{
    pack_uint(pack, column, zigzag(value));
}

void pack_level(struct pack *pack, double level)
{
    g_byte_array_append(pack->columns[COLUMN_LEVELS], (const guint8 *)&level, sizeof level);
}

uint32_t pack_text(struct pack *pack, const char *text)
{
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(pack->texts, text));
    if (number == 0) {
        number = g_hash_table_size(pack->texts) + 1;
        g_hash_table_insert(pack->texts, g_string_chunk_insert(pack->copies, text),
                            GUINT_TO_POINTER(number));
        g_byte_array_append(pack->columns[COLUMN_TEXTS], (const guint8 *)text,
                            (guint)strlen(text) + 1);
    }
    return number - 1;
}

uint32_t pack_name(struct pack *pack, const char *name)
{
    const char *end = name;
    for (int i = 0; *end && i < MAX_NAME_CHARACTERS; i++)
        end = g_utf8_find_next_char(end, NULL);
    g_autofree char *shorter = *end ? g_strdup_printf("%.*s…", (int)(end - name), name) : NULL;
    return pack_text(pack, shorter ?: name);
}

uint32_t pack_label(struct pack *pack, const char *name, const char *kind)
{
    uint32_t texts[] = {pack_name(pack, name), pack_text(pack, kind)};
    void *key = GSIZE_TO_POINTER((uint64_t)texts[0] << 32 | texts[1]);
    guint number = GPOINTER_TO_UINT(g_hash_table_lookup(pack->labels, key));
    if (number == 0) {
        number = g_hash_table_size(pack->labels) + 1;
        g_hash_table_insert(pack->labels, key, GUINT_TO_POINTER(number));
        g_array_append_vals(pack->label_texts, texts, 2);
    }
    return number - 1;
}

/* Labels are known last and read first, so they go before the columns. */
static void join_columns(struct pack *pack)
{
    GByteArray *shape = pack->columns[COLUMN_SHAPE];
    pack->columns[COLUMN_SHAPE] = g_byte_array_new();
    pack_uint(pack, COLUMN_SHAPE, pack->label_texts->len / 2);
    const uint32_t *texts = (const uint32_t *)pack->label_texts->data;
    for (guint i = 0; i < pack->label_texts->len; i++)
        pack_int(pack, COLUMN_SHAPE, (int64_t)texts[i] - (i < 2 ? 0 : texts[i - 2]));
    g_byte_array_append(pack->columns[COLUMN_SHAPE], shape->data, shape->len);
    g_byte_array_unref(shape);

    for (enum column column = 0; column < COLUMN_COUNT; column++) {
        pack->sizes[column] = pack->columns[column]->len;
        g_byte_array_append(pack->all, pack->columns[column]->data, pack->sizes[column]);
        g_clear_pointer(&pack->columns[column], g_byte_array_unref);
    }
}

size_t pack_compress(struct pack *pack)
{
    join_columns(pack);
    uLongf size_bytes = compressBound(pack->all->len);
    guint8 *compressed = g_malloc(size_bytes);
    if (compress(compressed, &size_bytes, pack->all->data, pack->all->len) != Z_OK)
        g_error("out of memory");
    g_byte_array_unref(pack->all);
    pack->all = g_byte_array_new_take(compressed, size_bytes);
    return size_bytes;
}

void pack_put(const struct pack *pack, struct json *json)
{
    json_put_array(json, "column_bytes");
    for (enum column column = 0; column < COLUMN_COUNT; column++)
        json_uint(json, pack->sizes[column]);
    json_end_array(json);
    g_autofree char *text = g_base64_encode(pack->all->data, pack->all->len);
    json_put_string(json, "packed", text);
}
