/* The image is an ELF header, the section headers, and then the contents. It is always 64-bit. */
#include "tool/symbols/debug_copy.h"

#include <inttypes.h>
#include <string.h>

#include "tool/symbols/section_stream.h"

enum {
    SECTION_ALIGNMENT = 16,
    COPY_MAX_GIB = 32
};

struct plan {
    Elf64_Ehdr header;
    size_t section_count;
    size_t names; /* the index of the section with their names */
    Elf64_Shdr *sections;
    struct stored_section *sources; /* by section; the name is NULL for one that is left out */
    uint64_t size_bytes;
};

/* Often half of all DWARF is about variables and macros, or is an index for debuggers. */
static bool names_code(const char *name)
{
    static const char *const unused[] = {"loc", "mac", "pub", "gnu_pub", "names", "frame"};
    if (!g_str_has_prefix(name, ".debug_") && !g_str_has_prefix(name, ".zdebug_"))
        return g_str_equal(name, ".gnu_debugaltlink");
    for (size_t i = 0; i < G_N_ELEMENTS(unused); i++)
        if (g_str_has_prefix(strchr(name, '_') + 1, unused[i]))
            return false;
    return true;
}

static bool is_wanted(const Elf64_Shdr *section, const char *name)
{
    if (section->sh_type == SHT_NOBITS || section->sh_type == SHT_NULL)
        return false;
    return section->sh_type == SHT_SYMTAB || names_code(name) ||
           (section->sh_type == SHT_STRTAB && !(section->sh_flags & SHF_ALLOC));
}

static void plan_section(struct plan *plan, size_t index, const struct stored_section *source)
{
    Elf64_Shdr *section = &plan->sections[index];
    plan->sources[index] = *source;
    section->sh_flags &= ~(uint64_t)SHF_COMPRESSED;
    section->sh_addralign = 1;
    section->sh_offset = plan->size_bytes;
    section->sh_size = source->plain_bytes;
    plan->size_bytes +=
        (source->plain_bytes + SECTION_ALIGNMENT - 1) & -(uint64_t)SECTION_ALIGNMENT;
}

static bool plan_make(struct plan *plan, Elf *elf, int fd, struct unread *unread)
{
    if (!gelf_getehdr(elf, &plan->header) || elf_getshdrnum(elf, &plan->section_count) != 0 ||
        elf_getshdrstrndx(elf, &plan->names) != 0 || plan->section_count == 0)
        return false;
    plan->sections = g_new0(Elf64_Shdr, plan->section_count);
    plan->sources = g_new0(struct stored_section, plan->section_count);
    plan->size_bytes = sizeof plan->header + plan->section_count * sizeof *plan->sections;
    for (size_t i = 0; i < plan->section_count; i++) {
        Elf64_Shdr *section = &plan->sections[i];
        if (!gelf_getshdr(elf_getscn(elf, i), section))
            return false;
        const char *name = elf_strptr(elf, plan->names, section->sh_name) ?: "";
        struct stored_section source;
        if (is_wanted(section, name) &&
            stored_section_find(&source, elf, fd, name, section, unread))
            plan_section(plan, i, &source);
    }
    return true;
}

struct writing {
    struct spill *spill;
    size_t offset;
};

static bool write_next(void *state, const void *bytes, size_t size_bytes)
{
    struct writing *writing = state;
    writing->offset += size_bytes;
    return spill_write(writing->spill, writing->offset - size_bytes, bytes, size_bytes);
}

/* Else libdw would try to expand the section again. ".zdebug" becomes "..debug", less its start. */
static bool drop_z(const struct plan *plan, Elf64_Shdr *section, struct spill *spill)
{
    const Elf64_Shdr *names = &plan->sections[plan->names];
    return plan->sources[plan->names].name && ++section->sh_name < names->sh_size &&
           spill_write(spill, names->sh_offset + section->sh_name, ".", 1);
}

static bool write_image(struct plan *plan, struct spill *spill, struct unread *unread)
{
    for (size_t i = 1; i < plan->section_count; i++) {
        struct writing writing = {spill, plan->sections[i].sh_offset};
        if (!plan->sources[i].name ||
            !stored_section_read(&plan->sources[i], write_next, &writing, unread))
            plan->sections[i].sh_type = SHT_NOBITS;
    }
    for (size_t i = 1; i < plan->section_count; i++)
        if (g_str_has_prefix(plan->sources[i].name ?: "", ".zdebug") &&
            !drop_z(plan, &plan->sections[i], spill))
            return false;
    Elf64_Ehdr *header = &plan->header;
    header->e_ident[EI_CLASS] = ELFCLASS64;
    header->e_phoff = header->e_phnum = 0;
    header->e_shoff = header->e_ehsize = sizeof *header;
    header->e_shentsize = sizeof *plan->sections;
    struct writing writing = {spill, 0};
    return write_next(&writing, header, sizeof *header) &&
           write_next(&writing, plan->sections, plan->section_count * sizeof *plan->sections);
}

static struct debug_copy plan_carry_out(struct plan *plan, struct unread *unread)
{
    struct debug_copy copy = {0};
    if (plan->size_bytes > (uint64_t)COPY_MAX_GIB << 30) {
        unread_note(unread, "it is larger than %d GiB", COPY_MAX_GIB);
        return copy;
    }
    copy.spill = spill_new(plan->size_bytes);
    if (copy.spill && write_image(plan, copy.spill, unread))
        copy.elf = elf_memory(spill_seal(copy.spill), plan->size_bytes);
    else
        unread_note(unread,
                    "there is no room for its %" PRIu64
                    " MiB; set TMPDIR to a disk with twice that free",
                    plan->size_bytes >> 20);
    return copy;
}

struct debug_copy debug_copy_make(Elf *elf, int fd, struct unread *unread)
{
    struct plan plan = {0};
    struct debug_copy copy = {0};
    if (plan_make(&plan, elf, fd, unread))
        copy = plan_carry_out(&plan, unread);
    else if (plan.header.e_shoff != 0)
        unread_note(unread, "its section headers are damaged or cut short");
    g_free(plan.sources);
    g_free(plan.sections);
    return copy;
}

void debug_copy_clear(struct debug_copy *copy)
{
    elf_end(copy->elf);
    spill_free(copy->spill);
    *copy = (struct debug_copy){0};
}
