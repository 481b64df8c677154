/* MiniDebugInfo: an xz-compressed ELF file in the section .gnu_debugdata. Fedora and RHEL put there
 * the function symbols that stripping removed and that .dynsym lacks. */
#pragma once

#include "tool/symbols/elf_file.h"

/* NULL if `binary`, which may be NULL, has none, or if it cannot be read. */
struct elf_file *mini_debug_info_open(Elf *binary, struct unread *unread);
