#include "tool/recording/read/stack_tree.h"

#include "tool/recording/ownership.h"
#include "tool/util/heavy_paths.h"
#include "tool/util/trie.h"

enum {
    SLAB_NODES = 1024,
    MAX_SEARCHED_FRAMES = 64, /* for the program's own */
    MAX_TAIL_FRAMES = 128,
    MAX_HEAVY_PATHS = 1 << 17,
};

enum phase {
    PHASE_KEEPS_ALL,
    PHASE_SURVEY,
    PHASE_KEEPS_HEAVY,
};

/* What the nodes beyond the room are for. Each has a share, so that none can starve another. */
enum reserve {
    RESERVE_HEAVY,
    RESERVE_UNDER_HEAD, /* abridgements that start with all that is kept of the stack */
    RESERVE_UNDER_TRUNK,
    RESERVE_UNDER_ROOT,
    RESERVE_COUNT
};

static const uint32_t ROOM_PER_RESERVE[RESERVE_COUNT] = {2, 2, 4, 4};

struct stack_tree {
    GPtrArray *nodes;
    struct trie trie; /* a node's number there is its index plus 1 */
    GPtrArray *slabs;
    GPtrArray *passing_slabs;
    uint32_t passing_count;

    uint32_t room;
    enum phase phase;
    uint32_t spent[RESERVE_COUNT];
    struct heavy_paths *heavy[MEASURE_COUNT]; /* NULL for a measure that no stack has */
    GArray *owners;                           /* by frame index: enum ownership plus 1, or 0 */
};

struct stack_tree *stack_tree_new(GPtrArray *nodes)
{
    struct stack_tree tree = {
        .nodes = nodes,
        .trie = trie_new(),
        .slabs = g_ptr_array_new_with_free_func(g_free),
        .passing_slabs = g_ptr_array_new_with_free_func(g_free),
        .room = STACK_ROOM_DEFAULT,
        .owners = g_array_new(false, true, sizeof(uint8_t)),
    };
    return g_memdup2(&tree, sizeof tree);
}

void stack_tree_free(struct stack_tree *tree)
{
    for (int i = 0; i < MEASURE_COUNT; i++)
        g_clear_pointer(&tree->heavy[i], heavy_paths_free);
    trie_clear(&tree->trie);
    g_ptr_array_unref(tree->slabs);
    g_ptr_array_unref(tree->passing_slabs);
    g_array_unref(tree->owners);
    g_free(tree);
}

void stack_tree_set_room(struct stack_tree *tree, uint32_t frames)
{
    if (tree->phase == PHASE_KEEPS_ALL)
        tree->room = frames;
}

/* Nodes. */

static struct stack *node_make(GPtrArray *slabs, uint32_t position, const struct stack *caller,
                               const struct frame *frame)
{
    if (position / SLAB_NODES == slabs->len)
        g_ptr_array_add(slabs, g_new(struct stack, SLAB_NODES));
    struct stack *node =
        (struct stack *)slabs->pdata[position / SLAB_NODES] + position % SLAB_NODES;
    *node = (struct stack){position, caller ? caller->depth + 1 : 1, caller, frame};
    return node;
}

static const struct stack *node_find(const struct stack_tree *tree, const struct stack *caller,
                                     const struct frame *frame)
{
    uint32_t number = trie_find(&tree->trie, caller ? caller->index + 1 : 0, frame->index);
    return number != 0 ? tree->nodes->pdata[number - 1] : NULL;
}

static const struct stack *node_add(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame)
{
    struct stack *node = node_make(tree->slabs, tree->nodes->len, caller, frame);
    trie_add(&tree->trie, caller ? caller->index + 1 : 0, frame->index);
    g_ptr_array_add(tree->nodes, node);
    return node;
}

const struct stack *stack_tree_keep(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame)
{
    return node_find(tree, caller, frame) ?: node_add(tree, caller, frame);
}

static bool reserve_take(struct stack_tree *tree, enum reserve reserve, size_t count)
{
    if (tree->spent[reserve] + count > tree->room / ROOM_PER_RESERVE[reserve])
        return false;
    tree->spent[reserve] += (uint32_t)count;
    return true;
}

static uint64_t step_key(const struct stack *node)
{
    return path_step_key(node->depth, node->frame->index);
}

static uint64_t path_key(const struct stack *node)
{
    uint64_t key = 0;
    for (; node; node = node->caller)
        key += step_key(node);
    return key;
}

static enum path_class class_of(const struct stack_tree *tree, uint64_t key)
{
    enum path_class class = PATH_LIGHT;
    for (int i = 0; i < MEASURE_COUNT; i++) {
        enum path_class own = tree->heavy[i] ? heavy_paths_class(tree->heavy[i], key) : PATH_LIGHT;
        class = MAX(class, own);
    }
    return class;
}

static bool admit(struct stack_tree *tree, const struct stack *node)
{
    if (tree->phase != PHASE_KEEPS_HEAVY)
        return tree->phase == PHASE_KEEPS_ALL && tree->nodes->len < tree->room;
    return class_of(tree, path_key(node)) != PATH_LIGHT && reserve_take(tree, RESERVE_HEAVY, 1);
}

const struct stack *stack_tree_push(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame)
{
    if (!stack_is_passing(caller)) {
        const struct stack *known = node_find(tree, caller, frame);
        if (known)
            return known;
        if (admit(tree, &(struct stack){0, caller ? caller->depth + 1 : 1, caller, frame}))
            return node_add(tree, caller, frame);
    }
    return stack_tree_pass(tree, caller, frame);
}

const struct stack *stack_tree_pass(struct stack_tree *tree, const struct stack *caller,
                                    const struct frame *frame)
{
    struct stack *node = node_make(tree->passing_slabs, tree->passing_count++, caller, frame);
    node->index = STACK_PASSING;
    return node;
}

uint32_t stack_tree_mark(const struct stack_tree *tree)
{
    return tree->passing_count;
}

void stack_tree_rewind(struct stack_tree *tree, uint32_t mark)
{
    tree->passing_count = mark;
}

/* The survey. */

/* Half of their reserve, which leaves room for light paths that pass for heavy. */
static size_t heavy_count(const struct stack_tree *tree)
{
    return MIN(tree->room / ROOM_PER_RESERVE[RESERVE_HEAVY] / 2, MAX_HEAVY_PATHS);
}

bool stack_tree_lacks_survey(const struct stack_tree *tree)
{
    return tree->phase == PHASE_KEEPS_ALL;
}

void stack_tree_begin_survey(struct stack_tree *tree)
{
    tree->phase = PHASE_SURVEY;
}

bool stack_tree_is_in_survey(const struct stack_tree *tree)
{
    return tree->phase == PHASE_SURVEY;
}

void stack_tree_weigh(struct stack_tree *tree, const struct stack *stack,
                      const struct stack_weights *weights)
{
    for (int i = 0; i < MEASURE_COUNT; i++) {
        if (weights->of[i] == 0)
            continue;
        if (!tree->heavy[i])
            tree->heavy[i] = heavy_paths_new(heavy_count(tree));
        uint64_t key = path_key(stack);
        for (const struct stack *node = stack; node; node = node->caller) {
            heavy_paths_add(tree->heavy[i], key, weights->of[i]);
            key -= step_key(node);
        }
    }
}

void stack_tree_end_survey(struct stack_tree *tree)
{
    size_t measures = 0;
    for (int i = 0; i < MEASURE_COUNT; i++)
        measures += tree->heavy[i] != NULL;
    for (int i = 0; i < MEASURE_COUNT; i++) {
        if (tree->heavy[i])
            heavy_paths_settle(tree->heavy[i], heavy_count(tree) / measures);
    }
    tree->phase = PHASE_KEEPS_HEAVY;
}

/* Abridgements. */

/* The frames that follow the outer ones, innermost first. */
struct tail {
    const struct frame *frames[MAX_TAIL_FRAMES + 2];
    size_t count;
};

static enum ownership owner_of(struct stack_tree *tree, const struct frame *frame)
{
    if (frame->index >= tree->owners->len)
        g_array_set_size(tree->owners, frame->index + 1);
    uint8_t *known = &g_array_index(tree->owners, uint8_t, frame->index);
    if (*known == 0)
        *known = frame_ownership(frame) + 1;
    return *known - 1;
}

/* The frame that reports name as the stack's place. */
static const struct stack *place_of(struct stack_tree *tree, const struct stack *stack)
{
    const struct stack *place = stack;
    for (int i = 0; stack && i < MAX_SEARCHED_FRAMES; i++, stack = stack->caller) {
        if (owner_of(tree, stack->frame) > owner_of(tree, place->frame))
            place = stack;
    }
    return place;
}

/* Takes the frames from the innermost to `last`, and those that `last` was inlined in. Returns what
 * lies above them. */
static const struct stack *tail_take(struct tail *tail, const struct stack *stack,
                                     const struct stack *last)
{
    uint32_t last_depth = last->depth;
    tail->count = 0;
    for (bool is_whole = false; stack && !is_whole && tail->count < MAX_TAIL_FRAMES;
         stack = stack->caller) {
        tail->frames[tail->count++] = stack->frame;
        is_whole =
            stack->depth <= last_depth && !stack->frame->site && stack->frame->inline_depth == 0;
    }
    return stack;
}

/* Returns NULL if the reserve has no room. Of the zones that are left out, the innermost stays. */
static const struct stack *join(struct stack_tree *tree, const struct stack *head,
                                const struct frame *gap, const struct stack *middle,
                                struct tail tail, enum reserve reserve)
{
    while (middle != head && !middle->frame->site)
        middle = middle->caller;
    if (middle != head)
        tail.frames[tail.count++] = middle->frame;
    tail.frames[tail.count++] = gap;

    for (const struct stack *known;
         tail.count > 0 && (known = node_find(tree, head, tail.frames[tail.count - 1]));
         tail.count--)
        head = known;
    if (reserve != RESERVE_COUNT && !reserve_take(tree, reserve, tail.count))
        return NULL;
    while (tail.count > 0)
        head = node_add(tree, head, tail.frames[--tail.count]);
    return head;
}

static const struct stack *trunk_of(const struct stack_tree *tree, const struct stack *head)
{
    for (uint64_t key = path_key(head); head && class_of(tree, key) != PATH_TRUNK;
         head = head->caller)
        key -= step_key(head);
    return head;
}

const struct stack *stack_tree_abridge(struct stack_tree *tree, const struct stack *whole,
                                       const struct frame *gap)
{
    struct tail tail;
    const struct stack *middle = tail_take(&tail, whole, place_of(tree, whole));
    const struct stack *head = stack_kept_part(middle ? middle->caller : NULL);
    const struct stack *kept =
        join(tree, head, gap, middle, tail, RESERVE_UNDER_HEAD)
            ?: join(tree, trunk_of(tree, head), gap, middle, tail, RESERVE_UNDER_TRUNK)
                   ?: join(tree, NULL, gap, middle, tail, RESERVE_UNDER_ROOT);
    if (kept)
        return kept;
    /* These need no reserve, as there are no more of them than of addresses. */
    tail_take(&tail, whole, whole);
    return join(tree, NULL, gap, NULL, tail, RESERVE_COUNT);
}
