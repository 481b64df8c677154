/* libdw takes sections only from libelf. An image is an ELF file in memory with empty sections,
 * whose data descriptors are then pointed at the real bytes. */
#include "tool/symbols/dwarf_sections.h"

#include "tool/symbols/elf_file.h"

#include <glib.h>

static const char *const NAMES[DWARF_SECTION_COUNT] = {
    [DWARF_INFO] = "info",
    [DWARF_TYPES] = "types",
    [DWARF_ABBREV] = "abbrev",
    [DWARF_STR] = "str",
    [DWARF_STR_OFFSETS] = "str_offsets",
    [DWARF_ADDR] = "addr",
    [DWARF_RANGES] = "ranges",
    [DWARF_RNGLISTS] = "rnglists",
    [DWARF_LINE] = "line",
    [DWARF_LINE_STR] = "line_str",
};

enum dwarf_section dwarf_section_named(const char *name, const char *suffix)
{
    if (!name || !(g_str_has_prefix(name, ".debug_") || g_str_has_prefix(name, ".zdebug_")))
        return DWARF_SECTION_COUNT;
    const char *stem = strchr(name, '_') + 1;
    enum dwarf_section kind = 0;
    while (kind < DWARF_SECTION_COUNT && !(g_str_has_prefix(stem, NAMES[kind]) &&
                                           g_str_equal(stem + strlen(NAMES[kind]), suffix)))
        kind++;
    return kind;
}

struct dwarf_sections dwarf_sections_read(Elf *elf)
{
    struct dwarf_sections sections = {0};
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        if (!gelf_getshdr(section, &header) || (header.sh_flags & SHF_GROUP))
            continue;
        enum dwarf_section kind = dwarf_section_named(elf_strptr(elf, names, header.sh_name), "");
        if (kind == DWARF_SECTION_COUNT || sections.of[kind].left)
            continue;
        const Elf_Data *data = elf_section_read(section, &header);
        if (data)
            sections.of[kind] = cursor_make(data->d_buf, data->d_size);
    }
    return sections;
}

static bool is_terminated(struct cursor strings)
{
    return !strings.left || strings.at[strings.left - 1] == '\0';
}

bool dwarf_strings_are_terminated(const struct dwarf_sections *sections)
{
    return is_terminated(sections->of[DWARF_STR]) && is_terminated(sections->of[DWARF_LINE_STR]);
}

enum {
    NAME_BYTES = 32,
    NAMES_INDEX = 1,
    FIRST_INDEX = 2
};

struct image {
    Elf64_Ehdr header;
    Elf64_Shdr sections[FIRST_INDEX + DWARF_SECTION_COUNT];
    char names[1 + DWARF_SECTION_COUNT][NAME_BYTES];
};

static struct image *image_new(const char *suffix)
{
    struct image *image = g_new0(struct image, 1);
    image->header = (Elf64_Ehdr){
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_REL,
        .e_version = EV_CURRENT,
        .e_ehsize = sizeof image->header,
        .e_shoff = offsetof(struct image, sections),
        .e_shentsize = sizeof image->sections[0],
        .e_shnum = G_N_ELEMENTS(image->sections),
        .e_shstrndx = NAMES_INDEX};
    image->sections[NAMES_INDEX] = (Elf64_Shdr){.sh_type = SHT_STRTAB,
                                                .sh_offset = offsetof(struct image, names),
                                                .sh_size = sizeof image->names};
    for (unsigned i = 0; i < DWARF_SECTION_COUNT; i++) {
        g_snprintf(image->names[1 + i], NAME_BYTES, ".debug_%s%s", NAMES[i], suffix);
        image->sections[FIRST_INDEX + i] =
            (Elf64_Shdr){.sh_name = (1 + i) * NAME_BYTES, .sh_type = SHT_PROGBITS};
    }
    return image;
}

static void image_free(Elf *elf)
{
    void *image = elf_rawfile(elf, NULL);
    elf_end(elf);
    g_free(image);
}

Dwarf *dwarf_image_open(const struct dwarf_sections *sections, const char *suffix)
{
    if (!dwarf_strings_are_terminated(sections))
        return NULL;
    Elf *elf = elf_memory((char *)image_new(suffix), sizeof(struct image));
    for (size_t i = 0; i < DWARF_SECTION_COUNT; i++) {
        Elf_Data *data = elf_getdata(elf_getscn(elf, FIRST_INDEX + i), NULL);
        data->d_buf = (void *)sections->of[i].at;
        data->d_size = sections->of[i].left;
    }
    Dwarf *image = dwarf_begin_elf(elf, DWARF_C_READ, NULL);
    if (!image)
        image_free(elf);
    return image;
}

void dwarf_image_close(Dwarf *image)
{
    if (!image)
        return;
    Elf *elf = dwarf_getelf(image);
    dwarf_end(image);
    image_free(elf);
}

struct cursor dwarf_take_unit(struct cursor *section, uint8_t *offset_bytes)
{
    uint64_t size_bytes = cursor_fixed(section, sizeof(uint32_t));
    *offset_bytes = size_bytes == UINT32_MAX ? sizeof(uint64_t) : sizeof(uint32_t);
    if (size_bytes == UINT32_MAX)
        size_bytes = cursor_fixed(section, sizeof(uint64_t));
    return cursor_take(section, size_bytes);
}
