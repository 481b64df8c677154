/* The search is breadth first, so that its limits cut off what lies deepest. It follows links, and
 * enters no folder twice. */
#include "tool/symbols/debug_path.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

enum {
    SEARCH_MAX_ENTRIES = 200000,
    SEARCH_MAX_US = 10 * G_USEC_PER_SEC
};

struct found_file {
    char *path;
    char *build_id; /* hexadecimal */
};

static struct {
    GMutex lock;
    GPtrArray *added;
    char *searched; /* the list that `files` came from, joined */
    GArray *files;  /* struct found_file */
    bool is_cut;
} known;

void debug_path_add(const char *path)
{
    known.added = known.added ?: g_ptr_array_new();
    g_ptr_array_add(known.added, g_canonicalize_filename(path, NULL));
}

GStrv debug_path_list(void)
{
    g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
    for (guint i = 0; known.added && i < known.added->len; i++)
        g_strv_builder_add(builder, known.added->pdata[i]);
    g_auto(GStrv) entries = g_strsplit(g_getenv("TACHO_DEBUG_PATH") ?: "", ":", -1);
    for (char **entry = entries; *entry; entry++) {
        g_autofree char *path = g_canonicalize_filename(g_strstrip(*entry), NULL);
        if (**entry)
            g_strv_builder_add(builder, path);
    }
    return g_strv_builder_end(builder);
}

struct search {
    GQueue paths;
    GHashTable *folders; /* "device inode" of those entered */
    size_t entries_left;
};

static void search_file(const char *path)
{
    int fd = regular_file_open(path);
    posix_fadvise(fd, 0, 0, POSIX_FADV_RANDOM); /* only the headers are wanted from the disk */
    struct elf_file *file = elf_file_adopt(fd, path);
    struct build_id id = file ? elf_file_build_id(file) : (struct build_id){0};
    if (id.size_bytes) {
        struct found_file found = {g_strdup(path), build_id_hexadecimal(id)};
        g_array_append_val(known.files, found);
    }
    elf_file_close(file);
}

/* Reading one of the kernel's files can have effects. */
static bool folder_is_kernels(const char *path)
{
    struct statfs system;
    return statfs(path, &system) != 0 || system.f_type == PROC_SUPER_MAGIC ||
           system.f_type == SYSFS_MAGIC;
}

static void search_folder(struct search *search, const char *path, const struct stat *status)
{
    char *key = g_strdup_printf("%ju %ju", (uintmax_t)status->st_dev, (uintmax_t)status->st_ino);
    if (!g_hash_table_add(search->folders, key) || folder_is_kernels(path))
        return;
    g_autoptr(GDir) entries = g_dir_open(path, 0, NULL);
    for (const char *name; entries && !known.is_cut && (name = g_dir_read_name(entries));) {
        known.is_cut = search->entries_left-- == 0;
        g_queue_push_tail(&search->paths, g_build_filename(path, name, NULL));
    }
}

static void search_all(GStrv roots)
{
    g_autoptr(GHashTable) folders = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct search search = {.folders = folders, .entries_left = SEARCH_MAX_ENTRIES};
    for (char **root = roots; *root; root++)
        g_queue_push_tail(&search.paths, g_strdup(*root));
    int64_t deadline_us = g_get_monotonic_time() + SEARCH_MAX_US;
    while (search.paths.length > 0 && g_get_monotonic_time() < deadline_us) {
        g_autofree char *path = g_queue_pop_head(&search.paths);
        struct stat status;
        if (stat(path, &status) != 0)
            continue;
        if (S_ISDIR(status.st_mode))
            search_folder(&search, path, &status);
        else if (status.st_size >= (off_t)sizeof(Elf32_Ehdr))
            search_file(path);
    }
    known.is_cut |= search.paths.length > 0;
    g_queue_clear_full(&search.paths, g_free);
}

static void found_file_clear(void *pointer)
{
    struct found_file *found = pointer;
    g_free(found->path);
    g_free(found->build_id);
}

static const GArray *found_files(void)
{
    G_GNUC_UNUSED g_autoptr(GMutexLocker) locker = g_mutex_locker_new(&known.lock);
    g_auto(GStrv) roots = debug_path_list();
    g_autofree char *joined = g_strjoinv(":", roots);
    if (g_strcmp0(joined, known.searched) != 0) {
        g_free(known.searched);
        known.searched = g_steal_pointer(&joined);
        g_clear_pointer(&known.files, g_array_unref);
        known.files = g_array_new(false, false, sizeof(struct found_file));
        g_array_set_clear_func(known.files, found_file_clear);
        known.is_cut = false;
        search_all(roots);
    }
    return known.files;
}

static bool has_contents(const struct elf_file *file, const char *name)
{
    GElf_Shdr header;
    Elf_Scn *section = elf_section_find(file->elf, name);
    return section && gelf_getshdr(section, &header) && header.sh_type != SHT_NOBITS;
}

struct elf_file *debug_path_find(struct build_id id, const char *section)
{
    g_autofree char *wanted = build_id_hexadecimal(id);
    const GArray *files = id.size_bytes ? found_files() : NULL;
    for (guint i = 0; files && i < files->len; i++) {
        const struct found_file *found = &g_array_index(files, struct found_file, i);
        struct elf_file *file =
            g_str_has_prefix(found->build_id, wanted) ? elf_file_open(found->path) : NULL;
        if (file && elf_file_has_build_id(file, id) && has_contents(file, section))
            return file;
        elf_file_close(file);
    }
    return NULL;
}

/* Such as server, server.debug, or the module's own place in a .build-id tree or a cache. */
static bool is_named_for(const char *path, const char *module_name, const char *build_id)
{
    const char *name = strrchr(path, '/') + 1;
    const char *rest = g_str_has_prefix(name, module_name) ? name + strlen(module_name) : "?";
    static const char *const SUFFIXES[] = {"", ".debug", ".dbg", ".sym", ".unstripped", NULL};
    return g_strv_contains(SUFFIXES, rest) || (strlen(build_id) > 8 && strstr(path, build_id + 2));
}

const char *debug_path_find_impostor(const struct module_identity *module)
{
    g_autofree char *wanted = build_id_hexadecimal(module_build_id(module));
    g_autofree char *name = g_path_get_basename(module->path);
    const GArray *files = *wanted ? found_files() : NULL;
    for (guint i = 0; files && i < files->len; i++) {
        const struct found_file *found = &g_array_index(files, struct found_file, i);
        if (!g_str_has_prefix(found->build_id, wanted) && is_named_for(found->path, name, wanted))
            return found->path;
    }
    return NULL;
}

bool debug_path_is_cut(void)
{
    return known.is_cut;
}
