/* Follows a thread state's frames, and places each in the eval loop that runs it by what that loop
 * keeps on the C stack.
 *
 * A loop that is starting or ending has published only some of its links. So its frames count only
 * once they have led to where the loop began. */
#include "common/interpreter/cpython/walk.h"

enum {
    MAX_STEPS = 1 << 14, /* ends a cycle */
    OWNER_GENERATOR = 1,
    OWNER_ENTRY = 3, /* from here on, a frame that a loop keeps on the C stack */
};

/* Frames lie close together on the data stack, so whole blocks are copied. */
static bool read_cached(struct walker *walker, uint8_t *to, uintptr_t address, size_t bytes)
{
    struct block_cache *cache = &walker->cache;
    size_t offset = address % BLOCK_BYTES;
    size_t slot = 0;
    uintptr_t block = address - offset;
    if (!block || address % sizeof(uintptr_t))
        return false;
    if (offset + bytes > BLOCK_BYTES)
        return read_bytes(walker->reader, to, address, bytes);
    for (size_t i = 1; i < CACHED_BLOCKS && cache->addresses[slot] != block; i++)
        if (cache->addresses[i] == block || cache->last_used[i] < cache->last_used[slot])
            slot = i;
    if (cache->addresses[slot] != block) {
        cache->addresses[slot] = 0;
        if (!read_bytes(walker->reader, cache->blocks[slot], block, BLOCK_BYTES))
            return false;
        cache->addresses[slot] = block;
    }
    cache->last_used[slot] = ++cache->uses;
    memcpy(to, cache->blocks[slot] + offset, bytes);
    return true;
}

struct chain {
    struct walker *walker;
    size_t steps;
    size_t placed; /* frames before this one have their sp */
    bool overflowed;
    uint8_t frame[FRAME_BYTES];
};

static bool frame_copy(struct chain *chain, uintptr_t address)
{
    const struct cpython *python = chain->walker->python;
    size_t bytes = python->frame_owner ? python->frame_owner + 1 : FRAME_BYTES;
    return ++chain->steps <= MAX_STEPS && read_cached(chain->walker, chain->frame, address, bytes);
}

static uintptr_t frame_previous(const struct chain *chain)
{
    return word_at(chain->frame, chain->walker->python->frame_previous);
}

static bool frame_is_entry(const struct chain *chain)
{
    return chain->frame[chain->walker->python->frame_owner] >= OWNER_ENTRY;
}

static void frame_keep(struct chain *chain, uintptr_t sp)
{
    struct walker *walker = chain->walker;
    const struct cpython *python = walker->python;
    if (walker->frame_count == MAX_FRAMES) {
        chain->overflowed = true;
        return;
    }
    walker->copies[walker->frame_count] =
        python->frame_copy ? (uint16_t)int_at(chain->frame, python->frame_copy) : 0;
    walker->frames[walker->frame_count++] = (struct raw_frame){
        /* 3.14 keeps a tag in the low bits. */
        .code = word_at(chain->frame, python->frame_code) & ~(uintptr_t)3,
        .instruction = word_at(chain->frame, python->frame_instruction),
        .sp = sp,
    };
}

static void loop_place(struct chain *chain, uintptr_t sp)
{
    while (chain->placed < chain->walker->frame_count)
        chain->walker->frames[chain->placed++].sp = sp;
}

/* From 3.13, a loop's frames end in its entry frame. */
static bool follow_entry_frames(struct chain *chain, const struct thread_state *state)
{
    for (uintptr_t at = state->frame; at; at = frame_previous(chain)) {
        if (!frame_copy(chain, at))
            return false;
        if (!frame_is_entry(chain)) {
            frame_keep(chain, 0);
            continue;
        }
        loop_place(chain, at);
        if (chain->overflowed)
            break;
    }
    return chain->placed == chain->walker->frame_count;
}

struct cframe {
    uintptr_t previous;
    uintptr_t frame;
};

static bool cframe_read(struct chain *chain, struct cframe *cframe, uintptr_t address)
{
    const struct cpython *python = chain->walker->python;
    uint8_t copy[3 * sizeof(uintptr_t)];
    if (++chain->steps > MAX_STEPS ||
        !read_cached(chain->walker, copy, address, python->cframe_previous + sizeof(uintptr_t)))
        return false;
    cframe->previous = word_at(copy, python->cframe_previous);
    cframe->frame = word_at(copy, python->cframe_frame);
    return true;
}

/* The last frame, and no other, is the one that the loop began with. 3.11 has a flag for that,
 * which a generator keeps while it passes on a throw() without a loop. */
static bool loop_follow(struct chain *chain, uintptr_t first, uintptr_t end)
{
    const struct cpython *python = chain->walker->python;
    for (uintptr_t at = first; at != end; at = frame_previous(chain)) {
        if (!frame_copy(chain, at))
            return false;
        bool began = python->frame_entry_flag ? chain->frame[python->frame_entry_flag]
                                              : frame_is_entry(chain);
        bool is_generator = chain->frame[python->frame_owner] == OWNER_GENERATOR;
        if (frame_previous(chain) == end ? !began : began && !is_generator)
            return false;
        if (!frame_is_entry(chain))
            frame_keep(chain, 0);
    }
    return true;
}

/* In 3.11 and 3.12, a loop's frames run from that of its CFrame to that of the next. */
static bool loops_follow(struct chain *chain, const struct thread_state *state, uintptr_t first)
{
    struct cframe inner;
    struct cframe outer;
    if (!cframe_read(chain, &inner, first) ||
        (inner.frame >= state->unused_start && inner.frame < state->unused_end))
        return false;
    for (uintptr_t loop = first; loop != state->root_cframe && !chain->overflowed;) {
        if (!cframe_read(chain, &outer, inner.previous) ||
            (loop == first && inner.frame == outer.frame) ||
            !loop_follow(chain, inner.frame, outer.frame))
            return false;
        loop_place(chain, loop);
        loop = inner.previous;
        inner = outer;
    }
    return true;
}

/* A loop publishes its CFrame before that has a frame. Until then the thread is still in its
 * caller, whose CFrame lies further up the stack. */
static bool follow_cframes(struct chain *chain, const struct thread_state *state)
{
    size_t count = chain->placed;
    if (loops_follow(chain, state, state->cframe))
        return true;
    struct cframe starting;
    if (chain->placed != count || chain->overflowed ||
        !cframe_read(chain, &starting, state->cframe) || starting.previous <= state->cframe ||
        starting.previous == state->root_cframe)
        return false;
    chain->walker->frame_count = count;
    return loops_follow(chain, state, starting.previous);
}

/* In 3.10 each loop runs one frame, but nothing links the two, so they are paired by counting. The
 * innermost loop may lack its frame as yet. A frame lacks a loop when that has just ended, or when
 * it is a generator that passes on a throw(); it has then stored the depth of its value stack. */
static bool follow_frame_objects(struct chain *chain, const struct thread_state *state)
{
    struct walker *walker = chain->walker;
    size_t frames = 0;
    size_t loops = 0;
    for (uintptr_t at = state->frame; at; at = frame_previous(chain), frames++) {
        if (++chain->steps > MAX_STEPS || !read_cached(walker, chain->frame, at, FRAME_BYTES))
            return false;
        bool may_lack_loop = int_at(chain->frame, walker->python->frame_depth) >= 0;
        frame_keep(chain, may_lack_loop);
    }
    struct cframe cframe;
    for (uintptr_t at = state->cframe; at != state->root_cframe; at = cframe.previous, loops++)
        if (!cframe_read(chain, &cframe, at))
            return false;
    if (loops > frames + 1)
        return false;

    chain->steps = 0;
    for (uintptr_t loop = state->cframe; chain->placed < walker->frame_count;) {
        struct raw_frame *frame = &walker->frames[chain->placed];
        bool lacks_loop = frames > loops && frame->sp;
        if (loops == 0)
            return false;
        if (frames >= loops) {
            frame->sp = loop;
            chain->placed++;
            frames--;
        }
        if (lacks_loop)
            continue;
        if (!cframe_read(chain, &cframe, loop))
            return false;
        loop = cframe.previous;
        loops--;
    }
    return true;
}

enum stack_end cpython_frames_follow(struct walker *walker, const struct thread_state *state)
{
    memset(&walker->cache, 0, offsetof(struct block_cache, blocks));
    struct chain chain = {.walker = walker, .placed = walker->frame_count};
    bool whole = !walker->python->thread_cframe ? follow_entry_frames(&chain, state)
                 : walker->python->thread_frame ? follow_frame_objects(&chain, state)
                                                : follow_cframes(&chain, state);
    walker->frame_count = chain.placed;
    if (!whole)
        return STACK_UNREADABLE;
    return chain.overflowed ? STACK_TOO_DEEP : STACK_COMPLETE;
}
