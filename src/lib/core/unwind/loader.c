/* Asks _dl_find_object() for images. All before kernel_copy() runs in signal handlers. */
#include "lib/core/unwind/loader.h"

#include "common/unwind/arch.h"
#include "lib/core/sandbox.h"

#include <dlfcn.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

enum {
    LOADER_ENTRY_BYTES = 256,
    ELF_MAGIC = 0x464c457f,
    MAP_SEARCH_WORDS = 128, /* glibc's private struct link_map is larger */
};

/* Written once, by image_init(). */
static struct {
    const Elf64_Phdr *segments;
    uint32_t segment_count;
    uintptr_t vdso;
    const Elf64_Ehdr *loader_header; /* NULL if the program has no interpreter */
    const struct link_map *loader;
    const struct link_map *program;
    size_t segments_word; /* where a link map points to its program headers, or 0 */
} process;

/* The field is private, and dlinfo() is not for a signal handler. But the program's own value is
 * known, as is that of the entry point, which follows it. */
static size_t segments_word_find(const struct link_map *program)
{
    const uintptr_t *words = (const uintptr_t *)program;
    for (size_t i = 0; program && i + 1 < MAP_SEARCH_WORDS; i++) {
        if (words[i] == getauxval(AT_PHDR) && words[i + 1] == getauxval(AT_ENTRY))
            return i;
    }
    return 0;
}

void image_init(void)
{
    process.segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    process.segment_count = (uint32_t)getauxval(AT_PHNUM);
    process.vdso = getauxval(AT_SYSINFO_EHDR);

    void *loader = (void *)getauxval(AT_BASE);
    struct dl_find_object found;
    if (loader && _dl_find_object(loader, &found) == 0) {
        process.loader_header = loader;
        process.loader = found.dlfo_link_map;
    }
    if (_dl_find_object((void *)getauxval(AT_ENTRY), &found) == 0)
        process.program = found.dlfo_link_map;
    process.segments_word = segments_word_find(process.program);
}

static bool header_is_elf(const Elf64_Ehdr *header)
{
    struct dwarf_cursor magic = dwarf_range(header, SELFMAG);
    return dwarf_unsigned(&magic, SELFMAG) == ELF_MAGIC;
}

static bool segments_are_near(const Elf64_Ehdr *header)
{
    return header->e_phoff <= IMAGE_HEADER_BYTES &&
           header->e_phnum * sizeof(Elf64_Phdr) <= IMAGE_HEADER_BYTES - header->e_phoff;
}

/* BOLT and patchelf move the program headers, to where only the loader can find them. */
static const Elf64_Phdr *const *moved_segments_field(const struct link_map *map)
{
    return process.segments_word ? (const Elf64_Phdr *const *)map + process.segments_word : NULL;
}

static void image_find_segments(struct elf_image *image, const Elf64_Ehdr *header)
{
    const Elf64_Phdr *const *field = moved_segments_field(image->module);
    if (!header_is_elf(header))
        return;
    if (segments_are_near(header))
        image->segments = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
    else if (field)
        image->segments = *field;
    image->segment_count = image->segments ? header->e_phnum : 0;
}

bool image_find(uintptr_t address, struct elf_image *image)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0 || !found.dlfo_link_map)
        return false;
    *image = (struct elf_image){.module = found.dlfo_link_map,
                                .bias = found.dlfo_link_map->l_addr,
                                .start = (uintptr_t)found.dlfo_map_start,
                                .end = (uintptr_t)found.dlfo_map_end};
    image->is_permanent = image_map_is_permanent(found.dlfo_link_map) || image_is_program(image);

    /* The kernel can leave gaps in the two images that it maps. The range found is then one
     * segment, which need not start with the header. */
    if (image_is_program(image)) {
        image->segments = process.segments;
        image->segment_count = process.segment_count;
    } else {
        image_find_segments(image, image->module == process.loader ? process.loader_header
                                                                   : found.dlfo_map_start);
    }
    return true;
}

const struct link_map *image_program_map(void)
{
    return process.program;
}

bool image_is_program(const struct elf_image *image)
{
    return image_name(image)[0] == '\0';
}

bool image_is_vdso(const struct elf_image *image)
{
    return image->start == process.vdso;
}

/* dlopen() only appends to the loader's list, so all that precedes the loader's own entry came with
 * the program, whenever Tacho did. That part of the list never changes. */
bool image_map_is_permanent(const struct link_map *map)
{
    for (const struct link_map *early = process.loader; early; early = early->l_prev) {
        if (early == map)
            return true;
    }
    return map == process.program;
}

bool image_is_loader_entry(uintptr_t pc)
{
    return process.loader &&
           pc - (process.loader->l_addr + process.loader_header->e_entry) < LOADER_ENTRY_BYTES;
}

size_t kernel_copy(void *to, uintptr_t from, size_t size_bytes)
{
    struct iovec local = {to, size_bytes};
    struct iovec remote = {(void *)from, size_bytes};
    long tid = sandbox_syscall(SYS_gettid, (long[6]){0});
    long result =
        sandbox_syscall(SYS_process_vm_readv, (long[6]){tid, (long)&local, 1, (long)&remote, 1});
    return result < 0 ? 0 : (size_t)result;
}

static bool mirror_reserve(struct image_copy *copy, size_t size_bytes)
{
    if (size_bytes <= copy->pages_bytes)
        return true;
    void *mirror =
        mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mirror == MAP_FAILED)
        return false;
    /* After mlockall(), a mapping that is locked and writable takes all its pages at once. */
    munlock(mirror, size_bytes);
    if (mprotect(mirror, size_bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(mirror, size_bytes);
        return false;
    }
    madvise(mirror, size_bytes, MADV_NOHUGEPAGE);
    if (copy->pages)
        munmap(copy->pages, copy->pages_bytes);
    copy->pages = mirror;
    copy->pages_bytes = size_bytes;
    return true;
}

static bool mirror_holds(const struct image_copy *copy, uintptr_t place, size_t size_bytes)
{
    size_t offset = place - (uintptr_t)copy->pages;
    return offset <= copy->image_bytes && size_bytes <= copy->image_bytes - offset;
}

static bool mirror_copy(const struct image_copy *copy, uintptr_t place, size_t size_bytes)
{
    uintptr_t from = place - (uintptr_t)copy->pages + copy->start;
    return mirror_holds(copy, place, size_bytes) &&
           kernel_copy((void *)place, from, size_bytes) == size_bytes;
}

static bool mirror_fill(struct image_mirror *mirror, uintptr_t place, size_t size_bytes)
{
    struct image_copy *copy = (struct image_copy *)mirror;
    copy->has_unwind_data = true;
    return mirror_copy(copy, place, size_bytes);
}

/* Segments that reach outside the mirror are those of some other file, mapped there since. */
static bool segments_fill(const struct image_copy *copy, const struct elf_image *image)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uintptr_t start = image_origin(image) + segment->p_vaddr;
        if (segment->p_type == PT_LOAD && !mirror_holds(copy, start, segment->p_filesz))
            return false;
        if (segment->p_type == PT_NOTE && !mirror_copy(copy, start, segment->p_filesz))
            return false;
    }
    return true;
}

static bool map_copy(struct image_copy *copy, const struct link_map *map)
{
    if (kernel_copy(&copy->map, (uintptr_t)map, sizeof *map) != sizeof *map)
        return false;
    size_t length = kernel_copy(copy->name, (uintptr_t)copy->map.l_name, sizeof copy->name - 1);
    copy->name[length] = '\0';
    copy->map.l_name = copy->name;
    return copy->name[0] != '\0';
}

/* Puts moved program headers where a linker would have. Without them, the image has no segments. */
static void moved_segments_copy(Elf64_Ehdr *header, const struct link_map *map)
{
    uintptr_t field = (uintptr_t)moved_segments_field(map);
    uintptr_t segments;
    size_t size_bytes = header->e_phnum * sizeof(Elf64_Phdr);
    header->e_phoff = sizeof *header;
    if (!field || !segments_are_near(header) ||
        kernel_copy(&segments, field, sizeof segments) != sizeof segments ||
        kernel_copy((char *)header + header->e_phoff, segments, size_bytes) != size_bytes)
        header->e_phnum = 0;
}

bool image_copy_find(struct image_copy *copy, uintptr_t address, struct elf_image *image)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    if (image_map_is_permanent(found.dlfo_link_map))
        return image_find(address, image);

    uintptr_t start = (uintptr_t)found.dlfo_map_start;
    uintptr_t end = (uintptr_t)found.dlfo_map_end;
    if (!map_copy(copy, found.dlfo_link_map) || !mirror_reserve(copy, end - start))
        return false;
    *image = (struct elf_image){.module = &copy->map,
                                .bias = copy->map.l_addr,
                                .start = start,
                                .end = end,

                                .mirror = &copy->mirror};
    copy->mirror = (struct image_mirror){.origin = (uintptr_t)copy->pages - start + image->bias,
                                         .fill = mirror_fill};
    copy->start = start;
    copy->image_bytes = end - start;
    /* The headers stay apart from the mirror, where a later copy could change them. */
    if (kernel_copy(copy->headers, start, sizeof copy->headers) != sizeof copy->headers)
        return false;
    Elf64_Ehdr *header = (Elf64_Ehdr *)copy->headers;
    if (!segments_are_near(header))
        moved_segments_copy(header, found.dlfo_link_map);
    image_find_segments(image, header);
    return segments_fill(copy, image);
}

void image_copy_free(struct image_copy *copy)
{
    if (copy->pages)
        munmap(copy->pages, copy->pages_bytes);
    copy->pages = NULL;
    copy->pages_bytes = 0;
}

void image_copy_trim(struct image_copy *copy)
{
    if (copy->has_unwind_data)
        madvise(copy->pages, copy->pages_bytes, MADV_DONTNEED);
    copy->has_unwind_data = false;
}
