/* The formats of RFC 1950 and RFC 1951. Codes are read a bit at a time, which needs no tables and
 * is quick enough for a section that is read once. Runs in signal handlers.
 */
#include "common/unwind/inflate.h"

enum {
    BLOCK_STORED,
    BLOCK_FIXED,
    BLOCK_DYNAMIC,
};

enum {
    METHOD_DEFLATE = 8,
    END_OF_BLOCK = 256,
    LONGEST_MATCH_CODE = 285,
    LONGEST_MATCH_BYTES = 258,
    LAST_DISTANCE_CODE = 29,
    REPEAT_PREVIOUS = 16,
    REPEAT_FEW_ZEROES = 17,
    ADLER_MODULUS = 65521,
};

static unsigned bits_take(struct inflater *state, unsigned count)
{
    for (; state->bit_count < count; state->bit_count += 8)
        state->bits |= (uint32_t)dwarf_byte(&state->input) << state->bit_count;
    unsigned value = state->bits & ((1U << count) - 1);
    state->bits >>= count;
    state->bit_count -= count;
    return value;
}

static void code_build(struct inflate_code *code, const uint8_t *lengths, unsigned count)
{
    unsigned used = 0;
    for (unsigned length = 1; length <= INFLATE_MAX_CODE_BITS; length++) {
        unsigned before = used;
        for (unsigned symbol = 0; symbol < count; symbol++) {
            if (lengths[symbol] == length)
                code->symbols[used++] = (uint16_t)symbol;
        }
        code->counts[length] = (uint16_t)(used - before);
    }
}

/* `rank` is the code so far, less the first code of its length. */
static unsigned symbol_take(struct inflater *state, const struct inflate_code *code)
{
    unsigned rank = 0;
    unsigned passed = 0;
    for (unsigned length = 1; length <= INFLATE_MAX_CODE_BITS; length++) {
        rank = 2 * rank + bits_take(state, 1);
        if (rank < code->counts[length])
            return code->symbols[passed + rank];
        rank -= code->counts[length];
        passed += code->counts[length];
    }
    dwarf_fail(&state->input);
    return 0;
}

static void byte_put(struct inflater *state, uint8_t byte)
{
    if (state->done_bytes < state->size_bytes)
        state->output[state->done_bytes++] = byte;
    else
        dwarf_fail(&state->input);
}

/* Lengths and distances are coded alike: after the first two groups of `group` codes, each group
 * takes one more extra bit than the one before. */
static unsigned span_take(struct inflater *state, unsigned code, unsigned group)
{
    if (code < 2 * group)
        return code;
    unsigned extra_bits = code / group - 1;
    return ((group + code % group) << extra_bits) + bits_take(state, extra_bits);
}

static void match_copy(struct inflater *state, unsigned symbol)
{
    unsigned length = symbol == LONGEST_MATCH_CODE
                          ? LONGEST_MATCH_BYTES
                          : 3 + span_take(state, symbol - END_OF_BLOCK - 1, 4);
    unsigned code = symbol_take(state, &state->distances);
    size_t distance = 1 + span_take(state, code, 2);
    if (symbol > LONGEST_MATCH_CODE || code > LAST_DISTANCE_CODE || distance > state->done_bytes)
        dwarf_fail(&state->input);
    while (length-- > 0 && !state->input.failed)
        byte_put(state, state->output[state->done_bytes - distance]);
}

static void coded_block_read(struct inflater *state, unsigned literal_count,
                             unsigned distance_count)
{
    code_build(&state->literals, state->lengths, literal_count);
    code_build(&state->distances, state->lengths + literal_count, distance_count);
    while (!state->input.failed) {
        unsigned symbol = symbol_take(state, &state->literals);
        if (symbol == END_OF_BLOCK)
            return;
        if (symbol < END_OF_BLOCK)
            byte_put(state, (uint8_t)symbol);
        else
            match_copy(state, symbol);
    }
}

static void fixed_block_read(struct inflater *state)
{
    for (unsigned i = 0; i < sizeof state->lengths; i++)
        state->lengths[i] = i < 144 ? 8 : i < 256 ? 9 : i < 280 ? 7 : i < 288 ? 8 : 5;
    coded_block_read(state, INFLATE_LITERAL_CODES, INFLATE_DISTANCE_CODES);
}

/* They are written in a code of their own, which is in `literals` meanwhile. */
static void lengths_read(struct inflater *state, unsigned count)
{
    for (unsigned at = 0; at < count && !state->input.failed;) {
        unsigned symbol = symbol_take(state, &state->literals);
        if (symbol < REPEAT_PREVIOUS) {
            state->lengths[at++] = (uint8_t)symbol;
            continue;
        }
        unsigned repeats = symbol == REPEAT_PREVIOUS     ? 3 + bits_take(state, 2)
                           : symbol == REPEAT_FEW_ZEROES ? 3 + bits_take(state, 3)
                                                         : 11 + bits_take(state, 7);
        if (repeats > count - at || (symbol == REPEAT_PREVIOUS && at == 0))
            dwarf_fail(&state->input);
        for (; repeats > 0 && !state->input.failed; repeats--, at++)
            state->lengths[at] = symbol == REPEAT_PREVIOUS ? state->lengths[at - 1] : 0;
    }
}

static void dynamic_block_read(struct inflater *state)
{
    static const uint8_t ORDER[] = {16, 17, 18, 0, 8,  7, 9,  6, 10, 5,
                                    11, 4,  12, 3, 13, 2, 14, 1, 15};
    unsigned literal_count = 257 + bits_take(state, 5);
    unsigned distance_count = 1 + bits_take(state, 5);
    unsigned given = 4 + bits_take(state, 4);
    for (unsigned i = 0; i < sizeof ORDER; i++)
        state->lengths[ORDER[i]] = i < given ? (uint8_t)bits_take(state, 3) : 0;
    code_build(&state->literals, state->lengths, sizeof ORDER);
    lengths_read(state, literal_count + distance_count);
    if (!state->input.failed)
        coded_block_read(state, literal_count, distance_count);
}

static void stored_block_read(struct inflater *state)
{
    bits_take(state, state->bit_count);
    unsigned size_bytes = bits_take(state, 16);
    if ((size_bytes ^ bits_take(state, 16)) != UINT16_MAX)
        dwarf_fail(&state->input);
    while (size_bytes-- > 0 && !state->input.failed)
        byte_put(state, dwarf_byte(&state->input));
}

static uint32_t adler_sum(const uint8_t *bytes, size_t size_bytes)
{
    uint32_t low = 1;
    uint32_t high = 0;
    for (size_t i = 0; i < size_bytes; i++) {
        low = (low + bytes[i]) % ADLER_MODULUS;
        high = (high + low) % ADLER_MODULUS;
    }
    return high << 16 | low;
}

bool inflate_exactly(struct inflater *state, struct dwarf_cursor input, uint8_t *output,
                     size_t size_bytes)
{
    state->input = input;
    state->bits = state->bit_count = 0;
    state->output = output;
    state->done_bytes = 0;
    state->size_bytes = size_bytes;
    if ((bits_take(state, 16) & 0x0f) != METHOD_DEFLATE)
        return false;
    for (bool is_last = false; !is_last && !state->input.failed;) {
        is_last = bits_take(state, 1);
        unsigned kind = bits_take(state, 2);
        if (kind == BLOCK_STORED)
            stored_block_read(state);
        else if (kind == BLOCK_FIXED)
            fixed_block_read(state);
        else if (kind == BLOCK_DYNAMIC)
            dynamic_block_read(state);
        else
            return false;
    }
    uint32_t sum = __builtin_bswap32((uint32_t)dwarf_unsigned(&state->input, 4));
    return !state->input.failed && state->done_bytes == size_bytes &&
           sum == adler_sum(output, size_bytes);
}
