/* Which frame of a stack is the user's, and what a wait is called. */
#include "model.h"
#include "tool/analysis/frames.h"
#include "tool/report/text/place.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

static const char *nearest(const struct stack *stack)
{
    return stack_user_frame(stack)->frame->function->name;
}

static const struct stack *call_in(struct recording *model, const struct stack *caller,
                                   const char *name, const char *file)
{
    const struct stack *stack = model_call(model, caller, name, 1);
    ((struct frame *)stack->frame)->file = file;
    return stack;
}

static void runtimes_and_their_inlined_code_are_skipped(void **state)
{
    const struct stack *own = model_stack(*state, "main core::Engine::step #zone");
    const struct stack *stack =
        call_in(*state, own, "lock", "/usr/include/c++/12/bits/std_mutex.h");
    stack = call_in(*state, stack, "park", "/home/u/.cargo/registry/src/x/parker-2/src/lib.rs");
    stack = call_in(*state, stack, "<tokio::sync::Mutex<T> as Lock>::lock", NULL);
    stack = call_in(*state, stack, "core::ptr::drop_in_place", NULL);
    stack = call_in(*state, stack, "syscall", NULL);
    assert_string_equal(nearest(stack), "core::Engine::step");
    assert_ptr_equal(stack_user_source(stack), own->caller->frame);
}

static void without_a_named_frame_an_address_or_a_crate_will_do(void **state)
{
    const struct stack *bare = call_in(*state, NULL, "main", NULL);
    const struct stack *stack = call_in(*state, bare, "server+0x4711", NULL);
    model_function(*state, "server+0x4711")->is_named = false;
    assert_string_equal(nearest(call_in(*state, stack, "syscall", NULL)), "server+0x4711");
    stack = call_in(*state, bare, "rg::search", "/home/u/.cargo/registry/src/x/rg-14/src/main.rs");
    assert_string_equal(nearest(call_in(*state, stack, "std::io::read", NULL)), "rg::search");
    assert_string_equal(nearest(model_stack(*state, "start_thread syscall")), "syscall");
}

static void the_outermost_library_frame_names_a_wait(void **state)
{
    struct why_place place = {.kind = WHY_OTHER, .call = "pthread_cond_wait"};
    place.stack = model_stack(*state, "main poll_future<int>");
    assert_string_equal(place_activity(&place), "waiting on a condition variable");
    place.stack =
        model_stack(*state, "main ask std::future<int>::get std::condition_variable::wait");
    assert_string_equal(place_activity(&place), "waiting for a future");
    g_autofree char *call = place_words_call(&place, NULL);
    assert_string_equal(call, "ask → std::future<int>::get → pthread_cond_wait");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        MODEL_TEST(runtimes_and_their_inlined_code_are_skipped),
        MODEL_TEST(without_a_named_frame_an_address_or_a_crate_will_do),
        MODEL_TEST(the_outermost_library_frame_names_a_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
