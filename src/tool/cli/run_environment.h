/* The environment that loads Tacho into a program and its descendants. */
#pragma once

#include "common/settings/settings.h"
#include "tool/util/error.h"

/* Applies the variable TACHO and then each text of --set, on top of the command's defaults. */
bool settings_gather(struct settings *settings, const GPtrArray *texts, GError **error);

/* The caller's environment with TACHO and the preload library added. Free it with g_strfreev(). */
char **environment_build(const struct settings *settings, GError **error);
