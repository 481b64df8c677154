/* When the table is full, the oldest file that is not deleted makes room: its path will most likely
 * still work, whereas a deleted file has only its descriptor. */
#include "tool/symbols/held_files.h"

#include "tool/symbols/elf_file.h"

#include <glib.h>
#include <sys/stat.h>
#include <unistd.h>

struct held_file {
    const char *key; /* belongs to `keys` */
    int fd;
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

void held_files_add(struct held_files *held, const char *key, const char *path)
{
    g_mutex_lock(&held->lock);
    bool wanted = !g_hash_table_contains(held->keys, key) && make_room(held);
    int fd = wanted ? regular_file_open(path) : -1;
    if (fd >= 0) {
        char *own_key = g_strdup(key);
        struct held_file file = {own_key, fd};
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
