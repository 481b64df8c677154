/* Runs in signal handlers, so it makes raw system calls and keeps little on the stack. A section is
 * copied, never mapped, so that a file that is cut short or overwritten cannot fault.
 *
 * Nobody waits: threads that miss at once each read the section, and all but one drop their copy.
 */
#include "lib/core/unwind/debug_tables.h"

#include "common/unwind/inflate.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"
#include "lib/core/unwind/image_path.h"
#include "lib/core/unwind/module_ids.h"

#include "common/format/frame.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>

/* One mapping: this, the index, and the section. */
struct table {
    struct table *next;
    size_t mapped_bytes;
    uint32_t module;
    struct debug_frame frames;
    struct debug_frame_entry entries[];
};

static debug_table_reporter *_Atomic table_reporter;
static struct table *_Atomic tables;
static _Atomic size_t kept_bytes;
/* A bit for each module id. It is set after the module's table is listed. */
static _Atomic uint64_t searched[(FRAME_MODULE_ZONE + 64) / 64] SPARSE;
static char debug_path[PATH_MAX] SPARSE;

void debug_tables_init(debug_table_reporter *reporter)
{
    const char *list = secure_getenv("TACHO_DEBUG_PATH");
    if (list)
        path_append(debug_path, debug_path + sizeof debug_path, list);
    table_reporter = reporter;
}

static void *pages_map(size_t size_bytes)
{
    long start = sandbox_syscall(SYS_mmap, (long[6]){0, (long)size_bytes, PROT_READ | PROT_WRITE,
                                                     MAP_PRIVATE | MAP_ANONYMOUS, -1});
    return start < 0 ? NULL : (void *)start;
}

static void pages_unmap(void *start, size_t size_bytes)
{
    sandbox_syscall(SYS_munmap, (long[6]){(long)start, (long)size_bytes});
}

struct extent {
    uint64_t offset;
    uint64_t size_bytes; /* 0 if there is no such section */
};

/* The search for one image's section, and the file that it is at. */
struct search {
    struct module_identity identity;
    struct table *table;
    const char *failure; /* why a section that was found is of no use */
    int fd;
    bool is_compressed;
    bool is_go;
    struct extent frames;
    struct extent build_id;
    struct extent link;
};

static bool file_read(const struct search *search, void *to, uint64_t offset, size_t size_bytes)
{
    return sandbox_syscall(SYS_pread64, (long[6]){search->fd, (long)to, (long)size_bytes,
                                                  (long)offset}) == (long)size_bytes;
}

static void section_note(struct search *search, const Elf64_Shdr *section, uint64_t names_offset)
{
    char name[sizeof ".note.gnu.build-id" + 1] = {0};
    if (section->sh_type != SHT_PROGBITS && section->sh_type != SHT_NOTE)
        return;
    file_read(search, name, names_offset + section->sh_name, sizeof name - 1);
    struct extent extent = {section->sh_offset, section->sh_size};
    if (strcmp(name, ".debug_frame") == 0) {
        search->frames = extent;
        search->is_compressed = section->sh_flags & SHF_COMPRESSED;
    } else if (strcmp(name, ".note.gnu.build-id") == 0) {
        search->build_id = extent;
    } else if (strcmp(name, ".gnu_debuglink") == 0) {
        search->link = extent;
    } else if (strcmp(name, ".go.buildinfo") == 0) {
        search->is_go = true;
    }
}

__attribute__((noinline)) static void sections_scan(struct search *search)
{
    Elf64_Ehdr header;
    Elf64_Shdr section;
    search->frames = search->build_id = search->link = (struct extent){0};
    if (!file_read(search, &header, 0, sizeof header) ||
        !file_read(search, &section, header.e_shoff + header.e_shstrndx * sizeof section,
                   sizeof section))
        return;
    uint64_t names_offset = section.sh_offset;
    for (size_t i = 0; i < header.e_shnum; i++) {
        if (file_read(search, &section, header.e_shoff + i * sizeof section, sizeof section))
            section_note(search, &section, names_offset);
    }
}

/* Without a build id the path is the kernel's, which says when the file was replaced. */
static bool build_matches(const struct search *search)
{
    uint8_t id[MODULE_BUILD_ID_MAX_BYTES];
    size_t size_bytes = search->identity.build_id_bytes;
    uint64_t offset = search->build_id.offset + sizeof(Elf64_Nhdr) + sizeof "GNU";
    return size_bytes == 0 || (file_read(search, id, offset, size_bytes) &&
                               memcmp(id, search->identity.build_id, size_bytes) == 0);
}

static bool section_inflate(const struct search *search, uint8_t *to, size_t size_bytes)
{
    size_t packed_bytes = search->frames.size_bytes - sizeof(Elf64_Chdr);
    struct inflater *inflater = pages_map(sizeof *inflater + packed_bytes);
    if (!inflater)
        return false;
    bool is_whole =
        file_read(search, inflater + 1, search->frames.offset + sizeof(Elf64_Chdr), packed_bytes) &&
        inflate_exactly(inflater, dwarf_range(inflater + 1, packed_bytes), to, size_bytes);
    pages_unmap(inflater, sizeof *inflater + packed_bytes);
    return is_whole;
}

/* Returns why it failed, or NULL. */
__attribute__((noinline)) static const char *table_read(struct search *search)
{
    static const char DAMAGED[] = "is damaged";
    Elf64_Chdr packing = {.ch_type = ELFCOMPRESS_ZLIB, .ch_size = search->frames.size_bytes};
    if (search->is_compressed &&
        (search->frames.size_bytes < sizeof packing ||
         !file_read(search, &packing, search->frames.offset, sizeof packing)))
        return DAMAGED;
    if (packing.ch_type != ELFCOMPRESS_ZLIB)
        return "is compressed with something other than zlib";
    size_t size_bytes = packing.ch_size;
    if (MAX(size_bytes, search->frames.size_bytes) > DEBUG_FRAME_MAX_BYTES ||
        size_bytes + kept_bytes > DEBUG_FRAME_MAX_BYTES)
        return "would take the process past 256 MiB of such sections";

    size_t capacity = debug_frame_capacity(size_bytes);
    size_t mapped_bytes = offsetof(struct table, entries[capacity]) + size_bytes;
    struct table *table = pages_map(mapped_bytes);
    if (!table)
        return "found no memory";
    uint8_t *section = (uint8_t *)(table->entries + capacity);
    if (search->is_compressed ? !section_inflate(search, section, size_bytes)
                              : !file_read(search, section, search->frames.offset, size_bytes)) {
        pages_unmap(table, mapped_bytes);
        return DAMAGED;
    }
    table->mapped_bytes = mapped_bytes;
    table->frames.section = dwarf_range(section, size_bytes);
    table->frames.entries = table->entries;
    debug_frame_index(&table->frames);
    search->table = table;
    return NULL;
}

/* Go's section is not used: it does not say where the runtime switches stacks. */
static bool search_is_over(const struct search *search)
{
    return search->table || search->failure || search->is_go;
}

/* Puts the file's debug link in place of the last part of the path. */
static bool link_read(const struct search *search, char text[static PATH_MAX])
{
    char *name = strrchr(text, '/');
    size_t size_bytes = search->link.size_bytes;
    if (!name++ || size_bytes == 0 || size_bytes >= (size_t)(text + PATH_MAX - name))
        return false;
    name[size_bytes] = '\0';
    return file_read(search, name, search->link.offset, size_bytes);
}

/* Returns whether it is of the right build. `linked` may be NULL; see link_read(). */
static bool file_try(struct search *search, const char *path, char *linked)
{
    if (search_is_over(search))
        return false;
    search->fd = image_file_open(path);
    if (search->fd < 0)
        return false;
    sections_scan(search);
    bool matches = build_matches(search);
    if (matches && search->frames.size_bytes > 0 && !search->is_go)
        search->failure = table_read(search);
    if (matches && linked && !search_is_over(search) && !link_read(search, linked))
        linked[0] = '\0';
    sandbox_syscall(SYS_close, (long[6]){search->fd});
    return matches;
}

/* `text` is the path beside the image's file. The other place is .debug/ there. */
static void link_follow(struct search *search, char text[static PATH_MAX])
{
    static const char HIDDEN[] = "/.debug";
    char *name = strrchr(text, '/');
    if (!name || search_is_over(search))
        return;
    file_try(search, text, NULL);
    if (strlen(text) + sizeof HIDDEN > PATH_MAX)
        return;
    memmove(name + strlen(HIDDEN), name, strlen(name) + 1);
    memcpy(name, HIDDEN, sizeof HIDDEN - 1);
    file_try(search, text, NULL);
}

static void folders_search(struct search *search, const char *list, char text[static PATH_MAX])
{
    const uint8_t *id = search->identity.build_id;
    const char *end = text + PATH_MAX;
    for (size_t length; *list && !search_is_over(search); list += length + (list[length] == ':')) {
        length = strcspn(list, ":");
        char *at = path_append(text, text + length + 1, list);
        at = path_append_hex(path_append(at, end, "/.build-id/"), end, id, 1);
        at = path_append_hex(path_append(at, end, "/"), end, id + 1,
                             search->identity.build_id_bytes - 1);
        path_append(at, end, ".debug");
        file_try(search, text, NULL);
    }
}

/* Only a build id can vouch for a debug file, or for a descriptor that may have been reused. */
static void files_search(struct search *search, const struct elf_image *image,
                         char text[static PATH_MAX])
{
    bool has_build_id = search->identity.build_id_bytes > 0;
    const char *link = image_path_link(image);
    if (!has_build_id) {
        const char *path = link ? link : text;
        if (image_file_matches(path, &search->identity))
            file_try(search, path, NULL);
        return;
    }
    if ((link && file_try(search, link, text)) || file_try(search, text, text))
        link_follow(search, text);
    folders_search(search, debug_path, text);
    folders_search(search, "/usr/lib/debug", text);
}

static const struct debug_frame *list_find(const struct table *table, uint32_t module)
{
    while (table && table->module != module)
        table = table->next;
    return table ? &table->frames : NULL;
}

static void list_add(struct table *table, uint32_t module)
{
    table->module = module;
    table->next = tables;
    while (!list_find(table->next, module)) {
        if (atomic_compare_exchange_weak(&tables, &table->next, table)) {
            kept_bytes += dwarf_left(&table->frames.section);
            return;
        }
    }
    pages_unmap(table, table->mapped_bytes);
}

/* False if it should be tried again. Not inlined, so that its stack is in use only when needed. */
__attribute__((noinline)) static bool table_load(const struct elf_image *image, uint32_t module,
                                                 bool is_loading)
{
    struct search search = {0};
    struct image_path *path = image_path_claim(image, is_loading, &search.identity);
    if (!path)
        return false;
    files_search(&search, image, path->text);
    image_path_release(path);
    if (search.table)
        list_add(search.table, module);
    if (search.failure && (path = image_path_claim(image, is_loading, &search.identity))) {
        table_reporter(path->text, search.failure);
        image_path_release(path);
    }
    return true;
}

static bool may_open_files(void)
{
    return sandbox_allows(SYS_close) && sandbox_allows(SYS_munmap) && !sandbox_has_unseen_filter();
}

static const struct debug_frame *table_find(const struct elf_image *image, bool is_loading)
{
    uint32_t module = table_reporter ? module_ids_find(image) : FRAME_MODULE_NONE;
    if (module == FRAME_MODULE_NONE || image_is_vdso(image))
        return NULL;
    uint64_t bit = UINT64_C(1) << module % 64;
    if (!(searched[module / 64] & bit) &&
        (!may_open_files() || table_load(image, module, is_loading)))
        searched[module / 64] |= bit;
    return list_find(tables, module);
}

const struct debug_frame *debug_tables_find(const struct elf_image *image)
{
    return table_find(image, false);
}

void debug_tables_prefetch(const struct elf_image *image)
{
    /* Its header, and an entry for each kind of PLT. */
    enum {
        BARE_INDEX_MAX_BYTES = 12 + 3 * 8
    };
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_GNU_EH_FRAME && segment->p_filesz > BARE_INDEX_MAX_BYTES)
            return;
    }
    table_find(image, true);
}
