/* A marker's value as text, for where a format cannot hold it otherwise. */
#pragma once

#include "tool/recording/model.h"

/* Loses nothing: "0.30000000000000004", "NaN", "0xbeef", "25ns". Not for a null value. Free it
 * with g_free(). */
char *value_text_new(const struct value *value);
