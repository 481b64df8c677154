/* Section headers are not loaded, so the tables are found as the loader finds them, through the
 * program headers and the dynamic section. The process's memory is not trusted. */
#include "tool/symbols/loaded_image.h"

#include "common/proc/ids.h"
#include "common/unwind/elf_image.h"
#include "tool/symbols/mappings.h"

#include <glib.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    SEGMENTS_MAX = 64,
    PAGE_BYTES = 4096,
    TABLE_MAX_BYTES = 256 << 20,
};

static const char COPY_MARK[] = ".tacho.loaded";

struct loaded_image {
    pid_t pid;
    uintptr_t bias;
    Elf64_Ehdr header;
    Elf64_Phdr segments[SEGMENTS_MAX];
};

static bool image_read(const struct loaded_image *image, void *to, uint64_t address,
                       size_t size_bytes)
{
    return process_memory_read(image->pid, to, image->bias + address, size_bytes) == size_bytes;
}

static const Elf64_Phdr *segment_find(const struct loaded_image *image, uint32_t type)
{
    for (size_t i = 0; i < image->header.e_phnum; i++)
        if (image->segments[i].p_type == type)
            return &image->segments[i];
    return NULL;
}

static bool image_open(struct loaded_image *image, pid_t pid, uintptr_t start)
{
    *image = (struct loaded_image){.pid = pid, .bias = start};
    const Elf64_Ehdr *header = &image->header;
    if (!image_read(image, &image->header, 0, sizeof *header) ||
        memcmp(header->e_ident, ELFMAG, SELFMAG) != 0 || header->e_ident[EI_CLASS] != ELFCLASS64 ||
        header->e_phnum > SEGMENTS_MAX ||
        !image_read(image, image->segments, header->e_phoff, header->e_phnum * sizeof(Elf64_Phdr)))
        return false;
    const Elf64_Phdr *first = segment_find(image, PT_LOAD);
    if (first)
        image->bias -= first->p_vaddr - first->p_offset;
    return first != NULL;
}

/* How many bytes there are from an ELF address to the end of its segment. */
static uint64_t bytes_left(const struct loaded_image *image, uint64_t address)
{
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return MIN(segment->p_vaddr + segment->p_filesz - address, TABLE_MAX_BYTES);
    }
    return 0;
}

/* 0 if it has no such entry. */
static uint64_t dynamic_value(const struct loaded_image *image, int64_t tag)
{
    const Elf64_Phdr *segment = segment_find(image, PT_DYNAMIC);
    Elf64_Dyn entries[PAGE_BYTES];
    size_t size_bytes = segment ? MIN(segment->p_filesz, sizeof entries) : 0;
    if (!segment || !image_read(image, entries, segment->p_vaddr, size_bytes))
        return 0;
    for (size_t i = 0; i < size_bytes / sizeof *entries && entries[i].d_tag != DT_NULL; i++)
        if (entries[i].d_tag == tag)
            return entries[i].d_un.d_val;
    return 0;
}

/* glibc's loader adds the bias to these in place, and musl's does not. */
static uint64_t dynamic_address(const struct loaded_image *image, int64_t tag)
{
    uint64_t value = dynamic_value(image, tag);
    return value != 0 && bytes_left(image, value - image->bias) > 0 ? value - image->bias : value;
}

/* The last symbol ends the chain that starts furthest on. */
static uint64_t gnu_hash_count(const struct loaded_image *image, uint64_t table)
{
    struct {
        uint32_t bucket_count, first_hashed, bloom_words, bloom_shift;
    } header;
    if (!image_read(image, &header, table, sizeof header))
        return 0;
    uint64_t address = table + sizeof header + header.bloom_words * sizeof(uint64_t);
    size_t size_bytes = header.bucket_count * sizeof(uint32_t);
    if (size_bytes > bytes_left(image, address))
        return 0;
    g_autofree uint32_t *buckets = g_malloc(size_bytes);
    if (!image_read(image, buckets, address, size_bytes))
        return 0;
    uint64_t last = 0;
    for (uint32_t i = 0; i < header.bucket_count; i++)
        last = MAX(last, buckets[i]);
    if (last < header.first_hashed)
        return header.first_hashed;
    address += size_bytes + (last - header.first_hashed) * sizeof(uint32_t);
    uint32_t chain[PAGE_BYTES];
    size_bytes = MIN(sizeof chain, bytes_left(image, address));
    if (!image_read(image, chain, address, size_bytes))
        return 0;
    for (size_t i = 0; i < size_bytes / sizeof *chain; i++)
        if (chain[i] & 1)
            return last + i + 1;
    return 0;
}

static uint64_t symbol_count(const struct loaded_image *image)
{
    uint64_t table = dynamic_address(image, DT_GNU_HASH);
    if (table != 0)
        return gnu_hash_count(image, table);
    uint32_t counts[2]; /* of buckets and of symbols */
    table = dynamic_address(image, DT_HASH);
    return table != 0 && image_read(image, counts, table, sizeof counts) ? counts[1] : 0;
}

/* .eh_frame_hdr starts with a pointer to it. Returns 0 if there is none. */
static uint64_t eh_frame_address(const struct loaded_image *image)
{
    enum {
        POINTER_OFFSET = 4,
        FROM_ITSELF_32 = 0x1b /* the encoding that linkers use */
    };
    const Elf64_Phdr *index = segment_find(image, PT_GNU_EH_FRAME);
    struct {
        uint8_t version, encoding, others[2];
        int32_t distance;
    } start;
    if (!index || !image_read(image, &start, index->p_vaddr, sizeof start) ||
        start.encoding != FROM_ITSELF_32)
        return 0;
    return index->p_vaddr + POINTER_OFFSET + (uint64_t)start.distance;
}

/* The copy is its header, the sections' contents, and their headers. */
struct copy {
    GByteArray *bytes;
    GArray *sections;
    GString *names;
};

static void bytes_align(GByteArray *bytes)
{
    g_byte_array_append(bytes, (const guint8 *)&(uint64_t){0}, -bytes->len % sizeof(uint64_t));
}

/* Returns where its content goes. */
static void *section_add(struct copy *copy, const char *name, Elf64_Shdr section)
{
    bytes_align(copy->bytes);
    section.sh_name = (uint32_t)copy->names->len;
    section.sh_offset = copy->bytes->len;
    g_string_append_len(copy->names, name, (gssize)strlen(name) + 1);
    g_array_append_val(copy->sections, section);
    g_byte_array_set_size(copy->bytes, (guint)(section.sh_offset + section.sh_size));
    return copy->bytes->data + section.sh_offset;
}

static bool section_copy(struct copy *copy, const struct loaded_image *image, const char *name,
                         Elf64_Shdr section)
{
    section.sh_flags = SHF_ALLOC;
    section.sh_size =
        section.sh_addr ? MIN(section.sh_size, bytes_left(image, section.sh_addr)) : 0;
    return image_read(image, section_add(copy, name, section), section.sh_addr, section.sh_size);
}

static bool notes_copy(struct copy *copy, const struct loaded_image *image)
{
    bool is_whole = true;
    for (size_t i = 0; i < image->header.e_phnum; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        Elf64_Shdr notes = {.sh_type = SHT_NOTE,
                            .sh_addr = segment->p_vaddr,
                            .sh_size = MIN(segment->p_filesz, 16 * PAGE_BYTES),
                            .sh_addralign = segment->p_align};
        if (segment->p_type == PT_NOTE)
            is_whole &= section_copy(copy, image, ".note", notes);
    }
    return is_whole;
}

static bool tables_copy(struct copy *copy, const struct loaded_image *image)
{
    Elf64_Shdr strings = {.sh_type = SHT_STRTAB,
                          .sh_addr = dynamic_address(image, DT_STRTAB),
                          .sh_size = dynamic_value(image, DT_STRSZ)};
    Elf64_Shdr symbols = {.sh_type = SHT_DYNSYM,
                          .sh_addr = dynamic_address(image, DT_SYMTAB),
                          .sh_size = symbol_count(image) * sizeof(Elf64_Sym),
                          .sh_link = copy->sections->len,
                          .sh_entsize = sizeof(Elf64_Sym)};
    /* Its size is not known, but it ends with a terminator. */
    Elf64_Shdr frames = {
        .sh_type = SHT_PROGBITS, .sh_addr = eh_frame_address(image), .sh_size = TABLE_MAX_BYTES};
    return section_copy(copy, image, ".dynstr", strings) &&
           section_copy(copy, image, ".dynsym", symbols) &&
           section_copy(copy, image, ".eh_frame", frames);
}

static int copy_save(struct copy *copy, Elf64_Ehdr header)
{
    header.e_shstrndx = (uint16_t)copy->sections->len;
    /* The table of names doubles as the mark. */
    Elf64_Shdr names = {.sh_type = SHT_STRTAB, .sh_size = copy->names->len + sizeof COPY_MARK};
    void *text = section_add(copy, COPY_MARK, names);
    memcpy(text, copy->names->str, names.sh_size);
    bytes_align(copy->bytes);
    header.e_phoff = header.e_phnum = 0;
    header.e_shoff = copy->bytes->len;
    header.e_shnum = (uint16_t)copy->sections->len;
    header.e_shentsize = sizeof(Elf64_Shdr);
    memcpy(copy->bytes->data, &header, sizeof header);
    g_byte_array_append(copy->bytes, (const guint8 *)copy->sections->data,
                        header.e_shnum * sizeof(Elf64_Shdr));

    int fd = memfd_create("tacho-loaded", MFD_CLOEXEC);
    if (fd < 0 || write(fd, copy->bytes->data, copy->bytes->len) == (ssize_t)copy->bytes->len)
        return fd;
    close(fd);
    return -1;
}

int loaded_image_copy(pid_t pid, uintptr_t header)
{
    g_autoptr(GByteArray) bytes = g_byte_array_set_size(g_byte_array_new(), sizeof(Elf64_Ehdr));
    g_autoptr(GArray) sections = g_array_new(FALSE, TRUE, sizeof(Elf64_Shdr));
    g_autoptr(GString) names = g_string_new_len("", 1);
    struct copy copy = {bytes, g_array_set_size(sections, 1), names};
    struct loaded_image image;
    bool is_whole =
        image_open(&image, pid, header) && notes_copy(&copy, &image) && tables_copy(&copy, &image);
    return is_whole ? copy_save(&copy, image.header) : -1;
}

bool loaded_image_is_copy(const struct elf_file *file)
{
    return file && elf_section_find(file->elf, COPY_MARK);
}

/* Quickly rules out most images. Those whose notes cannot be read here are left in. */
static bool has_other_build_id(const struct module_identity *module, uintptr_t header)
{
    struct loaded_image image;
    if (!image_open(&image, (pid_t)module->pid, header))
        return false;
    _Alignas(uint64_t) uint8_t page[PAGE_BYTES];
    Elf64_Phdr *first = (Elf64_Phdr *)segment_find(&image, PT_LOAD);
    if (first->p_offset != 0 || !image_read(&image, page, first->p_vaddr, sizeof page))
        return false;
    /* The first page is taken for the whole image. */
    first->p_filesz = MIN(first->p_filesz, sizeof page);
    for (Elf64_Phdr *other = first + 1; other < image.segments + image.header.e_phnum; other++)
        other->p_type = other->p_type == PT_LOAD ? PT_NULL : other->p_type;
    struct module_identity loaded;
    image_identify(&(struct elf_image){.bias = (uintptr_t)page - first->p_vaddr,
                                       .segments = image.segments,
                                       .segment_count = image.header.e_phnum},
                   &loaded);
    return loaded.build_id_bytes > 0 &&
           memcmp(loaded.build_id, module->build_id, sizeof loaded.build_id) != 0;
}

static struct elf_file *mapping_try(const struct module_identity *module,
                                    const struct mapping *code, uintptr_t header)
{
    pid_t pid = (pid_t)module->pid;
    if (has_other_build_id(module, header))
        return NULL;
    int fd = mapping_open(pid, code);
    if (fd < 0)
        fd = mapping_open_deleted(pid, code);
    if (fd < 0 && module->build_id_bytes > 0)
        fd = loaded_image_copy(pid, header);
    return elf_file_keep_matching(elf_file_adopt(fd, module->path), module);
}

struct elf_file *loaded_image_open(const struct module_identity *module)
{
    g_autofree char *text = NULL;
    g_file_get_contents(proc_path((pid_t)module->pid, 0, "maps").text, &text, NULL, NULL);
    struct elf_file *file = NULL;
    struct mapping first = {0}; /* of those in a row that have the same file */
    bool is_tried = true;
    for (char *rest = text; rest && !file;) {
        struct mapping mapping;
        bool is_executable;
        if (!mapping_parse(strsep(&rest, "\n"), &mapping, &is_executable) || mapping.inode == 0)
            continue;
        if (mapping.inode != first.inode || mapping.device != first.device) {
            first = mapping;
            is_tried = false;
        }
        if (is_executable && !is_tried && first.offset == 0)
            file = mapping_try(module, &mapping, first.start);
        is_tried |= is_executable;
    }
    return file;
}
