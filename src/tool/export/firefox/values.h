/* Values and their formats, as the viewer wants them. */
#pragma once

#include "tool/export/firefox/payloads.h"
#include "tool/recording/model.h"

const char *format_name(tacho_format format);
const char *graph_color_name(tacho_color color);

/* Adds a value to the open payload, so that the viewer shows it rightly in the field's format. */
void value_add(struct payloads *payloads, struct strings *strings, const char *key,
               const struct field *field, const struct value *value);
