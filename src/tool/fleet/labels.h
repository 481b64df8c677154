/* What a process is filed under: host, service, version and the user's own labels. */
#pragma once

#include "tool/recording/model.h"
#include "tool/util/error.h"

struct label {
    char *program; /* the only one that it is for; may be NULL */
    char *key;
    char *value;
};

/* An array of struct label. */
GArray *label_list_new(void);

/* Takes "[PROGRAM:]KEY=VALUE". */
bool label_list_add(GArray *list, const char *typed, GError **error);

/* Whether the key is host, service or version, which every process has. */
bool label_is_fixed(const char *key);

/* Values by key. Later labels of the list win. */
GTree *labels_of(const struct process *process, const GArray *list);

/* The same kind of tree, empty. */
GTree *labels_new(void);
