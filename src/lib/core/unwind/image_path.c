/* Runs in signal handlers, so it makes raw system calls. */
#include "lib/core/unwind/image_path.h"

#include "lib/core/sandbox.h"
#include "lib/core/sparse.h"

#include <fcntl.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>

enum {
    POOL_PATHS = 16
};

static struct image_path pool[POOL_PATHS] SPARSE;
static char program_path[PATH_MAX] BULKY;
static bool is_program_linked; /* PROGRAM_LINK leads to it */
static uintptr_t page_bytes;

static const char DIGITS[] = "0123456789abcdef";
static const char PROGRAM_LINK[] = "/proc/self/exe";

static bool link_read(const char *link, char text[static PATH_MAX])
{
    long length =
        sandbox_syscall(SYS_readlinkat, (long[6]){AT_FDCWD, (long)link, (long)text, PATH_MAX - 1});
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

char *path_append(char *at, const char *end, const char *text)
{
    while (*text && at + 1 < end)
        *at++ = *text++;
    *at = '\0';
    return at;
}

char *path_append_hex(char *at, const char *end, const uint8_t *bytes, size_t size_bytes)
{
    for (size_t i = 0; i < size_bytes; i++)
        at = path_append(at, end, (char[]){DIGITS[bytes[i] >> 4], DIGITS[bytes[i] & 15], '\0'});
    return at;
}

static char *hex_append(char *at, uintptr_t value)
{
    for (int shift = (63 - __builtin_clzl(value | 1)) & ~3; shift >= 0; shift -= 4)
        *at++ = DIGITS[value >> shift & 15];
    *at = '\0';
    return at;
}

void image_path_init(void)
{
    page_bytes = getauxval(AT_PAGESZ);
    /* If the loader was run as the command, /proc/self/exe is the loader. */
    is_program_linked = getauxval(AT_BASE) && link_read(PROGRAM_LINK, program_path);
    if (!is_program_linked)
        path_append(program_path, program_path + PATH_MAX, (const char *)getauxval(AT_EXECFN));
}

static bool segment_path_read(uintptr_t start, size_t size_bytes, char text[static PATH_MAX])
{
    char link[sizeof "/proc/self/map_files/0123456789abcdef-0123456789abcdef"];
    char *at = path_append(link, link + sizeof link, "/proc/self/map_files/");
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
            segment_path_read(image->bias + segment->p_vaddr, segment->p_filesz, text))
            return true;
    }
    return false;
}

/* As "/proc/self/fd/3" does, by which a memfd is loaded. */
static bool names_descriptor(const char *path)
{
    return strncmp(path, "/proc/", strlen("/proc/")) == 0 ||
           strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

const char *image_path_link(const struct elf_image *image)
{
    if (image_is_program(image))
        return is_program_linked ? PROGRAM_LINK : NULL;
    return names_descriptor(image_name(image)) ? image_name(image) : NULL;
}

/* Takes the path from the loader where that is enough, and otherwise from the kernel, which is
 * right even after a change of directory. Not inlined, so that its stack is free while the namer
 * runs. */
__attribute__((noinline)) static void path_find(const struct elf_image *image, bool has_build_id,
                                                char text[static PATH_MAX])
{
    const char *end = text + PATH_MAX;
    if (image_is_vdso(image)) {
        path_append(text, end, "[vdso]");
        return;
    }
    const char *name = image_is_program(image) ? program_path : image_name(image);
    bool is_relative = name[0] != '/';
    if ((is_relative || !has_build_id || names_descriptor(name)) && mapped_path_read(image, text))
        return;

    long directory_bytes =
        is_relative ? sandbox_syscall(SYS_getcwd, (long[6]){(long)text, PATH_MAX}) : 0;
    char *at = directory_bytes > 0 ? path_append(text + directory_bytes - 1, end, "/") : text;
    path_append(at, end, name);
}

/* Sets the size and the time of modification. False, with both 0, unless it is a regular file. */
__attribute__((noinline)) static bool stamp_take(const char *path, uint64_t *file_bytes,
                                                 uint64_t *modified_unix_ns)
{
    struct stat status = {0};
    sandbox_syscall(SYS_newfstatat, (long[6]){AT_FDCWD, (long)path, (long)&status});
    bool is_file = S_ISREG(status.st_mode);
    *file_bytes = is_file ? (uint64_t)status.st_size : 0;
    *modified_unix_ns =
        is_file ? (uint64_t)status.st_mtim.tv_sec * 1000000000 + (uint64_t)status.st_mtim.tv_nsec
                : 0;
    return is_file;
}

bool image_file_matches(const char *path, const struct module_identity *identity)
{
    uint64_t file_bytes;
    uint64_t modified_unix_ns;
    return stamp_take(path, &file_bytes, &modified_unix_ns) && file_bytes == identity->file_bytes &&
           modified_unix_ns == identity->modified_unix_ns;
}

/* Where nothing could tell another file at the path from the loaded one, the kernel's mark stays.
 */
static void identity_fill(struct module_identity *identity, const struct elf_image *image,
                          bool is_loading, char text[static PATH_MAX])
{
    image_identify(image, identity);
    bool has_build_id = identity->build_id_bytes > 0;
    path_find(image, has_build_id, text);
    identity->path = text;
    /* Once the loader is done, the program may use a descriptor's number for another file. */
    const char *link = is_loading || image_is_program(image) ? image_path_link(image) : NULL;
    if (has_build_id ||
        stamp_take(link ? link : text, &identity->file_bytes, &identity->modified_unix_ns))
        text[module_path_length(text)] = '\0';
}

struct image_path *image_path_claim(const struct elf_image *image, bool is_loading,
                                    struct module_identity *identity)
{
    for (struct image_path *path = pool; path < pool + POOL_PATHS; path++) {
        /* Pairs with the release in image_path_release(). */
        if (!atomic_exchange_explicit(&path->is_claimed, true, memory_order_acquire)) {
            identity_fill(identity, image, is_loading, path->text);
            return path;
        }
    }
    return NULL;
}

void image_path_release(struct image_path *path)
{
    atomic_store_explicit(&path->is_claimed, false, memory_order_release);
}
