/* A recording built by hand, for tests of what is computed from one. It has one process. */
#pragma once

#include "tool/recording/read/recording.h"

#include <string.h>

#define MODEL_ADD(array, type, ...) ((type *)model_add(array, &(type){__VA_ARGS__}, sizeof(type)))

static inline void *model_add(GPtrArray *array, const void *object, size_t size_bytes)
{
    g_ptr_array_add(array, g_memdup2(object, size_bytes));
    return array->pdata[array->len - 1];
}

#define MODEL_ARRAYS(model)                                                                     \
    {                                                                                           \
        &(model)->processes, &(model)->threads, &(model)->sites, &(model)->modules,             \
            &(model)->totals, &(model)->losses, &(model)->notices, &(model)->callback_names,    \
            &(model)->thread_patterns, &(model)->functions, &(model)->frames, &(model)->stacks, \
            &(model)->triggers, &(model)->marker_types, NULL                                    \
    }

static inline int model_setup(void **state)
{
    struct recording *model = *state = g_new0(struct recording, 1);
    GPtrArray **arrays[] = MODEL_ARRAYS(model);
    for (size_t i = 0; i < G_N_ELEMENTS(arrays) - 1; i++)
        *arrays[i] = g_ptr_array_new_with_free_func(g_free);
    struct process *process = MODEL_ADD(model->processes, struct process, .settings = "",
                                        .name = "host", .command = "host");
    process->title = process->name;
    MODEL_ADD(model->threads, struct thread, .process = process, .name = "main");
    return 0;
}

static inline int model_teardown(void **state)
{
    struct recording *model = *state;
    GPtrArray **arrays[] = MODEL_ARRAYS(model);
    for (size_t i = 0; arrays[i]; i++)
        g_ptr_array_unref(*arrays[i]);
    g_free(model);
    return 0;
}

#define MODEL_TEST(test) cmocka_unit_test_setup_teardown(test, model_setup, model_teardown)

/* A name that starts with '#' is a zone's label. */
static inline struct function *model_function(struct recording *model, const char *name)
{
    name = g_intern_string(name);
    for (guint i = 0; i < model->functions->len; i++) {
        if (((struct function *)model->functions->pdata[i])->name == name)
            return model->functions->pdata[i];
    }
    return MODEL_ADD(model->functions, struct function, .index = model->functions->len,
                     .kind = *name == '#' ? FUNCTION_ZONE : FUNCTION_NATIVE, .name = name,
                     .is_named = true);
}

/* Each call makes a new frame, as another address in the same function would. */
static inline const struct stack *model_call(struct recording *model, const struct stack *caller,
                                             const char *name, uint32_t line)
{
    struct frame *frame =
        MODEL_ADD(model->frames, struct frame, .index = model->frames->len,
                  .function = model_function(model, name), .file = "host.c", .line = line);
    return MODEL_ADD(model->stacks, struct stack, .index = model->stacks->len,
                     .depth = caller ? caller->depth + 1 : 1, .caller = caller, .frame = frame);
}

/* `path` is names separated by spaces, root first. */
static inline const struct stack *model_stack(struct recording *model, const char *path)
{
    g_auto(GStrv) names = g_strsplit(path, " ", -1);
    const struct stack *stack = model_call(model, NULL, names[0], 1);
    for (char **name = names + 1; *name; name++)
        stack = model_call(model, stack, *name, 1);
    return stack;
}
