/* Categories that any program can use. Include <tacho.h> instead. */
#ifndef TACHO_CATEGORIES_H
#define TACHO_CATEGORIES_H

#include <tacho/base.h>

TACHO_CATEGORY(tacho_category_other, "Other", TACHO_COLOR_GREY);
TACHO_CATEGORY(tacho_category_database, "Database", TACHO_COLOR_PURPLE);
TACHO_CATEGORY(tacho_category_graphics, "Graphics", TACHO_COLOR_GREEN);
TACHO_CATEGORY(tacho_category_io, "I/O", TACHO_COLOR_TEAL);
TACHO_CATEGORY(tacho_category_ipc, "IPC", TACHO_COLOR_MAGENTA);
TACHO_CATEGORY(tacho_category_locks, "Locks", TACHO_COLOR_RED);
TACHO_CATEGORY(tacho_category_media, "Media", TACHO_COLOR_ORANGE);
TACHO_CATEGORY(tacho_category_memory, "Memory", TACHO_COLOR_ORANGE);
TACHO_CATEGORY(tacho_category_network, "Network", TACHO_COLOR_BLUE);
TACHO_CATEGORY(tacho_category_script, "Script", TACHO_COLOR_YELLOW);

#endif
