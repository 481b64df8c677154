/* libdw gets an image without the links to other files, so it never opens one itself, unchecked. */
#include "tool/symbols/dwarf_file.h"

#include "tool/symbols/debug_file.h"
#include "tool/symbols/debug_path.h"

#include <dwarf.h>
#include <stdlib.h>

static struct cursor section_bytes(Elf *elf, const char *name)
{
    GElf_Shdr header;
    const Elf_Data *data = elf_section_read(elf_section_find(elf, name), &header);
    return data ? cursor_make(data->d_buf, data->d_size) : cursor_make(NULL, 0);
}

/* The shared file. GNU's link has its build id, and DWARF 5's a checksum that the file repeats. */

struct shared_link {
    const char *path; /* NULL if there is no link */
    struct build_id id;
    bool is_dwarf_5;
};

static struct shared_link link_read(Elf *elf)
{
    struct cursor section = section_bytes(elf, ".debug_sup");
    struct shared_link link = {.is_dwarf_5 = section.left > 0};
    if (link.is_dwarf_5)
        cursor_take(&section, 3); /* the version, and whether this is the shared file */
    else
        section = section_bytes(elf, ".gnu_debugaltlink");
    if (!section.left)
        return link;
    link.path = cursor_string(&section);
    struct cursor id = link.is_dwarf_5 ? cursor_text(&section) : section;
    link.id = (struct build_id){id.at, id.left};
    return link;
}

static struct elf_file *open_by_checksum(const char *folder, const char *name,
                                         struct build_id checksum, struct unread *unread)
{
    g_autofree char *path = g_build_filename(folder, name, NULL);
    struct elf_file *file = elf_file_open(path);
    struct shared_link own = link_read(elf_file_debug_sections(file, unread));
    if (own.is_dwarf_5 && own.path && !*own.path && own.id.size_bytes == checksum.size_bytes &&
        memcmp(own.id.bytes, checksum.bytes, checksum.size_bytes) == 0)
        return file;
    elf_file_close(file);
    return NULL;
}

static struct elf_file *find_by_checksum(struct shared_link link, const struct elf_file *owner,
                                         struct unread *unread)
{
    g_autofree char *real = owner->path ? realpath(owner->path, NULL) : NULL;
    g_autofree char *home = g_path_get_dirname(real ?: owner->path ?: "/");
    g_autofree char *name = g_path_get_basename(link.path);
    struct elf_file *file =
        open_by_checksum(link.path[0] == '/' ? "/" : home, link.path, link.id, unread)
            ?: open_by_checksum(home, name, link.id, unread);
    g_auto(GStrv) folders = debug_path_list();
    const char *unpacked = strstr(link.path, "/.dwz/");
    for (char **folder = folders; !file && *folder; folder++)
        file = open_by_checksum(*folder, unpacked ?: name, link.id, unread)
                   ?: open_by_checksum(*folder, link.path, link.id, unread);
    return file;
}

static void shared_attach(struct dwarf_file *out, struct shared_link link,
                          const struct elf_file *owner, struct unread *unread)
{
    out->shared_file = link.is_dwarf_5 ? find_by_checksum(link, owner, unread)
                                       : debug_file_find_shared(link.id, link.path, owner);
    if (out->shared_file) {
        struct dwarf_sections sections =
            dwarf_sections_read(elf_file_debug_sections(out->shared_file, unread));
        elf_file_detach(out->shared_file);
        /* It may hold only strings, which to libdw is no DWARF. */
        sections.of[DWARF_LINE] =
            sections.of[DWARF_LINE].left ? sections.of[DWARF_LINE] : sections.of[DWARF_STR];
        out->shared = dwarf_image_open(&sections, "");
    }
    if (out->shared) {
        dwarf_setalt(out->dwarf, out->shared);
        return;
    }
    g_autofree char *name = g_path_get_basename(link.path);
    unread_note(unread, "the file that it shares through dwz, %s, is missing or of another build",
                link.path[0] == '/' ? link.path : name);
    out->lacks_names = true;
}

/* libdw looks for the target of DW_FORM_ref_sup4 in the wrong file. GNU's form means the same and
 * works, but its number is a byte longer. So the abbreviations move, and units must be told. */

static void copy_number(struct cursor *from, GString *to)
{
    struct cursor start = *from;
    cursor_uint(from);
    g_string_append_len(to, (const char *)start.at, from->at - start.at);
}

static uint64_t peek_number(struct cursor from)
{
    return cursor_uint(&from);
}

static void translate_abbreviation(struct cursor *from, GString *to)
{
    enum {
        LEB_BITS = 7,
        LEB_MORE = 1 << LEB_BITS
    };
    uint64_t code = peek_number(*from);
    copy_number(from, to);
    if (!code)
        return;
    copy_number(from, to); /* the tag */
    copy_number(from, to); /* whether it has children */
    for (uint64_t form = 1; form && !from->failed;) {
        copy_number(from, to); /* the attribute */
        form = peek_number(*from);
        if (form == DW_FORM_ref_sup8) {
            cursor_fail(from);
        } else if (form == DW_FORM_ref_sup4) {
            cursor_uint(from);
            g_string_append_c(to, (char)(DW_FORM_GNU_ref_alt % LEB_MORE | LEB_MORE));
            g_string_append_c(to, DW_FORM_GNU_ref_alt >> LEB_BITS);
        } else {
            copy_number(from, to);
        }
        if (form == DW_FORM_implicit_const)
            copy_number(from, to);
    }
}

/* `moves` has the old offsets of abbreviations and their new ones. */
static bool copy_units(struct cursor info, GHashTable *moves, struct spill *copy)
{
    for (const uint8_t *first = info.at; cursor_has_more(&info); spill_trim()) {
        const uint8_t *start = info.at;
        uint8_t offset_bytes = 0;
        struct cursor unit = dwarf_take_unit(&info, &offset_bytes);
        if (cursor_fixed(&unit, sizeof(uint16_t)) >= 5)
            cursor_take(&unit, 2); /* its type and the size of addresses */
        size_t field = (size_t)(unit.at - first);
        uint32_t offset = GPOINTER_TO_UINT(
            g_hash_table_lookup(moves, GSIZE_TO_POINTER(cursor_fixed(&unit, offset_bytes))));
        if (unit.failed || offset_bytes != sizeof offset ||
            !spill_write(copy, (size_t)(start - first), start, (size_t)(info.at - start)) ||
            !spill_write(copy, field, &offset, sizeof offset))
            return false;
    }
    return true;
}

static bool translate_references(struct dwarf_file *file)
{
    struct cursor *info = &file->sections.of[DWARF_INFO];
    struct cursor *abbreviations = &file->sections.of[DWARF_ABBREV];
    g_autoptr(GHashTable) moves = g_hash_table_new(NULL, NULL);
    GString *own = file->own_abbreviations = g_string_new(NULL);
    struct cursor rest = *abbreviations;
    while (cursor_has_more(&rest)) {
        g_hash_table_insert(moves, GSIZE_TO_POINTER(abbreviations->left - rest.left),
                            GSIZE_TO_POINTER(own->len));
        translate_abbreviation(&rest, own);
    }
    file->own_info = rest.failed ? NULL : spill_new(info->left);
    if (!file->own_info || !copy_units(*info, moves, file->own_info))
        return false;
    *info = cursor_make(spill_seal(file->own_info), info->left);
    *abbreviations = cursor_make(own->str, own->len);
    /* DWARF 4's type units still have the old offsets. */
    file->sections.of[DWARF_TYPES] = cursor_make(NULL, 0);
    return true;
}

static uint64_t lowest_code_address(Elf *elf)
{
    uint64_t lowest = UINT64_MAX;
    GElf_Shdr header;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));)
        if (gelf_getshdr(section, &header) && (header.sh_flags & SHF_EXECINSTR))
            lowest = MIN(lowest, header.sh_addr);
    return lowest;
}

bool dwarf_file_open(struct dwarf_file *out, struct elf_file *file, struct unread *unread)
{
    Elf *elf = elf_file_debug_sections(file, unread);
    *out = (struct dwarf_file){.sections = dwarf_sections_read(elf),
                               .code_start = lowest_code_address(elf)};
    if (!out->sections.of[DWARF_INFO].left)
        return false;
    struct shared_link link = link_read(elf);
    if (link.is_dwarf_5 && !translate_references(out)) {
        unread_note(unread, "its references into the file of .debug_sup are damaged or 64-bit");
        out->lacks_names = true;
    }
    out->dwarf = dwarf_image_open(&out->sections, "");
    if (!out->dwarf) {
        unread_note(unread, "its DWARF is damaged or of an unknown kind");
        dwarf_file_close(out);
        return false;
    }
    if (link.path)
        shared_attach(out, link, file, unread);
    return true;
}

void dwarf_file_close(struct dwarf_file *file)
{
    dwarf_image_close(file->dwarf);
    dwarf_image_close(file->shared);
    elf_file_close(file->shared_file);
    spill_free(file->own_info);
    if (file->own_abbreviations)
        g_string_free(file->own_abbreviations, TRUE);
}
