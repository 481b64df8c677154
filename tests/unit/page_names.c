/* The names of a page take bounded room, however many and long they are. */
#include "tool/report/html/names.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

/* Of functions that differ only in their last part, with scopes that repeat `filler`. */
static char *names_written(unsigned count, const char *filler, unsigned repeats)
{
    struct flames *flames = flames_new();
    struct page_names *names = page_names_new();
    g_autoptr(GString) scopes = g_string_new(NULL);
    for (unsigned i = 0; i < repeats; i++)
        g_string_append(scopes, filler);
    for (unsigned i = 0; i < count; i++) {
        g_autofree char *text = g_strdup_printf("%s::step_%u", scopes->str, i);
        page_names_number(names, flames_name(flames, text, FLAME_PROGRAM));
    }
    char *written;
    size_t bytes;
    FILE *stream = open_memstream(&written, &bytes);
    struct json *json = json_new(stream, JSON_COMPACT);
    json_begin_object(json);
    page_names_write(names, json);
    json_end_object(json);
    json_finish(json);
    fclose(stream);
    page_names_free(names);
    flames_free(flames);
    return written;
}

/* In the page, a < is six bytes. */
static size_t bytes_in_page(const char *text)
{
    size_t bytes = 0;
    for (; *text; text++)
        bytes += *text == '<' ? 6 : 1;
    return bytes;
}

static void a_few_long_names_stay_whole(G_GNUC_UNUSED void **state)
{
    g_autofree char *written = names_written(100, "x", 2000);
    g_autofree char *scope = g_strnfill(2000, 'x');
    g_autofree char *last = g_strconcat(scope, "::step_99\"", NULL);
    assert_non_null(strstr(written, last));
}

static void many_long_names_give_up_their_scopes(G_GNUC_UNUSED void **state)
{
    g_autofree char *written = names_written(15000, "v<a>_", 56);
    assert_in_range(bytes_in_page(written), 0, 3500000);
    assert_non_null(strstr(written, "::step_14999\""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_long_names_stay_whole),
        cmocka_unit_test(many_long_names_give_up_their_scopes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
