/* The profile's categories: the recording's, under the same indexes, and then one each for warnings
 * and for time off the CPU. */
#pragma once

#include "tool/export/firefox/table.h"
#include "tool/recording/read/recording.h"

struct categories {
    const GPtrArray *recorded;
    struct strings *subcategories; /* by category */
};

struct categories categories_new(const struct recording *recording);
void categories_clear(struct categories *categories);

int32_t categories_warning_index(const struct categories *categories);
int32_t categories_idle_index(const struct categories *categories);
int32_t categories_subcategory_index(const struct categories *categories, const struct site *site);

/* Puts `categories` in the profile's `meta`. */
void categories_put(struct json *json, const struct categories *categories);
