#include "tool/symbols/mini_debug_info.h"

#include <lzma.h>

enum {
    /* Against decompression bombs: a limit on the result, and on the decoder's dictionary. */
    PLAIN_MAX_MIB = 256,
    PLAIN_MAX_BYTES = PLAIN_MAX_MIB << 20,
    STEP_BYTES = 64 << 10
};

static lzma_ret expand(const Elf_Data *stored, GByteArray *plain)
{
    lzma_stream stream = LZMA_STREAM_INIT;
    lzma_ret result = lzma_stream_decoder(&stream, PLAIN_MAX_BYTES, LZMA_CONCATENATED);
    stream.next_in = stored->d_buf;
    stream.avail_in = stored->d_size;
    while (result == LZMA_OK) {
        uint8_t piece[STEP_BYTES];
        stream.next_out = piece;
        stream.avail_out = sizeof piece;
        result = lzma_code(&stream, LZMA_FINISH);
        if (stream.total_out > PLAIN_MAX_BYTES)
            result = LZMA_MEMLIMIT_ERROR;
        else
            g_byte_array_append(plain, piece, (guint)(sizeof piece - stream.avail_out));
    }
    lzma_end(&stream);
    return result;
}

struct elf_file *mini_debug_info_open(Elf *binary, struct unread *unread)
{
    Elf_Scn *section = elf_section_find(binary, ".gnu_debugdata");
    if (!section)
        return NULL;
    GElf_Shdr header;
    const Elf_Data *stored = elf_section_read(section, &header);
    g_autoptr(GByteArray) plain = g_byte_array_new();
    lzma_ret result = stored ? expand(stored, plain) : LZMA_DATA_ERROR;
    size_t size_bytes = plain->len;
    struct elf_file *file = result == LZMA_STREAM_END
                                ? elf_file_adopt_bytes(g_byte_array_steal(plain, NULL), size_bytes)
                                : NULL;
    if (result == LZMA_MEMLIMIT_ERROR)
        unread_note(unread, "section .gnu_debugdata needs over %d MiB to expand", PLAIN_MAX_MIB);
    else if (!file)
        unread_note(unread,
                    "section .gnu_debugdata is damaged, or is not an ELF file packed by xz");
    return file;
}
