/* Reads the program headers of loaded code, without the loader's lock. Runs in signal handlers. */
#include "common/unwind/image.h"

#include "common/unwind/image_copy.h"

#include <dlfcn.h>
#include <sys/auxv.h>

enum {
    LOADER_ENTRY_BYTES = 256,
    ELF_MAGIC = 0x464c457f,
    NOTE_OWNER_GNU = 0x00554e47,
};

/* Written once, by image_init(). */
static struct {
    const Elf64_Phdr *segments;
    size_t segment_count;
    uintptr_t vdso;
    const Elf64_Ehdr *loader_header; /* NULL if the program has no interpreter */
    const struct link_map *loader;
    const struct link_map *program;
} process;

void image_init(void)
{
    process.segments = (const Elf64_Phdr *)getauxval(AT_PHDR);
    process.segment_count = getauxval(AT_PHNUM);
    process.vdso = getauxval(AT_SYSINFO_EHDR);

    void *loader = (void *)getauxval(AT_BASE);
    struct dl_find_object found;
    if (loader && _dl_find_object(loader, &found) == 0) {
        process.loader_header = loader;
        process.loader = found.dlfo_link_map;
    }
    if (_dl_find_object((void *)getauxval(AT_ENTRY), &found) == 0)
        process.program = found.dlfo_link_map;
}

void image_find_segments(struct elf_image *image, const Elf64_Ehdr *header)
{
    struct dwarf_cursor magic = dwarf_range(header, SELFMAG);
    if (dwarf_unsigned(&magic, SELFMAG) != ELF_MAGIC || header->e_phoff > IMAGE_HEADER_BYTES ||
        header->e_phnum * sizeof(Elf64_Phdr) > IMAGE_HEADER_BYTES - header->e_phoff)
        return;
    image->segments = (const Elf64_Phdr *)((const char *)header + header->e_phoff);
    image->segment_count = header->e_phnum;
}

bool image_find(uintptr_t address, struct elf_image *image)
{
    struct dl_find_object found;
    if (_dl_find_object((void *)address, &found) != 0 || !found.dlfo_link_map)
        return false;
    *image = (struct elf_image){.map = found.dlfo_link_map,
                                .start = (uintptr_t)found.dlfo_map_start,
                                .end = (uintptr_t)found.dlfo_map_end};

    /* The kernel can leave gaps in the two images that it maps. The range found is then one
     * segment, which need not start with the header. */
    if (image_is_program(image)) {
        image->segments = process.segments;
        image->segment_count = process.segment_count;
    } else {
        image_find_segments(image, image->map == process.loader ? process.loader_header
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
    return image->map->l_name[0] == '\0';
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

bool image_is_permanent(const struct elf_image *image)
{
    return image_map_is_permanent(image->map) || image_is_program(image);
}

bool image_is_loader_entry(uintptr_t pc)
{
    return process.loader &&
           pc - (process.loader->l_addr + process.loader_header->e_entry) < LOADER_ENTRY_BYTES;
}

static uintptr_t segment_start(const struct elf_image *image, const Elf64_Phdr *segment)
{
    return image->map->l_addr + segment->p_vaddr + image->shift;
}

struct dwarf_cursor image_segment(const struct elf_image *image, uintptr_t address, uint32_t flags)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uintptr_t start = segment_start(image, segment);
        if (segment->p_type == PT_LOAD && (segment->p_flags & flags) == flags &&
            address - start < segment->p_filesz)
            return dwarf_range((const void *)start, segment->p_filesz);
    }
    return (struct dwarf_cursor){.failed = true};
}

/* The bytes that a program header describes, if they are loaded. */
static struct dwarf_cursor segment_content(const struct elf_image *image, const Elf64_Phdr *segment)
{
    uintptr_t start = segment_start(image, segment);
    struct dwarf_cursor rest = dwarf_from(image_segment(image, start, PF_R), start);
    return dwarf_take(&rest, segment->p_filesz);
}

static struct dwarf_cursor note_field(struct dwarf_cursor *notes, size_t size_bytes,
                                      size_t alignment)
{
    struct dwarf_cursor field = dwarf_take(notes, size_bytes);
    dwarf_take(notes, -(uintptr_t)notes->at & (alignment - 1));
    return field;
}

struct dwarf_cursor image_build_id(const struct elf_image *image)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type != PT_NOTE)
            continue;
        size_t alignment = segment->p_align == 8 ? 8 : 4;
        struct dwarf_cursor notes = segment_content(image, segment);
        while (dwarf_left(&notes) > 0) {
            size_t owner_bytes = dwarf_unsigned(&notes, 4);
            size_t content_bytes = dwarf_unsigned(&notes, 4);
            uint64_t type = dwarf_unsigned(&notes, 4);
            struct dwarf_cursor owner = note_field(&notes, owner_bytes, alignment);
            struct dwarf_cursor content = note_field(&notes, content_bytes, alignment);
            if (type == NT_GNU_BUILD_ID && dwarf_unsigned(&owner, 4) == NOTE_OWNER_GNU)
                return content;
        }
    }
    return (struct dwarf_cursor){0};
}

static bool index_search(const struct elf_image *image, const Elf64_Phdr *index,
                         uintptr_t shifted_pc, struct eh_function *function)
{
    image_copy_fill(image, segment_start(image, index), index->p_filesz);
    uintptr_t fde = eh_frame_search(segment_content(image, index), shifted_pc);
    if (!fde)
        return false;
    image_copy_fill_function(image, fde);
    bool is_found = eh_frame_parse(image_segment(image, fde, PF_R), fde, shifted_pc, function);
    function->start -= image->shift;
    return is_found;
}

bool image_function(const struct elf_image *image, uintptr_t pc, struct eh_function *function)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].p_type == PT_GNU_EH_FRAME)
            return index_search(image, &image->segments[i], pc + image->shift, function);
    }
    return false;
}
