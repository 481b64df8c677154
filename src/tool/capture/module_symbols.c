#include "tool/capture/module_symbols.h"

#include <gelf.h>
#include <string.h>

enum {
    TABLE_MAX_BYTES = 16 << 20 /* the recorder must not fall behind while it reads one */
};

static Elf_Data *table_read(Elf_Scn *section)
{
    GElf_Shdr header;
    Elf_Data *data = gelf_getshdr(section, &header) && header.sh_size <= TABLE_MAX_BYTES
                         ? elf_getdata(section, NULL)
                         : NULL;
    return data && data->d_buf ? data : NULL;
}

/* Nearly every file lacks the name, which its strings alone show. */
static uint64_t table_search(Elf_Scn *table, Elf_Scn *strings, const char *name)
{
    size_t name_bytes = strlen(name) + 1;
    Elf_Data *names = table_read(strings);
    if (!names || !memmem(names->d_buf, names->d_size, name, name_bytes))
        return 0;
    Elf_Data *symbols = table_read(table);
    GElf_Sym symbol;
    for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
        if (symbol.st_shndx != SHN_UNDEF && symbol.st_name <= names->d_size - name_bytes &&
            memcmp((const char *)names->d_buf + symbol.st_name, name, name_bytes) == 0)
            return symbol.st_value;
    }
    return 0;
}

uint64_t module_symbol_find(int fd, bool is_program, const char *name)
{
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    uint64_t address = 0;
    for (Elf_Scn *section = NULL; address == 0 && (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) &&
            (header.sh_type == SHT_DYNSYM || (is_program && header.sh_type == SHT_SYMTAB)))
            address = table_search(section, elf_getscn(elf, header.sh_link), name);
    }
    elf_end(elf);
    return address;
}
