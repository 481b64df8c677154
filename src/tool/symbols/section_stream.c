#include "tool/symbols/section_stream.h"

#define ZLIB_CONST

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>
#include <zstd.h>

enum {
    GABI_ZSTD = 2, /* ELFCOMPRESS_ZSTD, which glibc names from 2.37 */
    PIECE_BYTES = 64 << 10,
    /* Against decompression bombs. Debug information shrinks 3 to 20 times. */
    ANY_RATIO_BYTES = 64 << 20,
    MAX_RATIO = 1000
};

static bool damaged(const struct stored_section *section, struct unread *unread)
{
    unread_note(unread, "section %s is damaged or cut short", section->name);
    return false;
}

static bool take_stored(struct stored_section *section, void *bytes, size_t size_bytes)
{
    if (size_bytes > section->stored_bytes ||
        pread(section->fd, bytes, size_bytes, (off_t)section->offset) != (ssize_t)size_bytes)
        return false;
    section->offset += size_bytes;
    section->stored_bytes -= size_bytes;
    return true;
}

static bool take_gabi_header(struct stored_section *section, Elf *elf, struct unread *unread)
{
    Elf32_Chdr narrow = {0};
    Elf64_Chdr wide = {0};
    bool is_wide = gelf_getclass(elf) == ELFCLASS64;
    if (!(is_wide ? take_stored(section, &wide, sizeof wide)
                  : take_stored(section, &narrow, sizeof narrow)))
        return damaged(section, unread);
    uint32_t type = is_wide ? wide.ch_type : narrow.ch_type;
    if (type != ELFCOMPRESS_ZLIB && type != GABI_ZSTD) {
        unread_note(unread, "section %s is compressed by an unknown method (%u)", section->name,
                    type);
        return false;
    }
    section->packing = type == GABI_ZSTD ? PACKING_ZSTD : PACKING_ZLIB;
    section->plain_bytes = is_wide ? wide.ch_size : narrow.ch_size;
    return true;
}

/* "ZLIB", then the size in big-endian order. */
static bool take_gnu_header(struct stored_section *section, struct unread *unread)
{
    char magic[4];
    uint64_t size_bytes;
    if (!take_stored(section, magic, sizeof magic) || memcmp(magic, "ZLIB", sizeof magic) != 0 ||
        !take_stored(section, &size_bytes, sizeof size_bytes))
        return damaged(section, unread);
    section->packing = PACKING_ZLIB;
    section->plain_bytes = GUINT64_FROM_BE(size_bytes);
    return true;
}

bool stored_section_find(struct stored_section *section, Elf *elf, int fd, const char *name,
                         const GElf_Shdr *header, struct unread *unread)
{
    *section = (struct stored_section){.fd = fd,
                                       .name = name,
                                       .offset = header->sh_offset,
                                       .stored_bytes = header->sh_size,
                                       .plain_bytes = header->sh_size};
    struct stat status;
    if (fstat(fd, &status) != 0 || header->sh_offset > (uint64_t)status.st_size ||
        header->sh_size > (uint64_t)status.st_size - header->sh_offset)
        return damaged(section, unread);
    if (header->sh_flags & SHF_COMPRESSED) {
        if (!take_gabi_header(section, elf, unread))
            return false;
    } else if (g_str_has_prefix(name, ".zdebug") && !take_gnu_header(section, unread)) {
        return false;
    }
    if (section->plain_bytes <= MAX(ANY_RATIO_BYTES, MAX_RATIO * section->stored_bytes))
        return true;
    unread_note(unread, "section %s expands over %d times", name, MAX_RATIO);
    return false;
}

/* zstd's pair of buffers serves zlib too. */
struct expander {
    ZSTD_DCtx *zstd; /* NULL for zlib */
    z_stream zlib;
    ZSTD_inBuffer in;
    ZSTD_outBuffer out;
    bool is_whole; /* a stream has just ended, and its checksum was right. Another may follow. */
};

static bool expand_zstd(struct expander *expander)
{
    size_t result = ZSTD_decompressStream(expander->zstd, &expander->out, &expander->in);
    expander->is_whole = result == 0;
    return !ZSTD_isError(result);
}

static bool expand_zlib(struct expander *expander)
{
    z_stream *zlib = &expander->zlib;
    zlib->next_in = (const Bytef *)expander->in.src + expander->in.pos;
    zlib->avail_in = (uInt)(expander->in.size - expander->in.pos);
    zlib->next_out = expander->out.dst;
    zlib->avail_out = (uInt)expander->out.size;
    int result = inflate(zlib, Z_NO_FLUSH);
    expander->in.pos = expander->in.size - zlib->avail_in;
    expander->out.pos = expander->out.size - zlib->avail_out;
    expander->is_whole = result == Z_STREAM_END;
    return (expander->is_whole ? inflateReset(zlib) : result) == Z_OK;
}

/* Fills `expander->out` with the next plain bytes, of which there may be none. */
static bool next_piece(struct stored_section *rest, struct expander *expander)
{
    size_t size_bytes = MIN(rest->stored_bytes, PIECE_BYTES);
    if (rest->packing == PACKING_NONE) {
        expander->out.pos = size_bytes;
        return take_stored(rest, expander->out.dst, size_bytes);
    }
    if (expander->in.pos == expander->in.size) {
        expander->in = (ZSTD_inBuffer){expander->in.src, size_bytes, 0};
        if (!take_stored(rest, (void *)expander->in.src, size_bytes))
            return false;
    }
    expander->out.pos = 0;
    return (expander->zstd ? expand_zstd(expander) : expand_zlib(expander)) &&
           (expander->in.size > 0 || expander->out.pos > 0);
}

static bool read_pieces(struct stored_section rest, struct expander *expander,
                        bool (*take)(void *state, const void *bytes, size_t size_bytes),
                        void *state, struct unread *unread)
{
    while (rest.plain_bytes > 0 || !expander->is_whole) {
        if (!next_piece(&rest, expander) || expander->out.pos > rest.plain_bytes)
            return damaged(&rest, unread);
        rest.plain_bytes -= expander->out.pos;
        if (!take(state, expander->out.dst, expander->out.pos)) {
            unread_note(unread, "section %s could not be copied (%s)", rest.name,
                        g_strerror(errno));
            return false;
        }
    }
    return true;
}

bool stored_section_read(const struct stored_section *section,
                         bool (*take)(void *state, const void *bytes, size_t size_bytes),
                         void *state, struct unread *unread)
{
    g_autofree void *stored = g_malloc(PIECE_BYTES);
    g_autofree void *plain = g_malloc(PIECE_BYTES);
    struct expander expander = {.in.src = stored, .out = {plain, PIECE_BYTES, 0}, .is_whole = true};
    /* If either fails for lack of memory, so does the first inflate(). */
    if (section->packing == PACKING_ZSTD)
        expander.zstd = ZSTD_createDCtx();
    else if (section->packing == PACKING_ZLIB)
        inflateInit(&expander.zlib);
    bool is_read = read_pieces(*section, &expander, take, state, unread);
    ZSTD_freeDCtx(expander.zstd);
    inflateEnd(&expander.zlib);
    return is_read;
}
