/* When the table is full, the oldest file that is not deleted makes room: its path will most likely
 * still work, whereas a deleted file has only its descriptor. */
#include "tool/symbols/held_files.h"

#include "tool/symbols/elf_file.h"
#include "tool/symbols/loaded_image.h"

#include <fcntl.h>
#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

struct held_file {
    const char *key; /* belongs to `keys` */
    int fd;
    bool is_copy; /* of what a process had loaded, which the file itself replaces */
};

struct held_files {
    GMutex lock;      /* guards both fields */
    GHashTable *keys; /* those held or taken */
    GArray *files;    /* oldest first */
};

struct held_files *held_files_new(void)
{
    struct held_files *held = g_new(struct held_files, 1);
    g_mutex_init(&held->lock);
    held->keys = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    held->files = g_array_new(FALSE, FALSE, sizeof(struct held_file));
    return held;
}

void held_files_free(struct held_files *held)
{
    for (guint i = 0; i < held->files->len; i++)
        close(g_array_index(held->files, struct held_file, i).fd);
    g_array_unref(held->files);
    g_hash_table_unref(held->keys);
    g_mutex_clear(&held->lock);
    g_free(held);
}

static bool make_room(struct held_files *held)
{
    if (held->files->len < HELD_FILES_MAX)
        return true;
    for (guint i = 0; i < held->files->len; i++) {
        struct held_file file = g_array_index(held->files, struct held_file, i);
        struct stat status;
        if (fstat(file.fd, &status) == 0 && status.st_nlink == 0)
            continue;
        close(file.fd);
        g_hash_table_remove(held->keys, file.key);
        g_array_remove_index(held->files, i);
        return true;
    }
    return false;
}

static int descriptor_take(struct elf_file *file, bool *is_copy)
{
    *is_copy = loaded_image_is_copy(file);
    int fd = file ? fcntl(file->fd, F_DUPFD_CLOEXEC, 0) : -1;
    elf_file_close(file);
    return fd;
}

/* The build is checked now only if there is a process to turn to. */
static int module_open(const struct module_identity *module, bool *is_copy)
{
    const char *path = module->open_path ?: module->path;
    if (module->pid == 0 || path[0] != '/') {
        int fd = regular_file_open(path);
        if (module->open_path && fd >= 0)
            return descriptor_take(elf_file_adopt(fd, path), is_copy);
        return fd;
    }
    struct elf_file *file = elf_file_keep_matching(elf_file_open(path), module);
    return descriptor_take(file ? file : loaded_image_open(module), is_copy);
}

static void copy_replace(struct held_files *held, const char *key,
                         const struct module_identity *module)
{
    for (guint i = 0; i < held->files->len; i++) {
        struct held_file *file = &g_array_index(held->files, struct held_file, i);
        if (!file->is_copy || !g_str_equal(file->key, key))
            continue;
        int fd = module_open(module, &file->is_copy);
        file->is_copy |= fd < 0;
        if (fd >= 0) {
            close(file->fd);
            file->fd = fd;
        }
    }
}

void held_files_add(struct held_files *held, const char *key, const struct module_identity *module)
{
    g_mutex_lock(&held->lock);
    struct held_file file = {.fd = -1};
    if (!g_hash_table_contains(held->keys, key))
        file.fd = make_room(held) ? module_open(module, &file.is_copy) : -1;
    else if (module->open_path)
        copy_replace(held, key, module);
    if (file.fd >= 0) {
        char *own_key = g_strdup(key);
        file.key = own_key;
        g_hash_table_add(held->keys, own_key);
        g_array_append_val(held->files, file);
    }
    g_mutex_unlock(&held->lock);
}

int held_files_take(struct held_files *held, const char *key)
{
    int fd = -1;
    g_mutex_lock(&held->lock);
    for (guint i = 0; i < held->files->len && fd < 0; i++) {
        struct held_file file = g_array_index(held->files, struct held_file, i);
        if (g_str_equal(file.key, key)) {
            fd = file.fd;
            g_array_remove_index(held->files, i);
        }
    }
    g_hash_table_add(held->keys, g_strdup(key));
    g_mutex_unlock(&held->lock);
    return fd;
}
