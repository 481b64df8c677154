/* No file is mapped. What is needed is read or copied, so a file that is later overwritten or cut
 * short can neither change an answer nor raise SIGBUS. */
#include "tool/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <glib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

enum {
    CRC_STEP_BYTES = 64 << 10,
    NS_PER_SECOND = 1000000000
};

int regular_file_open(const char *path)
{
    /* Look first, because merely opening a device can have effects. O_NONBLOCK covers a FIFO that
     * takes the file's place in between. */
    struct stat status;
    if (path[0] != '/' || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return -1;
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
}

static struct elf_file *keep_if_elf(struct elf_file file)
{
    struct elf_file *kept = g_memdup2(&file, sizeof file);
    if (elf_kind(file.elf) == ELF_K_ELF)
        return kept;
    elf_file_close(kept);
    return NULL;
}

static struct file_stamp stamp_take(int fd)
{
    struct stat status = {0};
    fstat(fd, &status);
    return (struct file_stamp){(uint64_t)status.st_size,
                               (uint64_t)status.st_mtim.tv_sec * NS_PER_SECOND +
                                   (uint64_t)status.st_mtim.tv_nsec};
}

static bool stamp_is_same(struct file_stamp a, struct file_stamp b)
{
    return a.size_bytes == b.size_bytes && a.modified_unix_ns == b.modified_unix_ns;
}

struct elf_file *elf_file_adopt(int fd, const char *path)
{
    if (fd < 0)
        return NULL;
    elf_version(EV_CURRENT);
    struct file_stamp stamp = stamp_take(fd);
    return keep_if_elf((struct elf_file){
        .elf = elf_begin(fd, ELF_C_READ, NULL), .fd = fd, .path = g_strdup(path), .stamp = stamp});
}

struct elf_file *elf_file_adopt_bytes(void *image, size_t size_bytes)
{
    elf_version(EV_CURRENT);
    return keep_if_elf(
        (struct elf_file){.elf = elf_memory(image, size_bytes), .fd = -1, .image = image});
}

struct elf_file *elf_file_open(const char *path)
{
    return elf_file_adopt(regular_file_open(path), path);
}

struct elf_file *elf_file_open_vdso(void)
{
    const Elf64_Ehdr *header = GSIZE_TO_POINTER(getauxval(AT_SYSINFO_EHDR));
    if (!header)
        return NULL;
    /* The section headers come last. libelf wants memory that it may write. */
    size_t size_bytes = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
    return elf_file_adopt_bytes(g_memdup2(header, size_bytes), size_bytes);
}

Elf *elf_file_debug_sections(struct elf_file *file, struct unread *unread)
{
    if (!file || file->image)
        return file ? file->elf : NULL;
    if (file->is_copied || file->fd < 0)
        return file->copy.elf;
    file->is_copied = true;
    file->copy = debug_copy_make(file->elf, file->fd, unread);
    if (!stamp_is_same(file->stamp, stamp_take(file->fd))) {
        unread_note(unread, "%s changed while it was read", file->path);
        debug_copy_clear(&file->copy);
        elf_cntl(file->elf, ELF_C_FDDONE);
    }
    return file->copy.elf;
}

void elf_file_detach(struct elf_file *file)
{
    if (!file || file->fd < 0)
        return;
    elf_cntl(file->elf, ELF_C_FDDONE);
    close(file->fd);
    file->fd = -1;
}

void elf_file_close(struct elf_file *file)
{
    if (!file)
        return;
    elf_file_detach(file);
    elf_end(file->elf);
    debug_copy_clear(&file->copy);
    g_free(file->image);
    g_free(file->path);
    g_free(file);
}

struct build_id module_build_id(const struct module_identity *module)
{
    return (struct build_id){module->build_id,
                             MIN(module->build_id_bytes, sizeof module->build_id)};
}

struct build_id elf_file_build_id(const struct elf_file *file)
{
    const void *bytes = NULL;
    ssize_t size_bytes = dwelf_elf_gnu_build_id(file->elf, &bytes);
    return (struct build_id){bytes, (size_t)MAX(size_bytes, 0)};
}

char *build_id_hexadecimal(struct build_id id)
{
    GString *text = g_string_new(NULL);
    for (size_t i = 0; i < id.size_bytes; i++)
        g_string_append_printf(text, "%02x", id.bytes[i]);
    return g_string_free(text, false);
}

bool elf_file_has_build_id(const struct elf_file *file, struct build_id id)
{
    struct build_id own = elf_file_build_id(file);
    /* A recording keeps only the start of a very long id. */
    if (id.size_bytes == MODULE_BUILD_ID_MAX_BYTES)
        own.size_bytes = MIN(own.size_bytes, MODULE_BUILD_ID_MAX_BYTES);
    return own.size_bytes > 0 && own.size_bytes == id.size_bytes &&
           memcmp(own.bytes, id.bytes, id.size_bytes) == 0;
}

bool elf_file_has_crc(const struct elf_file *file, uint32_t crc)
{
    g_autofree uint8_t *buffer = g_malloc(CRC_STEP_BYTES);
    uLong sum = 0;
    ssize_t got = 0;
    for (off_t at = 0; (got = pread(file->fd, buffer, CRC_STEP_BYTES, at)) > 0; at += got)
        sum = crc32(sum, buffer, (uInt)got);
    return got == 0 && sum == crc;
}

bool elf_file_matches(const struct elf_file *file, const struct module_identity *module)
{
    if (module->build_id_bytes)
        return elf_file_has_build_id(file, module_build_id(module));
    return file->fd >= 0 &&
           stamp_is_same(file->stamp,
                         (struct file_stamp){module->file_bytes, module->modified_unix_ns});
}

struct elf_file *elf_file_keep_matching(struct elf_file *file, const struct module_identity *module)
{
    if (file && elf_file_matches(file, module))
        return file;
    elf_file_close(file);
    return NULL;
}

Elf_Data *elf_section_read(Elf_Scn *section, GElf_Shdr *header)
{
    Elf_Data *data = gelf_getshdr(section, header) ? elf_getdata(section, NULL) : NULL;
    return data && data->d_buf ? data : NULL;
}

Elf_Scn *elf_section_find(Elf *elf, const char *name)
{
    size_t names = 0;
    if (elf_getshdrstrndx(elf, &names) != 0)
        return NULL;
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) &&
            g_strcmp0(elf_strptr(elf, names, header.sh_name), name) == 0)
            return section;
    }
    return NULL;
}
