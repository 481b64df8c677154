/* Separate debug files are found in every documented place, and only the right build is used. */
#include "fixture.h"

#include "tool/symbols/debuginfod.h"

#include <arpa/inet.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

static struct span exported;

/* Leaves a stripped `app` and its `app.debug`. */
static struct module_identity split(const char *subject, const char *objcopy_options)
{
    subject_copy(subject, "app");
    exported = symbol_span("app", "exported");
    shell("objcopy --only-keep-debug --compress-debug-sections app app.debug;"
          "objcopy --strip-all %s app",
          objcopy_options);
    return identify("app");
}

static bool finds_dwarf(const struct module_identity *module)
{
    fixture_reset();
    return has_chain(module, exported, "exported;middle;inner");
}

static void install_by_build_id(const char *file, const char *id)
{
    shell("install -D %s symbols/.build-id/%.2s/%s.debug", file, id, id + 2);
    g_setenv("TACHO_DEBUG_PATH", "absent:: symbols/ ", TRUE);
}

static void test_by_build_id(void **state G_GNUC_UNUSED)
{
    struct module_identity module = split("c_gcc", "");
    const char *id = build_id_text("app");
    subject_copy("c_other_build", "other");
    install_by_build_id("other", id);
    assert_false(has_chain(&module, section_span("app", ".text"), "*inner"));
    install_by_build_id("app.debug", id);
    assert_true(finds_dwarf(&module));
    shell("rm app");
    assert_true(finds_dwarf(&module));
}

static void test_by_debuglink(void **state G_GNUC_UNUSED)
{
    struct module_identity module = split("c_gcc", "--add-gnu-debuglink=app.debug");
    assert_true(finds_dwarf(&module));
    shell("mkdir .debug; mv app.debug .debug; mkfifo app.debug");
    assert_true(finds_dwarf(&module));
    shell("mv .debug symbols");
    assert_false(finds_dwarf(&module));
    g_setenv("TACHO_DEBUG_PATH", "symbols", TRUE);
    assert_true(finds_dwarf(&module));
}

static void test_debuglink_without_build_id_checks_the_crc(void **state G_GNUC_UNUSED)
{
    struct module_identity module = split("c_no_build_id", "--add-gnu-debuglink=app.debug");
    assert_true(finds_dwarf(&module));
    shell("echo >> app.debug");
    assert_false(finds_dwarf(&module));
}

static void test_dwz_shared_file(void **state G_GNUC_UNUSED)
{
    require_program("dwz");
    struct module_identity module = subject_copy("cxx_gcc", "app");
    struct span text = section_span("app", ".text");
    const char *chain = "shop::checkout;*;shop::(anonymous namespace)::Till::ring";
    shell("cp app twin; dwz -m shared.debug -M shared.debug app twin");
    assert_true(has_chain(&module, text, chain));

    shell("mv shared.debug moved; mkfifo shared.debug");
    fixture_reset();
    assert_false(has_chain(&module, text, chain));
    assert_true(has_chain(&module, text, "shop::checkout"));

    install_by_build_id("moved", build_id_text("moved"));
    fixture_reset();
    assert_true(has_chain(&module, text, chain));
}

/* A debuginfod that answers its first request with app.debug. */
static void *serve_once(void *listener)
{
    int client = accept4(*(int *)listener, NULL, NULL, SOCK_CLOEXEC);
    char request[4096] = "";
    g_autofree char *body = NULL;
    gsize size_bytes = 0;
    if (read(client, request, sizeof request - 1) > 0 &&
        g_file_get_contents("app.debug", &body, &size_bytes, NULL)) {
        dprintf(client, "HTTP/1.0 200 OK\r\nContent-Length: %zu\r\n\r\n", size_bytes);
        send(client, body, size_bytes, MSG_NOSIGNAL);
    }
    close(client);
    return g_strdup(request);
}

static bool finds_dwarf_on_server(const struct module_identity *module, const char *cache)
{
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size_bytes = sizeof address;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, size_bytes), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size_bytes), 0);
    g_autofree char *url = g_strdup_printf("http://127.0.0.1:%d", ntohs(address.sin_port));
    g_autofree char *cache_path = g_canonicalize_filename(cache, NULL);
    g_setenv("DEBUGINFOD_URLS", url, TRUE);
    g_setenv("DEBUGINFOD_CACHE_PATH", cache_path, TRUE);
    g_setenv("no_proxy", "*", TRUE);
    debuginfod_allow_silence(60);

    pthread_t server;
    assert_int_equal(pthread_create(&server, NULL, serve_once, &listener), 0);
    bool found = finds_dwarf(module);
    g_unsetenv("DEBUGINFOD_URLS");
    shutdown(listener, SHUT_RDWR);
    g_autofree void *request = NULL;
    pthread_join(server, &request);
    close(listener);
    g_autofree char *expected = g_strdup_printf("GET /buildid/%s/debuginfo", build_id_text("app"));
    assert_true(g_str_has_prefix(request, expected));
    return found;
}

static void test_debuginfod(void **state G_GNUC_UNUSED)
{
    require(dlopen("libdebuginfod.so.1", RTLD_NOW) != NULL, "libdebuginfod1");
    struct module_identity module = split("c_gcc", "");
    assert_true(finds_dwarf_on_server(&module, "cache"));
    assert_false(finds_dwarf(&module));
    subject_copy("c_no_build_id", "app.debug");
    assert_false(finds_dwarf_on_server(&module, "other-cache"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        SYMBOLS_TEST(test_by_build_id),
        SYMBOLS_TEST(test_by_debuglink),
        SYMBOLS_TEST(test_debuglink_without_build_id_checks_the_crc),
        SYMBOLS_TEST(test_dwz_shared_file),
        SYMBOLS_TEST(test_debuginfod),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
