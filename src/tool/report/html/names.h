/* The names of frames that a page uses, with what its patterns and tables need to know of each. */
#pragma once

#include "tool/analysis/flames.h"
#include "tool/util/json.h"

struct page_names *page_names_new(void);
void page_names_free(struct page_names *names);

/* Its position in the page, to which it is added if it is new. */
uint32_t page_names_number(struct page_names *names, const struct flame_name *name);

/* To forget the names that were added after the first `count`. */
guint page_names_count(const struct page_names *names);
void page_names_truncate(struct page_names *names, guint count);

void page_names_write(const struct page_names *names, struct json *json);
