/* The search goes by build id, by the link in the file, through all of the user's folders, and then
 * to debuginfod. */
#include "tool/symbols/debug_file.h"

#include "tool/symbols/debug_path.h"
#include "tool/symbols/debuginfod.h"

#include <elfutils/libdwelf.h>
#include <glib.h>
#include <stdlib.h>
#include <string.h>

/* What a candidate must have: the build id if there is one, else the checksum. */
struct proof {
    struct build_id id;
    uint32_t crc;
};

static struct elf_file *keep_if_proven(struct elf_file *file, struct proof proof)
{
    if (file && (proof.id.size_bytes ? elf_file_has_build_id(file, proof.id)
                                     : elf_file_has_crc(file, proof.crc)))
        return file;
    elf_file_close(file);
    return NULL;
}

static struct elf_file *open_proven(const char *directory, const char *name, struct proof proof)
{
    g_autofree char *path = g_build_filename(directory, name, NULL);
    return keep_if_proven(elf_file_open(path), proof);
}

static struct elf_file *find_in_debug_path(const char *name, struct proof proof)
{
    g_auto(GStrv) directories = debug_path_list();
    for (char **directory = directories; *directory; directory++) {
        struct elf_file *file = open_proven(*directory, name, proof);
        if (file)
            return file;
    }
    return open_proven("/usr/lib/debug", name, proof);
}

static struct elf_file *find_by_build_id(struct build_id id)
{
    if (id.size_bytes < 2)
        return NULL;
    g_autofree char *text = build_id_hexadecimal(id);
    g_autofree char *name = g_strdup_printf(".build-id/%.2s/%s.debug", text, text + 2);
    return find_in_debug_path(name, (struct proof){.id = id});
}

/* Links are relative to where a file really is, and it is often reached through a symlink. */
static char *real_directory(const struct elf_file *file)
{
    g_autofree char *real = realpath(file->path, NULL);
    return g_path_get_dirname(real ? real : file->path);
}

static struct elf_file *find_by_debuglink(struct build_id id, const struct elf_file *binary)
{
    struct proof proof = {.id = id};
    const char *link = dwelf_elf_gnu_debuglink(binary->elf, &proof.crc);
    if (!link)
        return NULL;
    g_autofree char *directory = real_directory(binary);
    g_autofree char *hidden = g_build_filename(".debug", link, NULL);
    g_autofree char *mirrored = g_build_filename(directory, link, NULL);
    g_autofree char *own_name = g_path_get_basename(binary->path);
    /* The binary has the right build id too, so it must not pass for its own debug file. */
    struct elf_file *file =
        g_str_equal(link, own_name) ? NULL : open_proven(directory, link, proof);
    if (!file)
        file = open_proven(directory, hidden, proof);
    if (!file)
        file = find_in_debug_path(mirrored, proof);
    return file ? file : find_in_debug_path(link, proof);
}

/* Keeps the first file that has DWARF, or else the first at all: a stripped copy has the right
 * build id too. Returns whether the search is over. */
static bool offer(struct elf_file **best, struct elf_file *file)
{
    bool is_whole = file && elf_has_dwarf(file->elf);
    if (is_whole)
        g_clear_pointer(best, elf_file_close);
    if (*best)
        elf_file_close(file);
    else
        *best = file;
    return is_whole;
}

static struct elf_file *search_or_download(struct build_id id)
{
    struct elf_file *file =
        debug_path_find(id, ".debug_info") ?: debug_path_find(id, ".zdebug_info");
    return file ?: keep_if_proven(debuginfod_fetch(id), (struct proof){.id = id});
}

bool elf_has_dwarf(Elf *elf)
{
    return elf_section_find(elf, ".debug_info") || elf_section_find(elf, ".zdebug_info");
}

struct elf_file *debug_file_find(struct build_id id, const struct elf_file *binary)
{
    struct elf_file *best = NULL;
    if (offer(&best, find_by_build_id(id)) ||
        (binary && binary->path && offer(&best, find_by_debuglink(id, binary))) ||
        offer(&best, search_or_download(id)))
        return best;
    return best ?: debug_path_find(id, ".symtab");
}

struct elf_file *debug_file_find_local(struct build_id id, const struct elf_file *binary)
{
    struct elf_file *file = find_by_build_id(id);
    return file || !binary || !binary->path ? file : find_by_debuglink(id, binary);
}

struct elf_file *debug_file_find_shared(struct build_id id, const char *link,
                                        const struct elf_file *owner)
{
    struct proof proof = {.id = id};
    struct elf_file *file = find_by_build_id(id);
    if (!file && owner->path) {
        g_autofree char *directory = real_directory(owner);
        file = open_proven(link[0] == '/' ? "/" : directory, link, proof);
    }
    /* A debug package that was unpacked without root still links into /usr/lib/debug. */
    const char *unpacked = strstr(link, "/.dwz/");
    if (!file && unpacked)
        file = find_in_debug_path(unpacked, proof);
    /* It may hold nothing but strings. */
    return file ?: debug_path_find(id, ".debug_str") ?: search_or_download(id);
}
