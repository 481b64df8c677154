/* Call trees and rankings against sums taken the slow way, stack by stack. */
#include "model.h"
#include "tool/analysis/frames.h"
#include "tool/analysis/function_search.h"
#include "tool/analysis/rankings.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static struct profile *random_profile(struct recording *model)
{
    static const char *const NAMES[] = {"a", "b", "c", "d", "e", "f", "#zone"};
    g_autoptr(GRand) random = g_rand_new_with_seed(7);
    struct profile *profile = profile_new(model);
    model_stack(model, "main");
    for (int i = 1; i < 3000; i++) {
        const struct stack *stack =
            model_call(model, model->stacks->pdata[g_rand_int_range(random, 0, i)],
                       NAMES[g_rand_int_range(random, 0, G_N_ELEMENTS(NAMES))], i % 5);
        if (g_rand_boolean(random))
            profile_add(profile, stack, g_rand_int_range(random, 1, 1000));
    }
    return profile;
}

/* The weight of the stacks whose folded text matches. */
static uint64_t weigh(const struct profile *profile, const char *glob)
{
    uint64_t weight = 0;
    for (guint i = 0; i < profile->weights->len; i++) {
        g_autoptr(GString) text = g_string_new(";");
        folded_append(text, profile->recording->stacks->pdata[i]);
        if (g_pattern_match_simple(glob, g_string_append_c(text, ';')->str))
            weight += g_array_index(profile->weights, uint64_t, i);
    }
    return weight;
}

static void check_shape(const struct call_tree *tree)
{
    const struct call_node *nodes = tree->nodes;
    assert_int_equal(nodes[0].end, tree->node_count);
    for (uint32_t i = 0; i < tree->node_count; i++) {
        uint64_t total = nodes[i].self;
        uint64_t previous = UINT64_MAX;
        for (uint32_t child = i + 1; child < nodes[i].end; child = nodes[child].end) {
            assert_int_equal(nodes[child].parent, i);
            assert_int_equal(nodes[child].depth, nodes[i].depth + 1);
            assert_in_range(nodes[child].total, 1, previous);
            previous = nodes[child].total;
            total += nodes[child].total;
        }
        assert_int_equal(nodes[i].total, total);
    }
}

static void functions_count_recursion_once(void **state)
{
    struct profile *profile = random_profile(*state);
    struct call_tree *tree = call_tree_new(profile);
    check_shape(tree);
    assert_int_equal(tree->nodes[0].total, profile->total);

    g_autoptr(GArray) weights = functions_rank(tree, FUNCTIONS_BY_TOTAL);
    assert_int_equal(weights->len, 7);
    for (guint i = 0; i < weights->len; i++) {
        const struct function_weight *row = &g_array_index(weights, struct function_weight, i);
        g_autofree char *innermost = g_strdup_printf("*;%s;", row->function->name);
        g_autofree char *anywhere = g_strdup_printf("*;%s;*", row->function->name);
        assert_int_equal(row->self, weigh(profile, innermost));
        assert_int_equal(row->total, weigh(profile, anywhere));
        assert_true(i == 0 || row->total <= row[-1].total);
    }
    call_tree_free(tree);
    profile_free(profile);
}

static struct call_tree *callers_of_c(struct recording *model, const struct profile *profile,
                                      uint32_t room)
{
    struct call_tree *callers =
        call_tree_of_callers(&(struct callers_question){{model, NULL, profile}, "c", room}, NULL);
    check_shape(callers);
    assert_string_equal(callers->nodes[1].function->name, "c");
    assert_int_equal(callers->nodes[1].total, weigh(profile, "*;c;*"));
    return callers;
}

static void callers_add_up_to_the_function(void **state)
{
    struct profile *profile = random_profile(*state);
    struct call_tree *callers = callers_of_c(*state, profile, STACK_ROOM_DEFAULT);
    assert_int_equal(call_tree_left_out(callers), 0);
    call_tree_free(callers);
    profile_free(profile);
}

/* The node of `whole` that has the same path. */
static uint32_t node_like(const struct call_tree *whole, const struct call_tree *tree,
                          uint32_t node)
{
    if (node == 0)
        return 0;
    uint32_t parent = node_like(whole, tree, tree->nodes[node].parent);
    uint32_t child = parent + 1;
    while (whole->nodes[child].function != tree->nodes[node].function) {
        child = whole->nodes[child].end;
        assert_true(child < whole->nodes[parent].end);
    }
    return child;
}

static void callers_without_room_keep_the_heavy_paths_exact(void **state)
{
    struct profile *profile = random_profile(*state);
    profile_add(profile, model_stack(*state, "main w x y z c"), 50000);
    struct call_tree *whole = callers_of_c(*state, profile, STACK_ROOM_DEFAULT);
    struct call_tree *small = callers_of_c(*state, profile, 200);
    assert_true(small->node_count < whole->node_count / 2);
    assert_true(call_tree_left_out(small) > 0);
    uint64_t late_weight = 0;
    for (uint32_t i = 1; i < small->node_count; i++) {
        const struct call_node *node = &small->nodes[i];
        if (node->function != &CALL_GAP)
            assert_int_equal(node->total, whole->nodes[node_like(whole, small, i)].total);
        late_weight += g_str_equal(node->function->name, "w") ? node->total : 0;
    }
    assert_int_equal(late_weight, 50000);
    call_tree_free(small);
    call_tree_free(whole);
    profile_free(profile);
}

/* A copy whose innermost `count` frames are passing ones, in `space`. */
static const struct stack *make_passing(const struct stack *stack, uint32_t count,
                                        struct stack *space)
{
    if (count == 0 || !stack)
        return stack;
    *space = (struct stack){STACK_PASSING, stack->depth,
                            make_passing(stack->caller, count - 1, space + 1), stack->frame};
    return space;
}

static int compare_functions(const void *a, const void *b)
{
    return (int)((const struct function_weight *)a)->function->index -
           (int)((const struct function_weight *)b)->function->index;
}

static void assert_same_functions(GArray *expected, GArray *found)
{
    g_array_sort(expected, compare_functions);
    g_array_sort(found, compare_functions);
    assert_int_equal(found->len, expected->len);
    assert_memory_equal(found->data, expected->data, found->len * sizeof(struct function_weight));
    g_array_unref(expected);
    g_array_unref(found);
}

static void rankings_count_the_frames_that_were_not_kept(void **state)
{
    struct profile *kept = random_profile(*state);
    struct profile *passing = profile_new(*state);
    for (guint i = 0; i < kept->weights->len; i++) {
        struct stack space[12];
        const struct stack *stack = kept->recording->stacks->pdata[i];
        uint64_t weight = g_array_index(kept->weights, uint64_t, i);
        if (weight > 0)
            profile_add(passing, make_passing(stack, i % G_N_ELEMENTS(space), space), weight);
    }
    struct call_tree *whole = call_tree_new(kept);
    struct call_tree *tree = call_tree_new(passing);
    check_shape(tree);
    assert_int_equal(tree->nodes[0].total, kept->total);
    assert_true(call_tree_left_out(tree) > kept->total / 2);
    assert_same_functions(functions_rank(whole, FUNCTIONS_BY_SELF),
                          functions_rank(tree, FUNCTIONS_BY_SELF));
    assert_same_functions(functions_rank(whole, FUNCTIONS_BY_SELF), functions_weigh_by_name(tree));
    g_autoptr(GArray) own = functions_rank_own(tree, FUNCTIONS_BY_SELF, false);
    g_autoptr(GArray) whole_own = functions_rank_own(whole, FUNCTIONS_BY_SELF, false);
    assert_int_equal(own->len, whole_own->len);
    for (guint i = 0; i < own->len; i++)
        assert_int_equal(g_array_index(own, struct own_weight, i).own,
                         g_array_index(whole_own, struct own_weight, i).own);

    g_autoptr(GArray) expected = profile_rank_lines(kept);
    g_autoptr(GArray) lines = profile_rank_lines(passing);
    assert_int_equal(lines->len, expected->len);
    for (guint i = 0; i < lines->len; i++)
        assert_int_equal(g_array_index(lines, struct line_weight, i).self,
                         g_array_index(expected, struct line_weight, i).self);
    call_tree_free(tree);
    call_tree_free(whole);
    profile_free(passing);
    profile_free(kept);
}

static void a_name_counts_once_in_a_stack(void **state)
{
    const struct stack *stack = model_stack(*state, "main read wrapped");
    model_function(*state, "wrapped")->name = "read";
    struct profile *profile = profile_new(*state);
    struct stack space[3];
    for (uint32_t count = 0; count <= 3; count++)
        profile_add(profile, make_passing(stack, count, space), 1);
    struct call_tree *tree = call_tree_new(profile);
    g_autoptr(GArray) weights = functions_weigh_by_name(tree);
    assert_int_equal(weights->len, 2);
    assert_int_equal(g_array_index(weights, struct function_weight, 1).self, 4);
    assert_int_equal(g_array_index(weights, struct function_weight, 1).total, 4);
    call_tree_free(tree);
    profile_free(profile);
}

static void lines_merge_their_addresses(void **state)
{
    struct profile *profile = profile_new(*state);
    profile_add(profile, model_call(*state, NULL, "f", 10), 3);
    profile_add(profile, model_call(*state, NULL, "f", 11), 5);
    profile_add(profile, model_call(*state, model_call(*state, NULL, "f", 10), "#zone", 99), 4);
    g_autoptr(GArray) lines = profile_rank_lines(profile);
    assert_int_equal(lines->len, 2);
    assert_int_equal(g_array_index(lines, struct line_weight, 0).line, 10);
    assert_int_equal(g_array_index(lines, struct line_weight, 0).self, 7);
    profile_free(profile);
}

static void depth_is_no_obstacle(void **state)
{
    const struct stack *stack = NULL;
    for (int i = 0; i < 300000; i++)
        stack = model_call(*state, stack, i % 2 ? "odd" : "even", 1);
    struct profile *profile = profile_new(*state);
    profile_add(profile, stack, 9);
    struct call_tree *tree = call_tree_new(profile);
    g_autoptr(GArray) weights = functions_rank(tree, FUNCTIONS_BY_TOTAL);
    assert_int_equal(tree->node_count, 300001);
    assert_int_equal(g_array_index(weights, struct function_weight, 0).total, 9);
    call_tree_free(tree);
    profile_free(profile);
}

static void names_are_found_or_listed(void **state)
{
    struct profile *profile = profile_new(*state);
    profile_add(profile, model_stack(*state, "read read_all Lexer::next(int) Lexer::next_line()"),
                1);
    struct call_tree *tree = call_tree_new(profile);
    assert_string_equal(functions_find_name(tree, "read", NULL), "read");
    assert_string_equal(functions_find_name(tree, "READ", NULL), "read");
    assert_string_equal(functions_find_name(tree, "_all", NULL), "read_all");
    assert_string_equal(functions_find_name(tree, "Lexer::next", NULL), "Lexer::next(int)");

    const char *const refused[] = {"rea", "write"};
    for (size_t i = 0; i < G_N_ELEMENTS(refused); i++) {
        g_autoptr(GError) error = NULL;
        assert_null(functions_find_name(tree, refused[i], &error));
        assert_non_null(strstr(error->message, "'read' and 'read_all'")
                            ?: strstr(error->message, "'read', 'read_all'"));
    }
    call_tree_free(tree);
    profile_free(profile);
}

static void folded_names_cannot_forge_frames_or_lines(void **state)
{
    g_autoptr(GString) text = g_string_new(NULL);
    folded_append(text, model_stack(*state, "main #zone a;b c\n\x1b\u2028é"));
    assert_string_equal(text->str, "main;a:b;c\\n\\x1b\\u2028é");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(functions_count_recursion_once),
        MODEL_TEST(callers_add_up_to_the_function),
        MODEL_TEST(callers_without_room_keep_the_heavy_paths_exact),
        MODEL_TEST(rankings_count_the_frames_that_were_not_kept),
        MODEL_TEST(a_name_counts_once_in_a_stack),
        MODEL_TEST(lines_merge_their_addresses),
        MODEL_TEST(depth_is_no_obstacle),
        MODEL_TEST(names_are_found_or_listed),
        MODEL_TEST(folded_names_cannot_forge_frames_or_lines),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
