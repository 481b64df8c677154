/* Runs in signal handlers, so it makes raw system calls. A section is
 * copied, never mapped, so that a file that is cut short or overwritten cannot fault.
 *
 * Files are opened only in an errand. Threads that miss at once take turns, so one copy is read.
 */
#include "lib/core/unwind/debug_tables.h"

#include "common/unwind/inflate.h"
#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"
#include "lib/core/unwind/errand.h"
#include "lib/core/unwind/glue.h"
#include "lib/core/unwind/image_path.h"
#include "lib/core/unwind/module_ids.h"

#include "common/format/frame.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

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

/* Merely opening a device can have effects. O_NONBLOCK covers a FIFO that takes the file's place
 * after the check. */
static int file_open(const char *path)
{
    struct stat status = {0};
    sandbox_syscall(SYS_newfstatat, (long[6]){AT_FDCWD, (long)path, (long)&status});
    if (!S_ISREG(status.st_mode))
        return -1;
    return (int)sandbox_syscall(SYS_openat,
                                (long[6]){AT_FDCWD, (long)path, O_RDONLY | O_NONBLOCK | O_NOCTTY});
}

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

static void sections_scan(struct search *search)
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
static const char *table_read(struct search *search)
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
    search->fd = file_open(path);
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

static bool module_is_searched(uint32_t module)
{
    return searched[module / 64] >> module % 64 & 1;
}

static void module_mark_searched(uint32_t module)
{
    searched[module / 64] |= UINT64_C(1) << module % 64;
}

struct request {
    const struct elf_image *image;
    uint32_t module;
    bool is_loading;
    const char *failure;
};

static void request_serve(void *pointer)
{
    struct request *request = pointer;
    if (module_is_searched(request->module))
        return;
    struct search search = {0};
    struct image_path *path =
        image_path_claim(request->image, request->is_loading, &search.identity);
    if (!path)
        return;
    files_search(&search, request->image, path->text);
    image_path_release(path);
    if (search.table)
        list_add(search.table, request->module);
    request->failure = search.failure;
    module_mark_searched(request->module);
}

__attribute__((noinline)) static void failure_report(const struct request *request)
{
    struct module_identity identity;
    struct image_path *path = image_path_claim(request->image, request->is_loading, &identity);
    if (!path)
        return;
    table_reporter(path->text, request->failure);
    image_path_release(path);
}

static void table_load(const struct elf_image *image, uint32_t module, bool is_loading)
{
    struct request request = {image, module, is_loading, NULL};
    if (!errand_is_allowed()) {
        module_mark_searched(module);
    } else if (!errand_run(request_serve, &request)) {
        module_mark_searched(module);
        request.failure = "cannot be read by a process that may not start a thread";
    }
    if (request.failure)
        failure_report(&request);
}

static uint32_t module_find(const struct elf_image *image)
{
    return table_reporter && !image_is_vdso(image) ? module_ids_find(image) : FRAME_MODULE_NONE;
}

const struct debug_frame *debug_tables_find(const struct elf_image *image, uintptr_t pc)
{
    uint32_t module = module_find(image);
    if (module == FRAME_MODULE_NONE)
        return NULL;
    if (!module_is_searched(module) && !glue_holds(image, pc))
        table_load(image, module, false);
    return list_find(tables, module);
}

void debug_tables_prefetch(const struct elf_image *image)
{
    uint32_t module = module_find(image);
    if (module != FRAME_MODULE_NONE && !module_is_searched(module))
        table_load(image, module, true);
}
