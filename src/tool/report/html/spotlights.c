#include "tool/report/html/spotlights.h"

static void step_clear(void *step)
{
    g_free(((struct spotlight_step *)step)->text);
}

static void spotlight_free(void *pointer)
{
    struct spotlight *spotlight = pointer;
    g_array_unref(spotlight->steps);
    g_free(spotlight->title);
    g_free(spotlight);
}

GPtrArray *spotlights_new(void)
{
    return g_ptr_array_new_with_free_func(spotlight_free);
}

struct spotlight *spotlights_add(GPtrArray *spotlights, const char *title, int64_t from_ns,
                                 int64_t to_ns)
{
    struct spotlight *spotlight = g_new(struct spotlight, 1);
    *spotlight = (struct spotlight){spotlights->len, g_strdup(title), from_ns, to_ns,
                                    g_array_new(false, false, sizeof(struct spotlight_step))};
    g_array_set_clear_func(spotlight->steps, step_clear);
    g_ptr_array_add(spotlights, spotlight);
    return spotlight;
}

void spotlight_add_step(struct spotlight *spotlight, const struct thread *thread, int64_t from_ns,
                        int64_t to_ns, const char *text)
{
    struct spotlight_step step = {thread, from_ns, to_ns, g_strdup(text)};
    g_array_append_val(spotlight->steps, step);
}

static void write_step(struct json *json, const struct spotlight_step *step)
{
    json_begin_object(json);
    json_put_uint(json, "thread", step->thread->index);
    json_put_int(json, "from_ns", step->from_ns);
    json_put_int(json, "to_ns", step->to_ns);
    json_put_string(json, "text", step->text);
    json_end_object(json);
}

void html_put_spotlights(struct json *json, const GPtrArray *spotlights)
{
    json_put_array(json, "spotlights");
    for (guint i = 0; i < spotlights->len; i++) {
        const struct spotlight *spotlight = spotlights->pdata[i];
        json_begin_object(json);
        json_put_string(json, "title", spotlight->title);
        json_put_int(json, "from_ns", spotlight->from_ns);
        json_put_int(json, "to_ns", spotlight->to_ns);
        json_put_array(json, "steps");
        for (guint step = 0; step < spotlight->steps->len; step++)
            write_step(json, &g_array_index(spotlight->steps, struct spotlight_step, step));
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}
