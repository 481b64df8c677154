/* Regions and programs are read through mappings, and someone else can cut such a file short. */
#pragma once

/* From now on, what is gone of a mapped file reads as zeroes, with one warning, where it would have
 * ended the command with SIGBUS. Readers treat zeroes as damage. */
void sigbus_guard_install(void);
