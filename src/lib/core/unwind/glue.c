/* Section headers are not loaded, so this goes by the dynamic section and by the code itself. Runs
 * in signal handlers. Addresses are ELF addresses. */
#include "lib/core/unwind/glue.h"

#ifdef __x86_64__
enum {
    INIT_BYTES = 27,
    FINI_BYTES = 13,
    /* Around __do_global_dtors_aux: the two *_tm_clones before it, and frame_dummy after it. */
    TM_CLONES_BYTES = 0x70,
    DTORS_MAX_BYTES = 0x50,
    FRAME_DUMMY_BYTES = 9,
    PLT_ENTRY_BYTES = 16,
};

/* A dot stands for any byte. */
static bool code_matches(struct dwarf_cursor code, const char *pattern)
{
    for (; *pattern; pattern++)
        if (dwarf_byte(&code) != (uint8_t)*pattern && *pattern != '.')
            return false;
    return !code.failed;
}

static bool plt_holds(const struct elf_image *image, uintptr_t address)
{
    static const char ENTRIES[][PLT_ENTRY_BYTES] = {
        "\xff\x25....\x68....\xe9",         /* jmp *slot; push index; jmp first */
        "\xff\x25....\x66\x90",             /* jmp *slot; nop */
        "\xff\x35....\xff\x25",             /* the first: push; jmp *resolver */
        "\xff\x35....\xf2\xff\x25",         /* the same with bnd */
        "\x41\xbb....\xff\x25",             /* mold: mov index, %r11d; jmp *slot */
        "\xf3\x0f\x1e\xfa\x41\xbb....\xff", /* the rest start with endbr64 */
        "\xf3\x0f\x1e\xfa\x41\x53\xff\x35",
        "\xf3\x0f\x1e\xfa\x68",
        "\xf3\x0f\x1e\xfa\xff\x25",
        "\xf3\x0f\x1e\xfa\xf2\xff\x25",
    };
    struct dwarf_cursor code =
        image_bytes(image, address & -(uintptr_t)PLT_ENTRY_BYTES, PLT_ENTRY_BYTES, PF_R | PF_X);
    for (size_t i = 0; i < sizeof ENTRIES / sizeof *ENTRIES; i++)
        if (code_matches(code, ENTRIES[i]))
            return true;
    return false;
}
#else
enum {
    INIT_BYTES = 24,
    FINI_BYTES = 20,
    TM_CLONES_BYTES = 0x70,
    DTORS_MAX_BYTES = 0x60,
    FRAME_DUMMY_BYTES = 4,
    PLT_ENTRY_MAX_INSTRUCTIONS = 6,
};

/* Every entry ends with `br x17`, through a register that is set aside for linkers. */
static bool plt_holds(const struct elf_image *image, uintptr_t address)
{
    struct dwarf_cursor code =
        image_bytes(image, address & -(uintptr_t)4, 4 * PLT_ENTRY_MAX_INSTRUCTIONS, PF_R | PF_X);
    while (dwarf_left(&code) > 0)
        if (dwarf_unsigned(&code, 4) == 0xd61f0220)
            return true;
    return false;
}
#endif

static struct dwarf_cursor segment_find(const struct elf_image *image, uint32_t type,
                                        uintptr_t *address)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == type) {
            *address = segment->p_vaddr;
            return image_bytes(image, segment->p_vaddr, segment->p_filesz, PF_R);
        }
    }
    return (struct dwarf_cursor){0};
}

/* 0 if there is none. The loader relocates none of those that are asked for here. */
static uint64_t tag_find(struct dwarf_cursor dynamic, uint64_t tag)
{
    while (dwarf_left(&dynamic) > 0) {
        uint64_t found = dwarf_unsigned(&dynamic, 8);
        uint64_t value = dwarf_unsigned(&dynamic, 8);
        if (found == tag)
            return value;
    }
    return 0;
}

/* crtbegin.o has an entry in each array, and the two lie side by side in its code. */
static bool crtbegin_holds(const struct elf_image *image, struct dwarf_cursor dynamic, uintptr_t pc)
{
    struct dwarf_cursor finis = image_bytes(image, tag_find(dynamic, DT_FINI_ARRAY),
                                            tag_find(dynamic, DT_FINI_ARRAYSZ), PF_R);
    while (dwarf_left(&finis) > 0) {
        uintptr_t fini = dwarf_unsigned(&finis, 8);
        if (pc + TM_CLONES_BYTES - fini >= TM_CLONES_BYTES + DTORS_MAX_BYTES + FRAME_DUMMY_BYTES)
            continue;
        struct dwarf_cursor inits = image_bytes(image, tag_find(dynamic, DT_INIT_ARRAY),
                                                tag_find(dynamic, DT_INIT_ARRAYSZ), PF_R);
        while (dwarf_left(&inits) > 0) {
            uintptr_t init = dwarf_unsigned(&inits, 8);
            if (init - fini <= DTORS_MAX_BYTES && pc < init + FRAME_DUMMY_BYTES)
                return true;
        }
    }
    return false;
}

bool glue_holds(const struct elf_image *image, uintptr_t pc)
{
    uintptr_t address = pc - image->bias;
    uintptr_t unused;
    struct dwarf_cursor dynamic = segment_find(image, PT_DYNAMIC, &unused);
    return address - tag_find(dynamic, DT_INIT) < INIT_BYTES ||
           address - tag_find(dynamic, DT_FINI) < FINI_BYTES || plt_holds(image, address) ||
           crtbegin_holds(image, dynamic, pc);
}

/* Linkers write a header of 12 bytes, then each function's start and FDE as 32-bit offsets. */
bool image_has_eh_frame(const struct elf_image *image)
{
    uintptr_t start = 0;
    struct dwarf_cursor index = segment_find(image, PT_GNU_EH_FRAME, &start);
    dwarf_take(&index, 12);
    for (; dwarf_left(&index) > 0; dwarf_take(&index, 4))
        if (!glue_holds(image, image->bias + start + (uintptr_t)dwarf_signed(&index, 4)))
            return true;
    return false;
}
