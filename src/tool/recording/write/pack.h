/* Turns raw chunks into packed ones: compressed, with a digest and with symbols. */
#pragma once

#include "common/format/buffer.h"
#include "tool/symbols/resolver.h"

struct packer;

/* `resolver` may be NULL. */
struct packer *packer_new(const struct resolver *resolver);
void packer_free(struct packer *packer);

/* `raw` is a whole chunk from a consumer. Replaces the content of `packed`. Returns false if memory
 * ran out or the chunk is over its limit. */
bool packer_pack(struct packer *packer, const struct buffer *raw, struct buffer *packed);
