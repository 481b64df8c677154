#include "tool/recording/read/stacks.h"

#include "tool/recording/chunks/symbol_section.h"
#include "tool/recording/read/folding.h"
#include "tool/recording/read/interpreted.h"

#include <inttypes.h>
#include <string.h>

/* The frames at one address of one module. */
struct place {
    const struct known_module *module; /* NULL for code outside any */
    const struct process_image *image; /* for such code only */
    uint64_t address;
    size_t frame_count;
    struct frame *frames;
};

struct stacks {
    struct pool *pool;
    const struct resolver *resolver;
    GHashTable *places;
    struct stack_tree *tree;
    stack_pusher *push;      /* of the latest walk */
    const struct frame *gap; /* NULL until a stack is abridged */
    GPtrArray *labels;       /* the frame of each site's open zone, by its index */
    struct folding *folding; /* NULL until an image has an interpreter */

    /* The latest stack, and the node after each of its frames. */
    const struct process_image *image;
    struct recorded_stack latest;
    const struct stack *path[RECORD_MAX_FRAMES + 1];
    uint32_t marks[RECORD_MAX_FRAMES + 1]; /* stack_tree_mark() at each */
};

static guint pair_hash(const void *first, uint64_t second)
{
    const uint64_t odd = UINT64_C(0x9e3779b97f4a7c15);
    return (guint)(((uintptr_t)first * odd + second) * odd >> 32);
}

static guint place_hash(const void *key)
{
    const struct place *place = key;
    return pair_hash(place->module, place->address + (uintptr_t)place->image);
}

static gboolean place_equal(const void *a, const void *b)
{
    const struct place *left = a;
    const struct place *right = b;
    return left->module == right->module && left->image == right->image &&
           left->address == right->address;
}

struct stacks *stacks_new(struct pool *pool, const struct resolver *resolver)
{
    struct stacks *stacks = g_new0(struct stacks, 1);
    stacks->pool = pool;
    stacks->resolver = resolver;
    stacks->places = g_hash_table_new_full(place_hash, place_equal, g_free, NULL);
    stacks->tree = stack_tree_new(pool->recording->stacks);
    stacks->labels = g_ptr_array_new();
    return stacks;
}

void stacks_free(struct stacks *stacks)
{
    g_hash_table_destroy(stacks->places);
    stack_tree_free(stacks->tree);
    g_ptr_array_unref(stacks->labels);
    g_clear_pointer(&stacks->folding, folding_free);
    g_free(stacks);
}

struct stack_tree *stacks_tree(const struct stacks *stacks)
{
    return stacks->tree;
}

/* Joins a frame to the recording, with the function that equals `like`. */
static void publish_frame(struct pool *pool, struct frame *frame, struct function like)
{
    struct recording *recording = pool->recording;
    like.name = pool_string(pool, like.name);
    bool is_new;
    /* A process and the recorder outside it may know one file by two paths: /lib and /usr/lib. */
    const struct module *module = like.module;
    bool has_id = module && *module->build_id;
    struct function *function =
        POOL_INTERN(pool, struct function, &is_new, like.kind,
                    has_id ? (uintptr_t)module->build_id : (uintptr_t)module,
                    has_id ? (uintptr_t)module->name : 0, (uintptr_t)like.name, like.first_line);
    if (is_new) {
        *function = like;
        function->index = recording->functions->len;
        g_ptr_array_add(recording->functions, function);
    }
    if (!function->file)
        function->file = like.file;
    frame->function = function;
    frame->index = recording->frames->len;
    g_ptr_array_add(recording->frames, frame);
}

/* "libz.so.1+0x4970" for "libz.so.1.2.13+0x4970", if the module has taken that name. Else NULL. */
static char *address_name_renew(const struct known_module *known, const char *name)
{
    const char *offset = known ? g_strrstr(name, "+0x") : NULL;
    if (!offset || !g_str_has_prefix(name, known->module.name) ||
        name[strlen(known->module.name)] != '.')
        return NULL;
    return g_strconcat(known->module.name, offset, NULL);
}

static const struct place *add_place(struct stacks *stacks, const struct place *key,
                                     const struct resolved_address *resolved)
{
    struct place *place = g_malloc(sizeof *place + resolved->level_count * sizeof *place->frames);
    *place = *key;
    place->frames = (struct frame *)(place + 1);
    place->frame_count = resolved->level_count;
    for (uint32_t i = 0; i < place->frame_count; i++) {
        const struct resolved_level *level = &resolved->levels[i];
        const char *file = level->file ? pool_string(stacks->pool, level->file) : NULL;
        bool is_named = resolved->named || i > 0;
        g_autofree char *renewed =
            is_named ? NULL : address_name_renew(key->module, level->function);
        place->frames[i] = (struct frame){.inline_depth = i,
                                          .address = key->address,
                                          .function_start = resolved->function_start,
                                          .function_bytes = resolved->function_bytes,
                                          .file = file,
                                          .line = level->line};
        publish_frame(stacks->pool, &place->frames[i],
                      (struct function){.kind = FUNCTION_NATIVE,
                                        .name = renewed ?: level->function,
                                        .is_named = is_named,
                                        .module = key->module ? &key->module->module : NULL,
                                        .file = file});
    }
    g_hash_table_add(stacks->places, place);
    return place;
}

static struct place place_key(const struct process_image *image, frame_t frame)
{
    const struct known_module *module = by_id(image->ids->modules, frame_module(frame));
    return (struct place){
        .module = module, .image = module ? NULL : image, .address = frame_address(frame)};
}

static void take_symbol(void *state, frame_t frame, const struct resolved_address *resolved)
{
    struct stacks *stacks = state;
    struct place key = place_key(stacks->image, frame);
    if (!g_hash_table_contains(stacks->places, &key))
        add_place(stacks, &key, resolved);
}

static void turn_to(struct stacks *stacks, const struct process_image *image)
{
    if (stacks->image != image)
        stacks->latest.depth = 0;
    stacks->image = image;
}

bool stacks_add_symbols(struct stacks *stacks, const struct process_image *image,
                        struct cursor section)
{
    turn_to(stacks, image);
    return symbol_section_read(section, take_symbol, stacks);
}

void stacks_add_kernel_symbols(struct stacks *stacks, const struct process_image *image,
                               struct cursor catalogue)
{
    turn_to(stacks, image);
    kernel_symbols_read(catalogue, take_symbol, stacks);
}

static const struct place *resolve_place(struct stacks *stacks, const struct place *key)
{
    struct known_module *known = (struct known_module *)key->module;
    struct resolved_address resolved = {.function_start = key->address, .level_count = 1};
    g_autofree char *name = g_strdup_printf("%s%s0x%" PRIx64, known ? known->module.name : "",
                                            known ? "+" : "", key->address);
    resolved.levels[0].function = name;
    const struct resolver *resolver = stacks->resolver;
    if (known && !(resolver &&
                   resolver->resolve(resolver->state, &known->identity, key->address, &resolved)))
        known->module.was_found = false;
    if (known && resolved.unread)
        known->module.unread = pool_string(stacks->pool, resolved.unread);
    return add_place(stacks, key, &resolved);
}

static const struct place *native_place(struct stacks *stacks, frame_t frame)
{
    struct place key = place_key(stacks->image, frame);
    return g_hash_table_lookup(stacks->places, &key) ?: resolve_place(stacks, &key);
}

static const struct frame *interpreted_frame(struct stacks *stacks, frame_t recorded)
{
    const struct interpreted_names *names = stacks->image->extras->interpreted;
    const struct interpreted_function *function = interpreted_function_of(names, recorded);
    if (!function) {
        g_autofree char *name = interpreted_gap_name(names, recorded);
        return stacks_frame_of_function(stacks,
                                        (struct function){.kind = FUNCTION_CUT,
                                                          .name = pool_string(stacks->pool, name),
                                                          .is_named = true});
    }
    uint64_t start = (uint64_t)function->number << FRAME_LINE_BITS;
    struct place key = {.module = function->file, .address = start | frame_line(recorded)};
    struct place *place = g_hash_table_lookup(stacks->places, &key);
    if (place)
        return place->frames;

    const struct module *file = &function->file->module;
    key.frame_count = 1;
    key.frames = pool_allocate(stacks->pool, sizeof *key.frames);
    *key.frames = (struct frame){.address = key.address,
                                 .function_start = start,
                                 .function_bytes = FRAME_MAX_LINE + 1,
                                 .file = file->path,
                                 .line = frame_line(recorded)};
    publish_frame(stacks->pool, key.frames,
                  (struct function){.kind = FUNCTION_NATIVE,
                                    .name = function->name,
                                    .is_named = true,
                                    .module = file,
                                    .file = file->path,
                                    .first_line = function->first_line});
    g_hash_table_add(stacks->places, g_memdup2(&key, sizeof key));
    return key.frames;
}

static const struct stack *push_frame(struct stacks *stacks, const struct stack *caller,
                                      const struct frame *frame)
{
    return stacks->push(stacks->tree, caller, frame);
}

static const struct frame *label_frame(struct stacks *stacks, const struct site *site)
{
    if (site->index >= stacks->labels->len)
        g_ptr_array_set_size(stacks->labels, (int)site->index + 1);
    struct frame *frame = stacks->labels->pdata[site->index];
    if (!frame) {
        frame = stacks->labels->pdata[site->index] = pool_allocate(stacks->pool, sizeof *frame);
        *frame = (struct frame){.file = site->file, .line = site->line, .site = site};
        publish_frame(
            stacks->pool, frame,
            (struct function){
                .kind = FUNCTION_ZONE, .name = site->name, .is_named = true, .file = site->file});
    }
    return frame;
}

static const char *base_name(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

/* Which of the functions inlined at the innermost address opened the zone. Functions of one file do
 * not overlap, so it is the one whose line is nearest at or after the zone's. */
static uint32_t opener_inline_depth(const struct stack *node, const struct site *site)
{
    const struct frame *opener = NULL;
    for (; node; node = node->caller) {
        const struct frame *frame = node->frame;
        if (frame->site)
            continue;
        if (frame->file && frame->line >= site->line && (!opener || frame->line < opener->line) &&
            strcmp(base_name(frame->file), base_name(site->file)) == 0)
            opener = frame;
        if (frame->inline_depth == 0)
            break;
    }
    return opener ? opener->inline_depth : UINT32_MAX;
}

/* The recorder places a zone's label below a return address. It belongs above the calls that were
 * inlined at that address inside the zone. */
static const struct stack *push_label(struct stacks *stacks, const struct stack *node,
                                      const struct site *site, uint32_t opener_depth)
{
    if (node && node->frame->inline_depth > opener_depth)
        return push_frame(stacks, push_label(stacks, node->caller, site, opener_depth),
                          node->frame);
    return push_frame(stacks, node, label_frame(stacks, site));
}

static const struct stack *push_recorded(struct stacks *stacks, const struct stack *node,
                                         frame_t frame)
{
    if (frame_module(frame) == FRAME_MODULE_ZONE) {
        const struct process_image *labeller = image_labeller(stacks->image);
        const struct site *site =
            labeller ? by_id(labeller->ids->sites, frame_address(frame)) : NULL;
        return site ? push_label(stacks, node, site, opener_inline_depth(node, site)) : node;
    }
    if (frame_module(frame) == FRAME_MODULE_INTERPRETED)
        return push_frame(stacks, node, interpreted_frame(stacks, frame));
    const struct place *place = native_place(stacks, frame);
    for (size_t i = 0; i < place->frame_count; i++)
        node = push_frame(stacks, node, &place->frames[i]);
    return node;
}

static const struct stack *cut_root(struct stacks *stacks, enum stack_end end)
{
    static const char *const names[1 << STACK_END_BITS] = {
        [STACK_COMPLETE] = "[no stack]",
        [STACK_TOO_DEEP] = "[stack too deep]",
        [STACK_NO_RULE] = "[no unwind data]",
        [STACK_UNREADABLE] = "[stack unreadable]",
    };
    bool is_new;
    struct frame *frame = POOL_INTERN(stacks->pool, struct frame, &is_new, end);
    if (is_new)
        publish_frame(stacks->pool, frame,
                      (struct function){.kind = FUNCTION_CUT,
                                        .name = names[end] ? names[end] : "[stack cut]",
                                        .is_named = true});
    return push_frame(stacks, NULL, frame);
}

void stacks_forget_latest(struct stacks *stacks)
{
    stacks->latest.depth = 0;
}

static const struct frame *find_native(void *stacks, frame_t frame)
{
    return native_place(stacks, frame)->frames;
}

static const struct recorded_stack *fold_interpreter(struct stacks *stacks,
                                                     const struct recorded_stack *recorded,
                                                     enum fold_reach reach)
{
    if (!stacks->image->extras->interpreted)
        return recorded;
    stacks->folding = stacks->folding ?: folding_new(find_native, stacks);
    return folding_apply(stacks->folding, recorded, reach);
}

static const struct stack *walk(struct stacks *stacks, const struct recorded_stack *recorded,
                                stack_pusher *push)
{
    struct recorded_stack *latest = &stacks->latest;
    if (latest->end != recorded->end || latest->depth == 0 || stacks->push != push) {
        stacks->push = push;
        latest->end = recorded->end;
        latest->depth = 0;
        stack_tree_rewind(stacks->tree, 0);
        stacks->path[0] = recorded->end == STACK_COMPLETE ? NULL : cut_root(stacks, recorded->end);
        stacks->marks[0] = stack_tree_mark(stacks->tree);
    }
    uint32_t i = 0;
    while (i < recorded->depth && i < latest->depth && recorded->frames[i] == latest->frames[i])
        i++;
    stack_tree_rewind(stacks->tree, stacks->marks[i]);
    for (; i < recorded->depth; i++) {
        latest->frames[i] = recorded->frames[i];
        stacks->path[i + 1] = push_recorded(stacks, stacks->path[i], recorded->frames[i]);
        stacks->marks[i + 1] = stack_tree_mark(stacks->tree);
    }
    latest->depth = recorded->depth;
    return stacks->path[i] ? stacks->path[i] : cut_root(stacks, STACK_COMPLETE);
}

const struct stack *stacks_walk(struct stacks *stacks, const struct process_image *image,
                                const struct recorded_stack *recorded, stack_pusher *push)
{
    turn_to(stacks, image);
    return walk(stacks, fold_interpreter(stacks, recorded, FOLD_ALL), push);
}

const struct stack *stacks_intern_fault(struct stacks *stacks, const struct process_image *image,
                                        const struct recorded_stack *recorded)
{
    turn_to(stacks, image);
    return walk(stacks, fold_interpreter(stacks, recorded, FOLD_OUTER), stack_tree_keep);
}

const struct stack *stacks_intern(struct stacks *stacks, const struct process_image *image,
                                  const struct recorded_stack *recorded)
{
    return stacks_walk(stacks, image, recorded, stack_tree_keep);
}

const struct frame *stacks_frame_of_function(struct stacks *stacks, struct function like)
{
    bool is_new;
    struct frame *frame = POOL_INTERN(stacks->pool, struct frame, &is_new, like.kind,
                                      (uintptr_t)like.name, (uintptr_t)like.module);
    if (is_new)
        publish_frame(stacks->pool, frame, like);
    return frame;
}

const struct frame *stacks_frame_at_depth(struct stacks *stacks, const struct frame *frame,
                                          uint32_t inline_depth)
{
    struct frame *copy = pool_allocate(stacks->pool, sizeof *copy);
    *copy = *frame;
    copy->inline_depth = inline_depth;
    publish_frame(stacks->pool, copy, *frame->function);
    return copy;
}

const struct stack *stacks_abridge(struct stacks *stacks, const struct stack *whole)
{
    static const struct function GAP = {
        .kind = FUNCTION_CUT, .name = FRAMES_LEFT_OUT, .is_named = true};
    stacks->gap = stacks->gap ?: stacks_frame_of_function(stacks, GAP);
    return stack_tree_abridge(stacks->tree, whole, stacks->gap);
}

const struct stack *stacks_label_state(struct stacks *stacks, const struct stack *stack,
                                       const char *name)
{
    struct function like = {.kind = FUNCTION_STATE, .name = name, .is_named = true};
    return stack_tree_keep(stacks->tree, stack, stacks_frame_of_function(stacks, like));
}

static bool named_stack_read(const struct name_entry *name, struct recorded_stack *stack)
{
    struct stack_entry entry = {0};
    struct cursor content = name->content;
    if (name->kind != CATALOGUE_STACK || name->id == 0 || name->id > UINT16_MAX ||
        content.left > sizeof entry || content.left < sizeof entry.end)
        return false;
    stack->depth = (uint32_t)((content.left - sizeof entry.end) / sizeof(frame_t));
    cursor_copy(&content, &entry, content.left);
    stack->end = entry.end % (1 << STACK_END_BITS);
    memcpy(stack->frames, entry.frames, sizeof entry.frames);
    return true;
}

void named_stacks_collect_frames(struct cursor catalogue, GHashTable *frames)
{
    struct recorded_stack stack;
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (!named_stack_read(&name, &stack))
            continue;
        for (uint32_t i = 0; i < stack.depth; i++)
            g_hash_table_add(frames, GSIZE_TO_POINTER(stack.frames[i]));
    }
}

bool named_stacks_add(struct stacks *stacks, struct process_image *image, struct sections *sections)
{
    bool has_symbols = false;
    struct recorded_stack stack;
    struct cursor catalogue = sections_get(sections, SECTION_CATALOGUE);
    for (struct name_entry name; name_entry_get(&catalogue, &name);) {
        if (!named_stack_read(&name, &stack) || by_id(image->extras->stacks, name.id))
            continue;
        if (!has_symbols &&
            !stacks_add_symbols(stacks, image, sections_get(sections, SECTION_SYMBOLS)))
            return false;
        has_symbols = true;
        set_by_id(image_extras(image)->stacks, name.id, stacks_intern(stacks, image, &stack));
    }
    return true;
}
