/* Crashes, from a chunk's SECTION_FAULTS. */
#pragma once

#include "common/format/fault.h"
#include "tool/recording/model.h"

#include <glib.h>

struct process_image;
struct pool;
struct sections;
struct stacks;

/* Learns the names of the frames, if the chunk has faults. Returns false if it is bad. */
bool crashes_add_symbols(struct stacks *stacks, const struct process_image *image,
                         struct sections *sections);

/* Adds the frames of a SECTION_FAULTS to a set. */
void crashes_collect_frames(struct cursor section, GHashTable *frames);

/* Sets the `crash` of the image's process, and its `signal` if that was unknown. */
void crashes_publish(struct process_image *image, struct pool *pool, struct stacks *stacks);

/* The innermost frame outside libc and the C++ runtime, or else the innermost. */
const struct frame *crash_culprit(const struct crash *crash);

/* "SIGSEGV in parse (parse.c:12): a write to 0x0, where nothing is mapped". The caller frees it. */
char *crash_summary(const struct crash *crash);

/* The caller frees the name. */
char *signal_name(int signal);
