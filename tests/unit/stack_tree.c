/* A tree of stacks with little room, against counts taken from the stacks themselves. */
#include "tool/recording/read/stack_tree.h"
#include "model.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

enum {
    ROOM = 1000,
    FUNCTIONS = 8,
    DEPTH = 12,
    VARIED = 20000,
    LATE = 2000, /* these come last, and share their outer LATE_DEPTH frames */
    LATE_DEPTH = 8,
};

struct scene {
    struct stack_tree *tree;
    const struct frame *frames[FUNCTIONS];
    const struct frame *in_runtime;
    const struct frame *gap;
};

static const struct stack *walk(const struct scene *scene, uint32_t number)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(number);
    const struct stack *stack = NULL;
    stack_tree_rewind(scene->tree, 0);
    for (int depth = 0; depth < DEPTH; depth++) {
        int choice = g_rand_int_range(random, 0, FUNCTIONS);
        bool is_shared = number >= VARIED && depth < LATE_DEPTH;
        stack = stack_tree_push(scene->tree, stack, scene->frames[is_shared ? 0 : choice]);
    }
    return stack_tree_push(scene->tree, stack, scene->in_runtime);
}

static const struct stack *outer(const struct stack *stack, uint32_t depth)
{
    while (stack && stack->depth > depth)
        stack = stack->caller;
    return stack;
}

static void survey(const struct scene *scene)
{
    stack_tree_begin_survey(scene->tree);
    for (uint32_t i = 0; i < VARIED + LATE; i++)
        stack_tree_weigh(scene->tree, walk(scene, i), &(struct stack_weights){{1}});
    stack_tree_end_survey(scene->tree);
}

static void check_abridgement(const struct scene *scene, const struct stack *whole, bool is_late)
{
    const struct stack *abridged = stack_tree_abridge(scene->tree, whole, scene->gap);
    assert_false(stack_is_passing(abridged));
    assert_ptr_equal(abridged->frame, whole->frame);
    assert_ptr_equal(abridged->caller->frame, whole->caller->frame);
    assert_ptr_equal(abridged->caller->caller->frame, scene->gap);
    const struct stack *head = abridged->caller->caller->caller;
    assert_true(!head || head == outer(whole, head->depth));
    if (is_late)
        assert_false(stack_is_passing(outer(whole, LATE_DEPTH)));
}

static void heavy_paths_are_kept_from_their_first_stack(void **state)
{
    g_autoptr(GPtrArray) nodes = g_ptr_array_new();
    struct scene scene = {.tree = stack_tree_new(nodes),
                          .in_runtime = model_call(*state, NULL, "nanosleep", 1)->frame,
                          .gap = model_call(*state, NULL, FRAMES_LEFT_OUT, 1)->frame};
    for (int i = 0; i < FUNCTIONS; i++)
        scene.frames[i] = model_call(*state, NULL, "own", i)->frame;
    stack_tree_set_room(scene.tree, ROOM);

    g_autofree uint32_t *kept_depths = g_new(uint32_t, VARIED + LATE);
    for (uint32_t i = 0; i < VARIED + LATE; i++) {
        if (stack_is_passing(walk(&scene, i)) && stack_tree_lacks_survey(scene.tree))
            survey(&scene);
        const struct stack *whole = walk(&scene, i);
        kept_depths[i] = stack_kept_part(whole)->depth;
        if (stack_is_passing(whole))
            check_abridgement(&scene, whole, i >= VARIED);
    }
    assert_in_range(nodes->len, ROOM, ROOM * 5 / 2);
    /* No node came after a stack that passes through it, so none has missed any weight. */
    for (uint32_t i = 0; i < VARIED + LATE; i++)
        assert_int_equal(stack_kept_part(walk(&scene, i))->depth, kept_depths[i]);
    stack_tree_free(scene.tree);
}

int main(void)
{
    const struct CMUnitTest tests[] = {MODEL_TEST(heavy_paths_are_kept_from_their_first_stack)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
