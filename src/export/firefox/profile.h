/* A profile on its way out: what the parts of this folder share. */
#pragma once

#include "analysis/scope.h"
#include "export/firefox/markers.h"
#include "export/firefox/samples.h"

struct firefox_profile {
    const struct recording *recording;
    const struct scope *scope;
    int64_t start_ns; /* the part of the recording that the viewer shows */
    int64_t end_ns;

    struct strings strings;
    struct categories categories;
    struct samples samples;
    struct markers markers;
};

/* Puts `meta` in the profile. */
void meta_put(struct json *json, const struct firefox_profile *profile);

/* Puts `threads` in the profile, with their samples and markers. */
void threads_put(struct json *json, const struct firefox_profile *profile);
