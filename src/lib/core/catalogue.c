/* Equal content is found through a private hash index. Two threads that add the same content at
 * once may both succeed, which readers allow. */
#include "lib/core/catalogue.h"

#include "common/format/frame.h"
#include "lib/core/area.h"
#include "lib/core/recorder.h"
#include "lib/core/sparse.h"

#include <string.h>
#include <sys/param.h>

/* The index is a row of tables, each four times as large as the one before. A search tries a few
 * cells in each, so a process with few names touches only the first page. */
enum {
    INDEX_FIRST_CELLS = 512,
    INDEX_TABLES = 4,
    INDEX_PROBES = 8,
    INDEX_LAST_PROBES = 64
};

/* Offsets of whole entries in the region. */
static _Atomic uint32_t index_cells[INDEX_FIRST_CELLS * (1 + 4 + 16 + 64)] SPARSE;

/* A program can make interpreted functions without end, so their names have an index of their own,
 * with one more table, and a share of the room. */
static _Atomic uint32_t interpreted_cells[INDEX_FIRST_CELLS * (1 + 4 + 16 + 64 + 256)] SPARSE;
static _Atomic uint32_t interpreted_bytes;

static bool kind_is_interpreted(uint32_t kind)
{
    return kind == CATALOGUE_INTERPRETED_FILE || kind == CATALOGUE_INTERPRETED_FUNCTION;
}

static _Atomic uint32_t last_id[CATALOGUE_KIND_COUNT];

/* Room that only notices may use, so that a full catalogue can say so. */
enum {
    NOTICE_RESERVE_BYTES = 4096
};

static uint32_t id_limit(enum catalogue_kind kind)
{
    /* Stacks get at most an eighth of the room. */
    if (kind == CATALOGUE_STACK)
        return MIN(recorder.region->catalogue.size_bytes / 8 / sizeof(struct stack_entry),
                   UINT16_MAX);
    if (kind == CATALOGUE_MODULE)
        return FRAME_MODULE_INTERPRETED;
    if (kind_is_interpreted(kind))
        return 1U << (FRAME_ADDRESS_BITS - FRAME_LINE_BITS);
    return kind == CATALOGUE_SITE ? SITE_ID_NONE : FRAME_MODULE_ZONE;
}

struct content {
    const struct iovec *parts;
    size_t part_count;
    uint32_t word; /* of an entry that holds it, before it is whole */
    uint32_t hash;
};

static struct content content_make(enum catalogue_kind kind, const struct iovec *parts,
                                   size_t count)
{
    struct content content = {parts, count, kind, 2166136261U};
    for (size_t i = 0; i < count; i++) {
        content.word += (uint32_t)parts[i].iov_len << CATALOGUE_SIZE_SHIFT;
        for (size_t j = 0; j < parts[i].iov_len; j++)
            content.hash = (content.hash ^ ((const uint8_t *)parts[i].iov_base)[j]) * 16777619U;
    }
    content.hash ^= content.hash >> 16;
    return content;
}

static bool entry_holds(const struct catalogue_entry *entry, const struct content *content)
{
    if (atomic_load_explicit(&entry->word, memory_order_relaxed) !=
        (content->word | CATALOGUE_WHOLE))
        return false;
    const char *at = (const char *)(entry + 1);
    for (size_t i = 0; i < content->part_count; at += content->parts[i++].iov_len)
        if (memcmp(at, content->parts[i].iov_base, content->parts[i].iov_len) != 0)
            return false;
    return true;
}

static uint32_t word_stride(uint32_t word)
{
    return catalogue_entry_stride(word >> CATALOGUE_SIZE_SHIFT);
}

/* Storing the size word claims the space, so a writer killed midway never leaves a hole of
 * unknown size. */
static struct catalogue_entry *entry_claim(uint32_t word)
{
    struct region_area *area = &recorder.region->catalogue;
    uint32_t spare = (word & CATALOGUE_KIND_MASK) == CATALOGUE_NOTICE ? 0 : NOTICE_RESERVE_BYTES;

    for (;;) {
        uint32_t used = atomic_load(&area->used_bytes);
        if (!area_reserve(recorder.region, area, used + word_stride(word) + spare))
            return NULL;
        struct catalogue_entry *entry = region_at(recorder.region, area->offset + used);
        uint32_t found = 0;
        bool won = atomic_compare_exchange_strong(&entry->word, &found, word);
        /* The loser of a race advances the end offset for the winner, which it may have
         * interrupted. */
        atomic_compare_exchange_strong(&area->used_bytes, &used,
                                       used + word_stride(won ? word : found));
        if (won)
            return entry;
    }
}

static struct catalogue_entry *entry_add(enum catalogue_kind kind, const struct content *content)
{
    if (atomic_load(&last_id[kind]) + 1 >= id_limit(kind))
        return NULL;
    struct catalogue_entry *entry = entry_claim(content->word);
    if (entry == NULL)
        return NULL;
    entry->id = atomic_fetch_add(&last_id[kind], 1) + 1;
    if (entry->id >= id_limit(kind))
        return NULL;

    char *at = (char *)(entry + 1);
    for (size_t i = 0; i < content->part_count; i++)
        at = mempcpy(at, content->parts[i].iov_base, content->parts[i].iov_len);
    /* Pairs with the acquires in catalogue_visit() and catalogue_inherit(), and a reader's. */
    atomic_store(&entry->word, content->word | CATALOGUE_WHOLE);
    return entry;
}

/* Returns the cell that leads to the content, else the first empty one on its path, else NULL. */
static _Atomic uint32_t *index_find(const struct content *content, uint32_t *offset)
{
    bool is_interpreted = kind_is_interpreted(content->word & CATALOGUE_KIND_MASK);
    _Atomic uint32_t *table = is_interpreted ? interpreted_cells : index_cells;
    uint32_t tables = INDEX_TABLES + is_interpreted;
    for (uint32_t i = 0, cells = INDEX_FIRST_CELLS; i < tables; i++, table += cells, cells *= 4) {
        uint32_t probes = i < INDEX_TABLES ? INDEX_PROBES : INDEX_LAST_PROBES;
        for (uint32_t probe = 0; probe < probes; probe++) {
            _Atomic uint32_t *cell = &table[(content->hash + probe) % cells];
            *offset = atomic_load(cell);
            if (*offset == 0 || entry_holds(region_at(recorder.region, *offset), content))
                return cell;
        }
    }
    *offset = 0;
    return NULL;
}

static bool interpreted_room_take(const struct content *content)
{
    uint32_t stride = word_stride(content->word);
    if (atomic_load(&interpreted_bytes) + stride > recorder.region->catalogue.size_bytes / 2)
        return false;
    atomic_fetch_add(&interpreted_bytes, stride);
    return true;
}

uint32_t catalogue_intern(enum catalogue_kind kind, const struct iovec *parts, size_t part_count)
{
    struct content content = content_make(kind, parts, part_count);
    uint32_t offset;
    _Atomic uint32_t *cell = index_find(&content, &offset);
    if (offset != 0)
        return ((const struct catalogue_entry *)region_at(recorder.region, offset))->id;

    /* One that the index cannot hold would be added again for each stack. */
    if (kind_is_interpreted(kind) && (cell == NULL || !interpreted_room_take(&content)))
        return 0;
    struct catalogue_entry *entry = entry_add(kind, &content);
    if (entry == NULL)
        return 0;
    /* Of two that add the same content at once, both use the id that reached the index. */
    uint32_t own_offset = (uint32_t)((char *)entry - (char *)recorder.region);
    while (cell != NULL && !atomic_compare_exchange_strong(cell, &offset, own_offset)) {
        cell = index_find(&content, &offset);
        if (offset != 0)
            return ((const struct catalogue_entry *)region_at(recorder.region, offset))->id;
    }
    return entry->id;
}

void catalogue_text(struct iovec parts[2], const char *text)
{
    text = text != NULL ? text : "";
    parts[0] = (struct iovec){(void *)text, strnlen(text, CATALOGUE_MAX_TEXT_BYTES)};
    parts[1] = (struct iovec){"", 1};
}

struct module_entry catalogue_module_entry(const struct module_identity *module)
{
    struct module_entry entry = {
        .file_bytes = module->file_bytes,
        .modified_unix_ns = module->modified_unix_ns,
        .build_id_bytes = module->build_id_bytes,
    };
    memcpy(entry.build_id, module->build_id, module->build_id_bytes);
    return entry;
}

uint32_t catalogue_module(const struct module_identity *module)
{
    struct module_entry entry = catalogue_module_entry(module);
    struct iovec parts[3] = {{&entry, sizeof entry}};
    catalogue_text(&parts[1], module->path);
    return catalogue_intern(CATALOGUE_MODULE, parts, 3);
}

bool catalogue_is_roomy(void)
{
    const struct region_area *area = &recorder.region->catalogue;
    return atomic_load(&area->used_bytes) < area->size_bytes / 4 + atomic_load(&interpreted_bytes);
}

void catalogue_notice(const char *text)
{
    struct iovec parts[2];
    catalogue_text(parts, text);
    catalogue_intern(CATALOGUE_NOTICE, parts, 2);
}

void catalogue_notice_no_room(const char *clause)
{
    const char *remedy = room_remedy(atomic_load(&recorder.region->obstacles));
    struct iovec parts[] = {
        {(void *)clause, strlen(clause)}, {"; ", 2}, {(void *)remedy, strlen(remedy)}, {".", 2}};
    catalogue_intern(CATALOGUE_NOTICE, parts, 4);
}

void catalogue_notice_unread_frames(const char *path, const char *reason)
{
    const char *slash = strrchr(path, '/');
    const char *texts[] = {"Stacks can stop in ", slash ? slash + 1 : path,
                           ", because its .debug_frame section ", reason,
                           "; build it with -fasynchronous-unwind-tables."};
    struct iovec parts[sizeof texts / sizeof *texts];
    size_t count = sizeof parts / sizeof *parts;
    for (size_t i = 0; i < count; i++)
        parts[i] = (struct iovec){(void *)texts[i], strlen(texts[i]) + (i == count - 1)};
    catalogue_intern(CATALOGUE_NOTICE, parts, count);
}

void catalogue_name(enum catalogue_kind kind, const char *text, size_t length)
{
    struct iovec parts[] = {{(void *)text, length}, {"", 1}};
    catalogue_intern(kind, parts, 2);
}

void catalogue_visit(enum catalogue_kind kind,
                     void (*visit)(void *state, uint32_t id, const void *content), void *state)
{
    const struct region_area *area = &recorder.region->catalogue;
    uint32_t used = atomic_load(&area->used_bytes);

    for (uint32_t at = 0; at < used;) {
        const struct catalogue_entry *entry = region_at(recorder.region, area->offset + at);
        uint32_t word = atomic_load(&entry->word);
        if ((word & (CATALOGUE_WHOLE | CATALOGUE_KIND_MASK)) == (CATALOGUE_WHOLE | kind))
            visit(state, entry->id, entry + 1);
        at += word_stride(word);
    }
}

/* Every entry keeps its offset, so the index stays valid. The parent may have added entries since
 * the fork, and their ids are taken too. */
bool catalogue_inherit(struct region_header *child, const struct region_header *parent)
{
    uint32_t used = atomic_load(&parent->catalogue.used_bytes);
    if (!area_reserve(child, &child->catalogue, used))
        return false;

    for (uint32_t at = 0; at < used;) {
        const struct catalogue_entry *from = region_at(parent, parent->catalogue.offset + at);
        struct catalogue_entry *to = region_at(child, child->catalogue.offset + at);
        uint32_t word = atomic_load(&from->word);
        uint32_t kind = word & CATALOGUE_KIND_MASK;
        if (kind == CATALOGUE_NOTICE)
            word &= ~(uint32_t)CATALOGUE_WHOLE;
        if (word & CATALOGUE_WHOLE) {
            to->id = from->id;
            memcpy(to + 1, from + 1, word >> CATALOGUE_SIZE_SHIFT);
            if (to->id > atomic_load(&last_id[kind]))
                atomic_store(&last_id[kind], to->id);
        }
        atomic_store(&to->word, word);
        at += word_stride(word);
    }
    atomic_store(&child->catalogue.used_bytes, used);
    return true;
}
