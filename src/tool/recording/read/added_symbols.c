#include "tool/recording/read/added_symbols.h"

#include "tool/recording/chunks/digest.h"
#include "tool/recording/chunks/source_section.h"
#include "tool/recording/chunks/symbol_section.h"
#include "tool/recording/read/crashes.h"
#include "tool/recording/read/stacks.h"

struct adding {
    struct added_symbols *added;
    GHashTable *modules;  /* id to struct module_identity */
    GHashTable *unstored; /* the frames that have no entry */
    /* Sets of module ids. */
    GHashTable *complete; /* had their debug information when the chunk was written */
    GHashTable *improved;
    GHashTable *reasons; /* id to why it is unread */
    struct symbol_writer *writer;
};

void sections_collect_frames(struct sections *sections, GHashTable *frames)
{
    named_stacks_collect_frames(sections_get(sections, SECTION_CATALOGUE), frames);
    waits_collect_frames(sections_get(sections, SECTION_OPEN_WAITS), frames);
    heap_totals_collect_frames(sections_get(sections, SECTION_HEAP), frames);
    crashes_collect_frames(sections_get(sections, SECTION_FAULTS), frames);
}

static void *module_of(frame_t frame)
{
    return GSIZE_TO_POINTER(frame_module(frame));
}

static bool has_line(const struct resolved_address *resolved)
{
    return resolved->levels[resolved->level_count - 1].file != NULL;
}

/* Whether `fresh` says more, or says it of a function whose other addresses will change too. */
static bool is_better(const struct resolved_address *fresh, const struct resolved_address *stored)
{
    if (fresh->level_count != stored->level_count)
        return fresh->level_count > stored->level_count;
    if (has_line(fresh) != has_line(stored))
        return has_line(fresh);
    if (fresh->named != stored->named)
        return fresh->named;
    if (fresh->named)
        return !has_line(stored) &&
               !g_str_equal(fresh->levels[0].function, stored->levels[0].function);
    return fresh->function_bytes > 0 && stored->function_bytes == 0;
}

/* A debug file knows nothing of stubs, nor where a function without a symbol starts. */
static void keep_function(struct resolved_address *fresh, const struct resolved_address *stored)
{
    if (fresh->named || (!stored->named && !stored->function_bytes))
        return;
    fresh->named = stored->named;
    fresh->function_start = stored->function_start;
    fresh->function_bytes = stored->function_bytes;
    fresh->levels[0].function = stored->levels[0].function;
}

/* Not so the kernel, whose names are in the recording. */
static bool can_have_file(const struct module_identity *module)
{
    return module->build_id_bytes > 0 || module->path[0] != '[';
}

static void add_kernel_frame(void *state, frame_t frame, const struct resolved_address *resolved)
{
    struct adding *adding = state;
    if (g_hash_table_remove(adding->unstored, GSIZE_TO_POINTER(frame)))
        symbol_writer_put(adding->writer, frame, resolved);
}

/* `stored` may be NULL. Without a file such a frame stays so, for a later reader to look up. */
static void add_frame(void *state, frame_t frame, const struct resolved_address *stored)
{
    struct adding *adding = state;
    const struct added_symbols *added = adding->added;
    const struct module_identity *module = g_hash_table_lookup(adding->modules, module_of(frame));
    bool is_asked = module && can_have_file(module) &&
                    !g_hash_table_contains(adding->complete, module_of(frame));
    struct resolved_address fresh;
    fresh.unread = NULL;
    bool is_improved =
        is_asked &&
        added->resolver->resolve(added->resolver->state, module, frame_address(frame), &fresh) &&
        (!stored || is_better(&fresh, stored));
    if (is_improved && stored)
        keep_function(&fresh, stored);
    if (is_improved)
        g_hash_table_add(adding->improved, module_of(frame));
    if (is_improved || fresh.unread)
        g_hash_table_insert(adding->reasons, module_of(frame), (char *)fresh.unread);
    if (is_improved || stored)
        symbol_writer_put(adding->writer, frame, is_improved ? &fresh : stored);
    if (is_asked && added->observe)
        added->observe(added->state, module, frame_address(frame),
                       is_improved || !stored ? &fresh : stored, is_improved);
}

static void survey_frame(void *state, frame_t frame, const struct resolved_address *stored)
{
    struct adding *adding = state;
    g_hash_table_remove(adding->unstored, GSIZE_TO_POINTER(frame));
    if (!adding->added->is_thorough && has_line(stored) &&
        !g_hash_table_contains(adding->reasons, module_of(frame)))
        g_hash_table_add(adding->complete, module_of(frame));
}

/* Returns false if the chunk is bad. */
static bool survey(struct adding *adding, struct sections *sections)
{
    struct cursor unread = sections_get(sections, SECTION_UNREAD_MODULES);
    uint64_t id;
    for (const char *reason; unread_module_get(&unread, &id, &reason);)
        g_hash_table_insert(adding->reasons, GSIZE_TO_POINTER(id), (char *)reason);
    bool is_raw = cursor_has_more(&sections->stored[SECTION_BLOCKS]) ||
                  !cursor_has_more(&sections->stored[SECTION_SYMBOLS]);
    if (is_raw || adding->added->is_thorough) {
        struct buffer digest = {0};
        digest_blocks(sections_blocks(sections), &digest, adding->unstored);
        buffer_free(&digest);
        sections_collect_frames(sections, adding->unstored);
    }
    return symbol_section_read(sections_get(sections, SECTION_SYMBOLS), survey_frame, adding) &&
           !sections->is_damaged;
}

static void put_modules(const struct adding *adding, struct cursor missing)
{
    while (cursor_has_more(&missing)) {
        uint64_t id = cursor_uint(&missing);
        if (!g_hash_table_contains(adding->improved, GSIZE_TO_POINTER(id)))
            buffer_put_uint(&adding->added->missing, id);
    }
    GHashTableIter reasons;
    g_hash_table_iter_init(&reasons, adding->reasons);
    for (void *id, *reason; g_hash_table_iter_next(&reasons, &id, &reason);) {
        if (reason)
            unread_module_put(&adding->added->unread, GPOINTER_TO_SIZE(id), reason);
    }
}

static void section_replace(struct sections *sections, enum section_tag tag,
                            const struct buffer *content)
{
    if (content->failed)
        g_error("out of memory");
    sections->headers[tag].codec = CODEC_NONE;
    sections->stored[tag] = cursor_make(content->data, content->size);
}

bool added_symbols_apply(struct added_symbols *added, struct sections *sections)
{
    g_autoptr(GHashTable) modules = catalogue_modules(sections_get(sections, SECTION_CATALOGUE));
    g_autoptr(GHashTable) unstored = g_hash_table_new(number_hash, NULL);
    g_autoptr(GHashTable) complete = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) improved = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) reasons = g_hash_table_new(NULL, NULL);
    struct adding adding = {added, modules, unstored, complete, improved, reasons, NULL};
    if (!survey(&adding, sections))
        return false;

    added->symbols.size = added->missing.size = added->unread.size = added->sources.size = 0;
    adding.writer = symbol_writer_new();
    symbol_section_read(sections_get(sections, SECTION_SYMBOLS), add_frame, &adding);
    kernel_symbols_read(sections_get(sections, SECTION_CATALOGUE), add_kernel_frame, &adding);
    guint count;
    g_autofree void **frames = frames_sorted(unstored, &count);
    for (guint i = 0; i < count; i++)
        add_frame(&adding, GPOINTER_TO_SIZE(frames[i]), NULL);
    symbol_writer_finish(adding.writer, &added->symbols);
    if (g_hash_table_size(improved) == 0)
        return false;

    put_modules(&adding, sections_get(sections, SECTION_MISSING_MODULES));
    struct source_origins origins = {sections_get(sections, SECTION_CATALOGUE),
                                     sections_get(sections, SECTION_SOURCES), added->resolver,
                                     false};
    source_section_write(cursor_make(added->symbols.data, added->symbols.size), &origins,
                         &added->sources);
    section_replace(sections, SECTION_SOURCES, &added->sources);
    section_replace(sections, SECTION_SYMBOLS, &added->symbols);
    section_replace(sections, SECTION_MISSING_MODULES, &added->missing);
    section_replace(sections, SECTION_UNREAD_MODULES, &added->unread);
    return true;
}

void added_symbols_clear(struct added_symbols *added)
{
    buffer_free(&added->symbols);
    buffer_free(&added->missing);
    buffer_free(&added->unread);
    buffer_free(&added->sources);
}
