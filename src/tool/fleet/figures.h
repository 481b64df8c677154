/* A table of named 64-bit counters, which can be saved and restored. */
#pragma once

#include <glib.h>
#include <stdint.h>

#define FIGURES_TYPE "a{st}"

GHashTable *figures_new(void);

uint64_t figures_get(GHashTable *figures, const char *name);
void figures_set(GHashTable *figures, const char *name, uint64_t value);
void figures_add(GHashTable *figures, const char *name, uint64_t amount);

/* Raises a running total to `value`, and returns by how much. */
uint64_t figures_raise(GHashTable *figures, const char *name, uint64_t value);

/* The value is floating, as from g_variant_new(). */
GVariant *figures_save(GHashTable *figures);
GHashTable *figures_restore(GVariant *saved);
