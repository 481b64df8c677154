#pragma once

#include <stddef.h>

size_t words_count(const char *text);
