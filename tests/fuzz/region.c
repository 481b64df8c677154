/* Regions. One is mostly zeroes, so an input is only its other pieces, each after its position. */
#include "common/region/consumer.h"
#include "fuzz.h"
#include "tool/recording/write/pack.h"

struct piece {
    uint16_t position;
    uint8_t bytes[30];
} __attribute__((packed));

static void take_chunk(void *file, struct buffer chunk)
{
    struct packer *packer = packer_new(NULL);
    struct buffer packed = {0};
    if (packer_pack(packer, &chunk, &packed))
        buffer_put(file, packed.data, packed.size);
    packer_free(packer);
    buffer_free(&packed);
    buffer_free(&chunk);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    g_autofree uint8_t *region = memset(aligned_alloc(4096, REGION_MIN_BYTES), 0, REGION_MIN_BYTES);
    for (const struct piece *piece = (const void *)data; size >= sizeof *piece; piece++) {
        size_t offset = piece->position * sizeof piece->bytes;
        if (offset + sizeof piece->bytes <= REGION_MIN_BYTES)
            memcpy(region + offset, piece->bytes, sizeof piece->bytes);
        size -= sizeof *piece;
    }
    struct buffer file = {0};
    struct consumer *consumer = consumer_create((void *)region, REGION_MIN_BYTES, FOLLOW_FROM_NOW,
                                                (struct chunk_sink){&file, take_chunk, NULL});
    if (consumer) {
        consumer_flush(consumer, NULL);
        consumer_flush(consumer, &(struct process_death){0});
        consume(file.data, file.size);
    }
    consumer_destroy(consumer);
    buffer_free(&file);
    return 0;
}

/* Pieces keep their size, so that a change leaves the others where they were. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    size_t count = size / sizeof(struct piece);
    if (count == 0)
        return LLVMFuzzerMutate(data, size, max_size);
    LLVMFuzzerMutate(data + seed % count * sizeof(struct piece), sizeof(struct piece),
                     sizeof(struct piece));
    return size;
}
