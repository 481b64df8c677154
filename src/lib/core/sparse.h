/* SPARSE marks a large zeroed variable of which a process touches little or nothing.
 *
 * The linker puts these after all others, so that the small variables, which every start writes,
 * share a few pages and one page table.
 */
#pragma once

#ifdef __SANITIZE_ADDRESS__
#define SPARSE /* GCC's sanitizer does not guard a variable in a named section */
#else
#define SPARSE __attribute__((section(".bss.sparse")))
#endif
