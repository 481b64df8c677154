#include "common/format/entries.h"

void entry_put(struct buffer *section, const void *entry, struct entry_layout layout)
{
    const uint64_t *uints = entry;
    buffer_put_uint(section, layout.uint_count);
    for (size_t i = 0; i < layout.uint_count; i++)
        buffer_put_uint(section, uints[i]);

    const struct cursor *texts = (const struct cursor *)(uints + layout.uint_count);
    buffer_put_uint(section, layout.text_count);
    for (size_t i = 0; i < layout.text_count; i++)
        buffer_put_text(section, texts[i].at, texts[i].left);
}

bool entry_get(struct cursor *section, void *entry, struct entry_layout layout)
{
    if (!cursor_has_more(section))
        return false;

    uint64_t *uints = entry;
    cursor_uints(section, uints, layout.uint_count);

    struct cursor *texts = (struct cursor *)(uints + layout.uint_count);
    uint64_t count = cursor_uint(section);
    for (size_t i = 0; i < layout.text_count; i++)
        texts[i] = i < count ? cursor_text(section) : cursor_make(NULL, 0);
    for (uint64_t i = layout.text_count; i < count && !section->failed; i++)
        cursor_text(section);
    return !section->failed;
}

bool module_identity_read(struct cursor content, struct module_identity *module)
{
    struct module_entry entry;
    cursor_copy(&content, &entry, sizeof entry);
    *module = (struct module_identity){
        .path = cursor_string(&content),
        .build_id_bytes = (uint32_t)entry.build_id_bytes,
        .file_bytes = entry.file_bytes,
        .modified_unix_ns = entry.modified_unix_ns,
    };
    memcpy(module->build_id, entry.build_id, sizeof module->build_id);
    return !content.failed && entry.build_id_bytes <= MODULE_BUILD_ID_MAX_BYTES;
}

bool bucket_entry_get(struct cursor *histogram, struct bucket_entry *entry)
{
    if (!cursor_has_more(histogram))
        return false;
    entry->bucket = cursor_uint(histogram);
    entry->calls = cursor_uint(histogram);
    histogram->failed |= entry->bucket >= HISTOGRAM_BUCKETS;
    return !histogram->failed;
}
