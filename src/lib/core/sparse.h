/* SPARSE marks a large zeroed variable of which a process touches little or nothing.
 *
 * The linker puts these after all others, so that the small variables, which every start writes,
 * share a few pages and one page table. BULKY is for a buffer that every start does write. Those
 * come in between, so that a forked child copies as few pages as can hold the small ones.
 */
#pragma once

#ifdef __SANITIZE_ADDRESS__
#define SPARSE /* GCC's sanitizer does not guard a variable in a named section */
#define BULKY
#else
#define SPARSE __attribute__((section(".bss.sparse")))
#define BULKY __attribute__((section(".bss.bulky")))
#endif
