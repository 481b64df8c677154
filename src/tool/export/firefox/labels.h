/* The texts in a schema: its three labels and its description. */
#pragma once

#include "tool/export/firefox/schemas.h"

void labels_put(struct json *json, const struct schema *schema);
