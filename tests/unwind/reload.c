/* Libraries that come and go get their own names and rules. */
#include "support.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

struct visit {
    void *address;
    frame_t frame;
    size_t depth;
    uintptr_t frame_bytes;
};

static void walk(void)
{
    unwind_from_here(&bounds, &trace);
    KEEP_FRAME();
}

/* Loads the file under one relative name, and walks through it from another directory. */
static struct visit plugin_visit(const char *file)
{
    assert_int_equal(chdir(PLUGIN_FOLDER), 0);
    unlink("current.so");
    assert_int_equal(symlink(file, "current.so"), 0);
    void *library = dlopen("./current.so", RTLD_NOW);
    assert_non_null(library);
    char path[PATH_MAX];
    assert_non_null(realpath(file, path));
    assert_int_equal(chdir("/"), 0);

    int (*call)(void (*)(void)) = dlsym(library, "plugin_call");
    call(walk);
    dlclose(library);
    assert_int_equal(trace.end, STACK_COMPLETE);
    assert_string_equal(identity_of(trace.frames[1].frame)->path, path);
    return (struct visit){call, trace.frames[1].frame, trace.count,
                          trace.frames[1].cfa - trace.frames[0].cfa};
}

static struct visit check_reload(const char *small_file, const char *large_file)
{
    struct visit small = plugin_visit(small_file);
    struct visit large = plugin_visit(large_file);
    assert_ptr_equal(small.address, large.address);
    assert_int_equal(small.depth, large.depth);
    assert_true(small.frame_bytes < large.frame_bytes);
    assert_int_not_equal(frame_module(small.frame), frame_module(large.frame));
    assert_int_equal(plugin_visit(small_file).frame, small.frame);
    return small;
}

static void tells_libraries_apart_by_build_id(void **state)
{
    (void)state;
    struct visit visit = check_reload("sha1_200.so", "sha1_400.so");
    assert_int_equal(identity_of(visit.frame)->build_id_bytes, 20);
    assert_int_equal(identity_of(visit.frame)->file_bytes, 0);
}

static void tells_libraries_apart_without_build_id(void **state)
{
    (void)state;
    struct stat status;
    const struct module_identity *identity =
        identity_of(check_reload("none_200.so", "none_400.so").frame);
    assert_int_equal(stat(identity->path, &status), 0);
    assert_int_equal(identity->build_id_bytes, 0);
    assert_int_equal(identity->file_bytes, status.st_size);
    assert_int_equal(identity->modified_unix_ns / 1000000000, status.st_mtime);
}

static void names_the_program(void **state)
{
    (void)state;
    char path[PATH_MAX];
    walk();
    assert_string_equal(identity_of(trace.frames[0].frame)->path, realpath("/proc/self/exe", path));
}

/* Constructors of libraries are called by the loader's entry code, as this is. */
static enum stack_end early_end = STACK_NO_RULE;

static void walk_before_main(void)
{
    unwinder_start(NULL);
    walk();
    early_end = trace.end;
}

__attribute__((section(".preinit_array"), used)) static void (*early)(void) = walk_before_main;

static void reaches_the_root_before_main(void **state)
{
    (void)state;
    assert_int_equal(early_end, STACK_COMPLETE);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(tells_libraries_apart_by_build_id),
        cmocka_unit_test(tells_libraries_apart_without_build_id),
        cmocka_unit_test(names_the_program),
        cmocka_unit_test(reaches_the_root_before_main),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
