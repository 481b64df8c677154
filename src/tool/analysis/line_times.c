#include "tool/analysis/line_times.h"

#include "tool/analysis/order.h"
#include "tool/util/trie.h"

#include <string.h>

/* The time at one frame under one callee. */
struct piece {
    guint row; /* of its function */
    const char *file;
    uint32_t line;
    struct callee_time callee; /* its function is NULL for the frame's own time */
    struct code_time time;
};

struct wanted {
    guint row;        /* plus 1; 0 for a function that is not wanted */
    uint64_t seen_in; /* the number of the latest stack that had it */
};

struct gathering {
    GArray *wanted; /* by function index */
    uint64_t stack_count;
    struct trie keys; /* an edge is a frame and a callee; its node less 1 is the piece's index */
    GArray *pieces;
};

static struct piece *piece_of(struct gathering *gathering, guint row, const struct frame *frame,
                              const struct frame *callee)
{
    bool is_inlined = callee && frame_is_inlined_in(callee, frame);
    uint32_t label = callee ? (callee->function->index + 1) * 2 + is_inlined : 0;
    uint32_t node = trie_find(&gathering->keys, frame->index, label);
    if (!node) {
        node = trie_add(&gathering->keys, frame->index, label);
        bool has_line = frame->file && frame->line > 0;
        struct piece piece = {.row = row,
                              .file = has_line ? frame->file : NULL,
                              .line = has_line ? frame->line : 0,
                              .callee = {callee ? callee->function : NULL, is_inlined, 0}};
        g_array_append_val(gathering->pieces, piece);
    }
    return &g_array_index(gathering->pieces, struct piece, node - 1);
}

static void take_stack(void *state, const struct stack *stack, uint64_t weight)
{
    struct gathering *gathering = state;
    gathering->stack_count++;
    const struct frame *callee = NULL;
    bool is_at_leaf_address = true;
    for (stack = stack_skip_zones(stack); stack; stack = stack_skip_zones(stack->caller)) {
        is_at_leaf_address &= !callee || frame_is_inlined_in(callee, stack->frame);
        uint32_t index = stack->frame->function->index;
        struct wanted *wanted = index < gathering->wanted->len
                                    ? &g_array_index(gathering->wanted, struct wanted, index)
                                    : NULL;
        if (wanted && wanted->row > 0 && wanted->seen_in != gathering->stack_count) {
            wanted->seen_in = gathering->stack_count;
            struct piece *piece = piece_of(gathering, wanted->row - 1, stack->frame, callee);
            piece->time.total_ns += weight;
            piece->time.self_ns += callee ? 0 : weight;
            piece->time.inlined_ns += callee && is_at_leaf_address ? weight : 0;
        }
        callee = stack->frame;
    }
}

static uint64_t callee_key(const struct callee_time *callee)
{
    return callee->function ? (uint64_t)callee->function->index * 2 + callee->is_inlined
                            : UINT64_MAX;
}

static int compare_pieces(const void *left, const void *right)
{
    const struct piece *a = left;
    const struct piece *b = right;
    return g_strcmp0(a->file, b->file) ?: order_ascending(a->line, b->line)
               ?: order_ascending(callee_key(&a->callee), callee_key(&b->callee));
}

static int compare_callees(const void *left, const void *right)
{
    return order_descending(((const struct callee_time *)left)->total_ns,
                            ((const struct callee_time *)right)->total_ns);
}

static int compare_files(const void *left, const void *right)
{
    return order_descending(((const struct file_time *)left)->total_ns,
                            ((const struct file_time *)right)->total_ns);
}

static void line_clear(void *line)
{
    g_array_unref(((struct line_time *)line)->callees);
}

static void file_clear(void *file)
{
    g_array_unref(((struct file_time *)file)->lines);
}

static void function_clear(void *pointer)
{
    struct function_time *function = pointer;
    g_array_unref(function->files);
    line_clear(&function->unplaced);
}

static GArray *array_new(size_t element_bytes, GDestroyNotify clear)
{
    GArray *array = g_array_new(false, true, (guint)element_bytes);
    g_array_set_clear_func(array, clear);
    return array;
}

#define LAST(array, type) (&g_array_index(array, type, (array)->len - 1))

static struct line_time line_start(uint32_t number)
{
    return (struct line_time){number, .callees = array_new(sizeof(struct callee_time), NULL)};
}

static void time_add(struct code_time *sum, const struct code_time *time)
{
    sum->self_ns += time->self_ns;
    sum->inlined_ns += time->inlined_ns;
    sum->total_ns += time->total_ns;
}

/* Pieces come in order, so each belongs to the last file, line and callee, or starts the next. */
static struct line_time *place_piece(struct function_time *function, const struct piece *piece)
{
    GArray *files = function->files;
    if (files->len == 0 || strcmp(LAST(files, struct file_time)->path, piece->file) != 0) {
        struct file_time file = {piece->file, 0, array_new(sizeof(struct line_time), line_clear)};
        g_array_append_val(files, file);
    }
    LAST(files, struct file_time)->total_ns += piece->time.total_ns;
    GArray *lines = LAST(files, struct file_time)->lines;
    if (lines->len == 0 || LAST(lines, struct line_time)->number != piece->line) {
        struct line_time line = line_start(piece->line);
        g_array_append_val(lines, line);
    }
    return LAST(lines, struct line_time);
}

static void add_piece(struct function_time *function, const struct piece *piece)
{
    struct line_time *line = piece->file ? place_piece(function, piece) : &function->unplaced;
    time_add(&function->time, &piece->time);
    time_add(&line->time, &piece->time);
    if (!piece->callee.function)
        return;
    GArray *callees = line->callees;
    if (callees->len == 0 ||
        callee_key(LAST(callees, struct callee_time)) != callee_key(&piece->callee))
        g_array_append_val(callees, piece->callee);
    LAST(callees, struct callee_time)->total_ns += piece->time.total_ns;
}

static void function_sort(struct function_time *function)
{
    g_array_sort(function->files, compare_files);
    g_array_sort(function->unplaced.callees, compare_callees);
    for (guint i = 0; i < function->files->len; i++) {
        GArray *lines = g_array_index(function->files, struct file_time, i).lines;
        for (guint at = 0; at < lines->len; at++)
            g_array_sort(g_array_index(lines, struct line_time, at).callees, compare_callees);
    }
}

static GArray *assemble(const GPtrArray *functions, GArray *pieces)
{
    GArray *rows = array_new(sizeof(struct function_time), function_clear);
    for (guint i = 0; i < functions->len; i++) {
        struct function_time row = {functions->pdata[i],
                                    .files = array_new(sizeof(struct file_time), file_clear),
                                    .unplaced = line_start(0)};
        g_array_append_val(rows, row);
    }
    g_array_sort(pieces, compare_pieces);
    for (guint i = 0; i < pieces->len; i++) {
        const struct piece *piece = &g_array_index(pieces, struct piece, i);
        add_piece(&g_array_index(rows, struct function_time, piece->row), piece);
    }
    for (guint i = 0; i < rows->len; i++)
        function_sort(&g_array_index(rows, struct function_time, i));
    return rows;
}

GArray *line_times_read(const struct profile_source *source, const GPtrArray *functions,
                        GError **error)
{
    g_autoptr(GArray) wanted = array_new(sizeof(struct wanted), NULL);
    g_array_set_size(wanted, source->recording->functions->len);
    for (guint i = 0; i < functions->len; i++) {
        const struct function *function = functions->pdata[i];
        g_array_index(wanted, struct wanted, function->index).row = i + 1;
    }
    g_autoptr(GArray) pieces = array_new(sizeof(struct piece), NULL);
    struct gathering gathering = {wanted, 0, trie_new(), pieces};
    bool is_read = profile_visit(source, take_stack, &gathering, error);
    trie_clear(&gathering.keys);
    return is_read ? assemble(functions, pieces) : NULL;
}
