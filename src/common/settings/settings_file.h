/* Reads the text behind file=PATH, without the allocator. */
#pragma once

enum {
    SETTINGS_FILE_BYTES = 65536
};

/* Returns NULL and sets *text, or a clause that says what is wrong. */
const char *settings_file_read(const char *path, char **text);
void settings_file_free(char *text);
