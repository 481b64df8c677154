/* A file is read into its mirror a page at a time, as walks need it. It is never mapped, so one
 * that is cut short raises no SIGBUS. A module whose file cannot be opened, such as the vDSO or a
 * deleted library, is copied from the process at once, while that still lives.
 */
#include "tool/capture/module_files.h"

#include "tool/capture/go_frames.h"
#include "tool/capture/module_symbols.h"
#include "tool/symbols/debug_file.h"
#include "tool/symbols/debug_frames.h"
#include "tool/symbols/go_symbols.h"
#include "tool/symbols/loaded_image.h"

#include <fcntl.h>
#include <gelf.h>
#include <glib.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PAGE_BYTES = 4096,
    SEGMENTS_MAX = 64,
    IMAGE_MAX_BYTES = INT32_MAX, /* .eh_frame_hdr cannot span more */
    READ_MAX_BYTES = 256 << 20,  /* of one table, or of one segment in memory */
    INDEX_HEADER_BYTES = 12,
    ENTRY_CODE_BYTES = 64,
#if defined(__x86_64__)
    MACHINE = EM_X86_64,
#else
    MACHINE = EM_AARCH64,
#endif
};

struct module_file {
    struct image_mirror mirror;
    struct module_files *files;
    int fd;             /* -1 if it was copied from memory */
    int symbols_fd;     /* in that case a file of its exported symbols; or -1 */
    struct stat status; /* of either */
    char *path;
    uint32_t id;
    uint64_t entry;
    Elf64_Phdr segments[SEGMENTS_MAX + 2]; /* index_build() adds two */
    uint32_t segment_count;
    uint64_t low; /* the ELF address that begins `pages` */
    size_t image_bytes;
    uint8_t *pages; /* twice `image_bytes`: the second half is for index_build() */
    bool *is_page_read;
    struct go_table go;
    struct debug_frame *debug_frame; /* may be NULL */
    bool has_sought_debug_frame;
    GHashTable *symbols; /* the address, or 0, of each name that was sought */
};

struct module_files {
    module_namer *namer;
    void *data;
    struct rule_cache *rules;
    GPtrArray *all;
    GHashTable *by_inode; /* "device:inode", as mappings give them, to the newest such file */
    GHashTable *searched; /* those keys for which descriptors have been searched */
};

static bool file_read(const struct module_file *file, void *to, uint64_t offset, size_t size_bytes)
{
    return pread(file->fd, to, size_bytes, (off_t)offset) == (ssize_t)size_bytes;
}

static bool page_read(struct module_file *file, size_t page)
{
    uint64_t address = file->low + page * PAGE_BYTES;
    for (uint32_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        uint64_t start = MAX(address, segment->p_vaddr);
        uint64_t end = MIN(address + PAGE_BYTES, segment->p_vaddr + segment->p_filesz);
        if (segment->p_type == PT_LOAD && start < end &&
            !file_read(file, file->pages + (start - file->low),
                       segment->p_offset + (start - segment->p_vaddr), end - start))
            return false;
    }
    file->is_page_read[page] = true;
    return true;
}

static bool mirror_fill(struct image_mirror *mirror, uintptr_t place, size_t size_bytes)
{
    struct module_file *file = (struct module_file *)mirror;
    size_t offset = place - (uintptr_t)file->pages;
    if (size_bytes > READ_MAX_BYTES || offset > 2 * file->image_bytes ||
        size_bytes > 2 * file->image_bytes - offset)
        return false;
    size_t end = MIN(offset + size_bytes, file->image_bytes);
    for (size_t page = offset / PAGE_BYTES; file->fd >= 0 && page * PAGE_BYTES < end; page++) {
        if (!file->is_page_read[page] && !page_read(file, page))
            return false;
    }
    return true;
}

struct elf_image module_file_image(struct module_file *file, uintptr_t bias)
{
    file->mirror.has_failed = false;
    return (struct elf_image){.module = file,
                              .bias = bias,
                              .segments = file->segments,
                              .segment_count = file->segment_count,
                              .mirror = &file->mirror};
}

/* Takes the program headers from a file's first page, and reserves the mirror that they span. */
static bool headers_parse(struct module_file *file, struct dwarf_cursor page)
{
    Elf64_Ehdr header;
    if (dwarf_left(&page) < sizeof header)
        return false;
    memcpy(&header, page.at, sizeof header);
    dwarf_take(&page, header.e_phoff);
    struct dwarf_cursor table = dwarf_take(&page, header.e_phnum * sizeof(Elf64_Phdr));
    if (memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != MACHINE || header.e_phnum > SEGMENTS_MAX || table.failed)
        return false;
    memcpy(file->segments, table.at, dwarf_left(&table));
    file->segment_count = header.e_phnum;
    file->entry = header.e_entry;

    uint64_t high = 0;
    file->low = UINT64_MAX;
    for (uint32_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD)
            continue;
        if ((segment->p_vaddr | segment->p_filesz) >> FRAME_ADDRESS_BITS)
            return false;
        file->low = MIN(file->low, segment->p_vaddr / PAGE_BYTES * PAGE_BYTES);
        high = MAX(high, segment->p_vaddr + segment->p_filesz);
    }
    if (high <= file->low || high - file->low > IMAGE_MAX_BYTES)
        return false;
    file->image_bytes = roundup(high - file->low, PAGE_BYTES);
    void *pages = mmap(NULL, 2 * file->image_bytes, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (pages == MAP_FAILED)
        return false;
    madvise(pages, 2 * file->image_bytes, MADV_NOHUGEPAGE);
    file->pages = pages;
    file->is_page_read = g_new0(bool, file->image_bytes / PAGE_BYTES);
    file->mirror = (struct image_mirror){(uintptr_t)pages - file->low, false, mirror_fill};
    return true;
}

static const Elf64_Phdr *segment_find(const struct module_file *file, uint32_t type)
{
    for (uint32_t i = 0; i < file->segment_count; i++) {
        if (file->segments[i].p_type == type)
            return &file->segments[i];
    }
    return NULL;
}

/* Segments can share a page of the file, so only the executable ones are considered. */
static bool bias_find(const struct module_file *file, const struct mapping *mapping,
                      uintptr_t *bias)
{
    for (uint32_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
            mapping->offset < segment->p_offset + segment->p_filesz &&
            segment->p_offset < mapping->offset + (mapping->end - mapping->start)) {
            *bias = mapping->start - mapping->offset + segment->p_offset - segment->p_vaddr;
            return true;
        }
    }
    return false;
}

static int index_entry_compare(const void *left, const void *right)
{
    int32_t a = *(const int32_t *)left;
    int32_t b = *(const int32_t *)right;
    return (a > b) - (a < b);
}

/* A -static link makes no .eh_frame_hdr, so one is made here, in a segment after the image. An
 * entry is smaller than its FDE, so there is room. */
static void index_build(struct module_file *file, struct dwarf_cursor frames)
{
    uint8_t *index = file->pages + file->image_bytes;
    int32_t(*entries)[2] = (void *)(index + INDEX_HEADER_BYTES);
    size_t capacity = (file->image_bytes - INDEX_HEADER_BYTES) / sizeof *entries;
    uint32_t count = 0;
    for (struct dwarf_cursor rest = frames; dwarf_left(&rest) > 0 && count < capacity;) {
        uintptr_t fde = (uintptr_t)rest.at;
        struct dwarf_cursor record = dwarf_take(&rest, dwarf_unsigned(&rest, 4));
        if (dwarf_unsigned(&record, 4) == 0) /* a CIE, or a terminator */
            continue;
        /* The first call finds the function's start, and the second that it has any code. */
        struct eh_function function;
        eh_frame_parse(frames, fde, 0, &function);
        if (!eh_frame_parse(frames, fde, function.start, &function))
            continue;
        entries[count][0] = (int32_t)(function.start - (uintptr_t)index);
        entries[count++][1] = (int32_t)(fde - (uintptr_t)index);
    }
    qsort(entries, count, sizeof *entries, index_entry_compare);

    /* Version 1, with the encodings that linkers use. The pointer to .eh_frame is not read. */
    const uint32_t header[] = {0x3b031b01, 0, count};
    memcpy(index, header, sizeof header);
    Elf64_Phdr segment = {.p_type = PT_LOAD,
                          .p_flags = PF_R,
                          .p_vaddr = file->low + file->image_bytes,
                          .p_filesz = sizeof header + count * sizeof *entries};
    file->segments[file->segment_count++] = segment;
    segment.p_type = PT_GNU_EH_FRAME;
    file->segments[file->segment_count++] = segment;
}

static struct dwarf_cursor content_read(struct module_file *file, uint64_t address,
                                        uint64_t size_bytes)
{
    struct elf_image image = module_file_image(file, 0);
    return image_bytes(&image, address, size_bytes, PF_R);
}

/* Reads what no program header points to. */
static void sections_read(struct module_file *file)
{
    Elf *elf = elf_begin(file->fd, ELF_C_READ, NULL);
    size_t names = 0;
    elf_getshdrstrndx(elf, &names);
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        const char *name =
            gelf_getshdr(section, &header) ? elf_strptr(elf, names, header.sh_name) : NULL;
        if (g_strcmp0(name, ".eh_frame") == 0 && !segment_find(file, PT_GNU_EH_FRAME))
            index_build(file, content_read(file, header.sh_addr, header.sh_size));
        else if (name && g_str_has_suffix(name, ".gopclntab"))
            file->go = (struct go_table){header.sh_addr, header.sh_size, go_text_start(elf)};
    }
    elf_end(elf);
}

/* BOLT and patchelf move the program headers far from the first page. */
static bool headers_read(struct module_file *file)
{
    struct {
        Elf64_Ehdr header;
        Elf64_Phdr segments[SEGMENTS_MAX];
    } start;
    if (!file_read(file, &start.header, 0, sizeof start.header) ||
        start.header.e_phnum > SEGMENTS_MAX ||
        !file_read(file, start.segments, start.header.e_phoff,
                   start.header.e_phnum * sizeof *start.segments))
        return false;
    start.header.e_phoff = sizeof start.header;
    return headers_parse(file, dwarf_range(&start, sizeof start));
}

static bool load_from_file(struct module_file *file)
{
    if (!headers_read(file))
        return false;
    for (uint32_t i = 0; i < file->segment_count; i++) {
        if (file->segments[i].p_type == PT_NOTE)
            content_read(file, file->segments[i].p_vaddr, file->segments[i].p_filesz);
    }
    sections_read(file);
    return true;
}

/* Most linkers keep code as far from the ELF header in memory as in the file. lld adds a page for
 * each segment on the way. */
static bool load_from_memory(struct module_file *file, pid_t pid, const struct mapping *mapping)
{
    enum {
        GAP_MAX_PAGES = 2
    };
    uint8_t page[PAGE_BYTES];
    uintptr_t header = mapping->start - mapping->offset;
    for (unsigned gap = 0; process_memory_read(pid, page, header, sizeof page) != sizeof page ||
                           memcmp(page, ELFMAG, SELFMAG) != 0;
         header -= (uintptr_t)getpagesize()) {
        if (gap++ == GAP_MAX_PAGES)
            return false;
    }
    uintptr_t bias;
    if (!headers_parse(file, dwarf_range(page, sizeof page)) || !bias_find(file, mapping, &bias) ||
        bias + file->low != header)
        return false;
    for (uint32_t i = 0; i < file->segment_count; i++) {
        const Elf64_Phdr *segment = &file->segments[i];
        if (segment->p_type != PT_LOAD || (segment->p_flags & PF_W))
            continue;
        if (segment->p_filesz > READ_MAX_BYTES ||
            process_memory_read(pid, file->pages + (segment->p_vaddr - file->low),
                                bias + segment->p_vaddr, segment->p_filesz) != segment->p_filesz)
            return false;
    }
    if (mapping->inode != 0)
        file->symbols_fd = loaded_image_copy(pid, header);
    return true;
}

static void file_free(void *data)
{
    struct module_file *file = data;
    if (file->fd >= 0)
        close(file->fd);
    if (file->symbols_fd >= 0)
        close(file->symbols_fd);
    g_free(file->debug_frame);
    if (file->pages)
        munmap(file->pages, 2 * file->image_bytes);
    g_hash_table_unref(file->symbols);
    g_free(file->is_page_read);
    g_free(file->path);
    g_free(file);
}

static int file_symbols_fd(const struct module_file *file)
{
    return file->fd >= 0 ? file->fd : file->symbols_fd;
}

/* Some JIT compilers map one memfd thousands of times, so the slow search is made once. */
static int file_open(struct module_files *files, pid_t pid, const struct mapping *mapping,
                     const char *key)
{
    int fd = mapping_open(pid, mapping);
    if (fd < 0 && g_hash_table_add(files->searched, g_strdup(key)))
        fd = mapping_open_deleted(pid, mapping);
    return fd;
}

static struct module_file *file_load(struct module_files *files, pid_t pid,
                                     const struct mapping *mapping, const char *key)
{
    struct module_file *file = g_new0(struct module_file, 1);
    file->files = files;
    file->path = g_strdup(mapping->path);
    file->symbols_fd = -1;
    file->symbols = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    file->fd = mapping->inode ? file_open(files, pid, mapping, key) : -1;
    if (file->fd >= 0 ? !load_from_file(file) : !load_from_memory(file, pid, mapping)) {
        file_free(file);
        return NULL;
    }
    if (file_symbols_fd(file) >= 0)
        fstat(file_symbols_fd(file), &file->status);
    return file;
}

static uint64_t modified_unix_ns(const struct stat *status)
{
    return (uint64_t)status->st_mtim.tv_sec * 1000000000 + (uint64_t)status->st_mtim.tv_nsec;
}

/* An open file keeps its inode number from being used again, but can be overwritten in place. With
 * no descriptor, the number may by now be another file's. */
static bool file_is_current(const struct module_file *file, const struct mapping *mapping)
{
    struct stat status;
    if (file->fd < 0)
        return g_str_equal(file->path, mapping->path);
    return fstat(file->fd, &status) == 0 && status.st_size == file->status.st_size &&
           modified_unix_ns(&status) == modified_unix_ns(&file->status);
}

struct module_file *module_files_open(struct module_files *files, pid_t pid,
                                      const struct mapping *mapping, uintptr_t *bias)
{
    /* A 32-bit process has a vDSO of another kind. */
    bool is_vdso = g_str_equal(mapping->path, "[vdso]") && mapping->start > UINT32_MAX;
    if (!is_vdso && (mapping->inode == 0 || mapping->path[0] != '/'))
        return NULL;
    g_autofree char *key = g_strdup_printf("%" PRIu64 ":%" PRIu64, mapping->device, mapping->inode);
    struct module_file *file = g_hash_table_lookup(files->by_inode, key);
    if (!file || !file_is_current(file, mapping)) {
        file = file_load(files, pid, mapping, key);
        if (!file)
            return NULL;
        g_ptr_array_add(files->all, file);
        g_hash_table_insert(files->by_inode, g_steal_pointer(&key), file);
    }
    return bias_find(file, mapping, bias) ? file : NULL;
}

const char *module_file_path(const struct module_file *file)
{
    return file->path;
}

uint64_t module_file_symbol(struct module_file *file, const char *name)
{
    void *known;
    if (g_hash_table_lookup_extended(file->symbols, name, NULL, &known))
        return GPOINTER_TO_SIZE(known);
    uint64_t address = module_symbol_find(file_symbols_fd(file), file->entry != 0, name);
    g_hash_table_insert(file->symbols, g_strdup(name), GSIZE_TO_POINTER(address));
    return address;
}

static uint32_t file_module_id(const struct elf_image *image)
{
    struct module_file *file = (struct module_file *)image->module;
    if (file->id != FRAME_MODULE_NONE)
        return file->id;
    struct module_identity identity;
    image_identify(image, &identity);
    if (identity.build_id_bytes == 0) {
        identity.file_bytes = (uint64_t)file->status.st_size;
        identity.modified_unix_ns = modified_unix_ns(&file->status);
    }
    /* The kernel's mark stays where nothing could tell another file at the path from this one. */
    bool is_known = identity.build_id_bytes > 0 || identity.file_bytes > 0;
    g_autofree char *path =
        g_strndup(file->path, is_known ? module_path_length(file->path) : strlen(file->path));
    identity.path = path;
    file->id = file->files->namer(&identity, file_symbols_fd(file), file->files->data);
    return file->id;
}

static struct debug_frame *debug_frame_load(const struct elf_image *image)
{
    const struct module_file *file = image->module;
    struct elf_file *binary = elf_file_adopt(fcntl(file->fd, F_DUPFD_CLOEXEC, 0), file->path);
    struct debug_frame *table = debug_frames_read(binary);
    if (!table) {
        struct module_identity identity;
        image_identify(image, &identity);
        struct elf_file *debug = debug_file_find_local(module_build_id(&identity), binary);
        table = debug_frames_read(debug);
        elf_file_close(debug);
    }
    elf_file_close(binary);
    return table;
}

/* Go's own tables know more than its .debug_frame. */
static const struct debug_frame *file_debug_frame(const struct elf_image *image, uintptr_t pc)
{
    (void)pc;
    struct module_file *file = (struct module_file *)image->module;
    if (!file->has_sought_debug_frame && file->go.size_bytes == 0)
        file->debug_frame = debug_frame_load(image);
    file->has_sought_debug_frame = true;
    return file->debug_frame;
}

static struct unwind_rule file_fallback_rule(const struct elf_image *image, uintptr_t pc)
{
    const struct module_file *file = image->module;
    if (file->go.size_bytes > 0)
        return go_rule_find(image, file->go, pc - image->bias);
    /* A loader's entry code runs constructors, and has neither a caller nor unwind data. */
    bool is_entry = file->entry != 0 && pc - image->bias - file->entry < ENTRY_CODE_BYTES;
    return (struct unwind_rule){.kind = is_entry ? RULE_ROOT : RULE_MISSING};
}

struct address_space module_files_space(struct module_files *files)
{
    return (struct address_space){.rules = files->rules,
                                  .module_id = file_module_id,
                                  .debug_frame = file_debug_frame,
                                  .fallback_rule = file_fallback_rule};
}

struct module_files *module_files_new(module_namer *namer, void *data)
{
    elf_version(EV_CURRENT);
    struct module_files *files = g_new(struct module_files, 1);
    *files = (struct module_files){
        .namer = namer,
        .data = data,
        .rules = g_aligned_alloc0(1, sizeof(struct rule_cache), _Alignof(struct rule_cache)),
        .all = g_ptr_array_new_with_free_func(file_free),
        .by_inode = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .searched = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
    };
    return files;
}

void module_files_free(struct module_files *files)
{
    g_hash_table_unref(files->by_inode);
    g_hash_table_unref(files->searched);
    g_ptr_array_unref(files->all);
    g_aligned_free(files->rules);
    g_free(files);
}
