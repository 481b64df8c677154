/* Takes a path from the loader where that is enough, and otherwise from the kernel, which is right
 * even after a change of directory. Opens nothing. Runs in signal handlers.
 */
#include "common/unwind/image_path.h"

#include "common/unwind/arch.h"

#include <fcntl.h>
#include <sys/auxv.h>
#include <sys/syscall.h>

enum {
    POOL_PATHS = 16
};

static struct image_path pool[POOL_PATHS];
static char program_path[PATH_MAX];
static uintptr_t page_bytes;

static bool link_read(const char *link, char text[static PATH_MAX])
{
    long length =
        arch_syscall(SYS_readlinkat, (long[6]){AT_FDCWD, (long)link, (long)text, PATH_MAX - 1});
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

/* Appends what fits before `end`, and returns the new terminator. */
static char *text_append(char *at, const char *end, const char *text)
{
    while (*text && at + 1 < end)
        *at++ = *text++;
    *at = '\0';
    return at;
}

static char *hex_append(char *at, uintptr_t value)
{
    for (int shift = (63 - __builtin_clzl(value | 1)) & ~3; shift >= 0; shift -= 4)
        *at++ = "0123456789abcdef"[value >> shift & 15];
    *at = '\0';
    return at;
}

void image_path_init(void)
{
    page_bytes = getauxval(AT_PAGESZ);
    /* If the loader was run as the command, /proc/self/exe is the loader. */
    if (!getauxval(AT_BASE) || !link_read("/proc/self/exe", program_path))
        text_append(program_path, program_path + PATH_MAX, (const char *)getauxval(AT_EXECFN));
}

static bool segment_path_read(uintptr_t start, size_t size_bytes, char text[static PATH_MAX])
{
    char link[sizeof "/proc/self/map_files/0123456789abcdef-0123456789abcdef"];
    char *at = text_append(link, link + sizeof link, "/proc/self/map_files/");
    at = hex_append(at, start & -page_bytes);
    *at++ = '-';
    hex_append(at, (start + size_bytes + page_bytes - 1) & -page_bytes);
    return link_read(link, text);
}

/* A link is named by the exact range of a mapping, and the kernel splits and merges some. */
static bool mapped_path_read(const struct elf_image *image, char text[static PATH_MAX])
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD &&
            segment_path_read(image->map->l_addr + segment->p_vaddr, segment->p_filesz, text))
            return true;
    }
    return false;
}

static void path_find(const struct elf_image *image, bool has_build_id, char text[static PATH_MAX])
{
    const char *end = text + PATH_MAX;
    if (image_is_vdso(image)) {
        text_append(text, end, "[vdso]");
        return;
    }
    const char *name = image_is_program(image) ? program_path : image->map->l_name;
    bool is_relative = name[0] != '/';
    if ((is_relative || !has_build_id) && mapped_path_read(image, text))
        return;

    long directory_bytes =
        is_relative ? arch_syscall(SYS_getcwd, (long[6]){(long)text, PATH_MAX}) : 0;
    char *at = directory_bytes > 0 ? text_append(text + directory_bytes - 1, end, "/") : text;
    text_append(at, end, name);
}

struct image_path *image_path_claim(const struct elf_image *image, bool has_build_id)
{
    for (struct image_path *path = pool; path < pool + POOL_PATHS; path++) {
        /* Pairs with the release in image_path_release(). */
        if (!atomic_exchange_explicit(&path->is_claimed, true, memory_order_acquire)) {
            path_find(image, has_build_id, path->text);
            return path;
        }
    }
    return NULL;
}

void image_path_release(struct image_path *path)
{
    atomic_store_explicit(&path->is_claimed, false, memory_order_release);
}
