/* Finds the notes and unwind data of an image. Runs in signal handlers. */
#include "common/unwind/elf_image.h"

enum {
    NOTE_OWNER_GNU = 0x00554e47
};

static uintptr_t segment_start(const struct elf_image *image, const Elf64_Phdr *segment)
{
    return image_origin(image) + segment->p_vaddr;
}

/* The segment that holds this place and has these PF_ flags; failed if there is none. */
static struct dwarf_cursor image_segment(const struct elf_image *image, uintptr_t address,
                                         uint32_t flags)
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

static bool mirror_fill(struct image_mirror *mirror, uintptr_t place, size_t size_bytes)
{
    bool is_whole = !mirror || mirror->fill(mirror, place, size_bytes);
    if (!is_whole)
        mirror->has_failed = true;
    return is_whole;
}

struct dwarf_cursor image_bytes(const struct elf_image *image, uintptr_t address, size_t size_bytes,
                                uint32_t flags)
{
    uintptr_t place = image_origin(image) + address;
    struct dwarf_cursor rest = dwarf_from(image_segment(image, place, flags), place);
    struct dwarf_cursor bytes = dwarf_take(&rest, size_bytes);
    if (!bytes.failed && !mirror_fill(image->mirror, place, size_bytes))
        dwarf_fail(&bytes);
    return bytes;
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

void image_identify(const struct elf_image *image, struct module_identity *identity)
{
    *identity = (struct module_identity){0};
    struct dwarf_cursor build_id = image_build_id(image);
    while (dwarf_left(&build_id) > 0 && identity->build_id_bytes < MODULE_BUILD_ID_MAX_BYTES)
        identity->build_id[identity->build_id_bytes++] = dwarf_byte(&build_id);
}

/* An FDE or a CIE starts with its length. Returns the word after that, or 0. */
static uint32_t record_fill(struct image_mirror *mirror, uintptr_t record)
{
    typedef uint32_t __attribute__((aligned(1), may_alias)) any_word;
    const any_word *words = (const any_word *)record;
    if (!mirror_fill(mirror, record, 2 * sizeof *words))
        return 0;
    mirror_fill(mirror, record, sizeof *words + words[0]);
    return words[1];
}

static bool index_search(const struct elf_image *image, const Elf64_Phdr *index, uintptr_t pc,
                         struct eh_function *function)
{
    uintptr_t shift = image_origin(image) - image->bias;
    mirror_fill(image->mirror, segment_start(image, index), index->p_filesz);
    uintptr_t fde = eh_frame_search(segment_content(image, index), pc + shift);
    if (!fde)
        return false;
    uint32_t back_to_cie = image->mirror ? record_fill(image->mirror, fde) : 0;
    if (back_to_cie != 0)
        record_fill(image->mirror, fde + sizeof back_to_cie - back_to_cie);
    bool is_found = eh_frame_parse(image_segment(image, fde, PF_R), fde, pc + shift, function);
    function->start -= shift;
    function->bias = -shift;
    return is_found;
}

bool image_function(const struct elf_image *image, uintptr_t pc, struct eh_function *function)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        if (image->segments[i].p_type == PT_GNU_EH_FRAME)
            return index_search(image, &image->segments[i], pc, function);
    }
    return false;
}
