/* The search goes by build id, then by the link in the file, then to debuginfod. */
#include "tool/symbols/debug_file.h"

#include <dlfcn.h>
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
    const char *list = g_getenv("TACHO_DEBUG_PATH");
    g_auto(GStrv) entries = g_strsplit(list ? list : "", ":", -1);
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *directory = g_canonicalize_filename(g_strstrip(*entry), NULL);
        struct elf_file *file = **entry ? open_proven(directory, name, proof) : NULL;
        if (file)
            return file;
    }
    return open_proven("/usr/lib/debug", name, proof);
}

static struct elf_file *find_by_build_id(struct build_id id)
{
    if (id.size_bytes < 2)
        return NULL;
    g_autoptr(GString) name = g_string_new(".build-id/");
    for (size_t i = 0; i < id.size_bytes; i++)
        g_string_append_printf(name, "%02x%s", id.bytes[i], i == 0 ? "/" : "");
    g_string_append(name, ".debug");
    return find_in_debug_path(name->str, (struct proof){.id = id});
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

/* libdebuginfod is loaded on demand, as libdw does it: it brings in curl and a TLS library, which
 * would slow the start of every command. */
static struct elf_file *download(struct build_id id)
{
    const char *urls = g_getenv("DEBUGINFOD_URLS");
    if (!urls || !*urls || !id.size_bytes)
        return NULL;
    void *library = dlopen("libdebuginfod.so.1", RTLD_NOW);
    if (!library)
        return NULL;
    void *(*begin)(void) = dlsym(library, "debuginfod_begin");
    int (*find)(void *, const uint8_t *, int, char **) =
        dlsym(library, "debuginfod_find_debuginfo");
    void (*end)(void *) = dlsym(library, "debuginfod_end");
    void *client = begin();
    if (!client)
        return NULL;
    g_autofree char *path = NULL;
    int fd = find(client, id.bytes, (int)id.size_bytes, &path);
    end(client);
    return keep_if_proven(elf_file_adopt(fd, path), (struct proof){.id = id});
}

struct elf_file *debug_file_find(struct build_id id, const struct elf_file *binary)
{
    struct elf_file *file = find_by_build_id(id);
    if (!file && binary && binary->path)
        file = find_by_debuglink(id, binary);
    return file ? file : download(id);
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
    return file ? file : download(id);
}
