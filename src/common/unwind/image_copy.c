#include "common/unwind/image_copy.h"

#include "common/unwind/arch.h"

#include <dlfcn.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>

size_t kernel_copy(void *to, uintptr_t from, size_t size_bytes)
{
    struct iovec local = {to, size_bytes};
    struct iovec remote = {(void *)from, size_bytes};
    long tid = arch_syscall(SYS_gettid, (long[6]){0});
    long result =
        arch_syscall(SYS_process_vm_readv, (long[6]){tid, (long)&local, 1, (long)&remote, 1});
    return result < 0 ? 0 : (size_t)result;
}

static bool mirror_reserve(struct image_copy *copy, size_t size_bytes)
{
    if (size_bytes <= copy->mirror_bytes)
        return true;
    void *mirror =
        mmap(NULL, size_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (mirror == MAP_FAILED)
        return false;
    /* After mlockall(), a mapping that is locked and writable takes all its pages at once. */
    munlock(mirror, size_bytes);
    if (mprotect(mirror, size_bytes, PROT_READ | PROT_WRITE) != 0) {
        munmap(mirror, size_bytes);
        return false;
    }
    madvise(mirror, size_bytes, MADV_NOHUGEPAGE);
    if (copy->mirror)
        munmap(copy->mirror, copy->mirror_bytes);
    copy->mirror = mirror;
    copy->mirror_bytes = size_bytes;
    return true;
}

static bool mirror_holds(const struct elf_image *image, uintptr_t in_mirror, size_t size_bytes)
{
    size_t offset = in_mirror - (uintptr_t)image->copy->mirror;
    size_t image_bytes = image->end - image->start;
    return offset <= image_bytes && size_bytes <= image_bytes - offset;
}

static bool mirror_fill(const struct elf_image *image, uintptr_t in_mirror, size_t size_bytes)
{
    bool is_whole =
        mirror_holds(image, in_mirror, size_bytes) &&
        kernel_copy((void *)in_mirror, in_mirror - image->shift, size_bytes) == size_bytes;
    image->copy->has_failed |= !is_whole;
    return is_whole;
}

void image_copy_fill(const struct elf_image *image, uintptr_t in_mirror, size_t size_bytes)
{
    if (!image->copy)
        return;
    image->copy->has_unwind_data = true;
    mirror_fill(image, in_mirror, size_bytes);
}

/* An FDE or a CIE starts with its length. Returns the word after that, or 0. */
static uint32_t record_fill(const struct elf_image *image, uintptr_t record)
{
    uint32_t words[2];
    if (!mirror_fill(image, record, sizeof words))
        return 0;
    memcpy(words, (const void *)record, sizeof words);
    mirror_fill(image, record, sizeof words[0] + words[0]);
    return words[1];
}

void image_copy_fill_function(const struct elf_image *image, uintptr_t fde)
{
    uint32_t back_to_cie = image->copy ? record_fill(image, fde) : 0;
    if (back_to_cie != 0)
        record_fill(image, fde + sizeof back_to_cie - back_to_cie);
}

/* Segments that reach outside the mirror are those of some other file, mapped there since. */
static bool segments_fill(const struct elf_image *image)
{
    for (size_t i = 0; i < image->segment_count; i++) {
        const Elf64_Phdr *segment = &image->segments[i];
        uintptr_t start = image->map->l_addr + segment->p_vaddr + image->shift;
        if (segment->p_type == PT_LOAD && !mirror_holds(image, start, segment->p_filesz))
            return false;
        if (segment->p_type == PT_NOTE && !mirror_fill(image, start, segment->p_filesz))
            return false;
    }
    return true;
}

static bool map_copy(struct image_copy *copy, const struct link_map *map)
{
    if (kernel_copy(&copy->map, (uintptr_t)map, sizeof *map) != sizeof *map)
        return false;
    size_t length = kernel_copy(copy->name, (uintptr_t)copy->map.l_name, sizeof copy->name - 1);
    copy->name[length] = '\0';
    copy->map.l_name = copy->name;
    return copy->name[0] != '\0';
}

bool image_copy_find(struct image_copy *copy, uintptr_t address, struct elf_image *image)
{
    struct dl_find_object found;
    if (!copy)
        return image_find(address, image);
    if (_dl_find_object((void *)address, &found) != 0)
        return false;
    if (image_map_is_permanent(found.dlfo_link_map))
        return image_find(address, image);

    uintptr_t start = (uintptr_t)found.dlfo_map_start;
    uintptr_t end = (uintptr_t)found.dlfo_map_end;
    if (!map_copy(copy, found.dlfo_link_map) || !mirror_reserve(copy, end - start))
        return false;
    *image = (struct elf_image){.map = &copy->map,
                                .start = start,
                                .end = end,
                                .copy = copy,
                                .shift = (uintptr_t)copy->mirror - start};
    copy->has_failed = false;
    /* The headers stay apart from the mirror, where a later copy could change them. */
    if (kernel_copy(copy->headers, start, sizeof copy->headers) != sizeof copy->headers)
        return false;
    image_find_segments(image, (const Elf64_Ehdr *)copy->headers);
    return segments_fill(image);
}

void image_copy_free(struct image_copy *copy)
{
    if (copy->mirror)
        munmap(copy->mirror, copy->mirror_bytes);
    copy->mirror = NULL;
    copy->mirror_bytes = 0;
}

void image_copy_trim(struct image_copy *copy)
{
    if (copy->has_unwind_data)
        madvise(copy->mirror, copy->mirror_bytes, MADV_DONTNEED);
    copy->has_unwind_data = false;
}
