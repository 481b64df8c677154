/* Unwinds child processes from outside, and names the frames by each file's own symbol table. */
#include "tool/capture/process_space.h"

#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <gelf.h>
#include <glib/gstdio.h>
#include <gnu/libc-version.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <cmocka.h>

#define CHILD(name) CHILD_FOLDER "/unwind_child_" name
#define CALLERS "inner middle outer main "

enum {
    MODULES_MAX = 16,
    COPY_BYTES = 32 << 10
};

static struct {
    struct module_files *files;
    struct process_space *space;
    pid_t pid;
    bool is_contained;
    struct module_identity modules[MODULES_MAX];
    int fds[MODULES_MAX];
    uint32_t module_count;
    struct thread_registers registers;
    struct stack_copy stack;
} test;

static struct unwind_frame frames[STACK_MAX_FRAMES];
static struct unwind_trace trace = {.frames = frames, .capacity = STACK_MAX_FRAMES};

static uint32_t module_remember(const struct module_identity *identity, int fd,
                                G_GNUC_UNUSED void *data)
{
    uint32_t id = ++test.module_count;
    assert_in_range(id, 1, MODULES_MAX - 1);
    test.modules[id] = *identity;
    test.modules[id].path = g_intern_string(identity->path);
    test.fds[id] = fd;
    return id;
}

static int test_start(G_GNUC_UNUSED void **state)
{
    memset(&test, 0, sizeof test);
    test.files = module_files_new(module_remember, NULL);
    return 0;
}

static void child_end(void)
{
    if (test.pid > 0) {
        kill(test.pid, SIGKILL);
        waitpid(test.pid, NULL, 0);
    }
    test.pid = 0;
}

static int test_end(G_GNUC_UNUSED void **state)
{
    child_end();
    g_clear_pointer(&test.space, process_space_free);
    module_files_free(test.files);
    return 0;
}

/* Makes the path of the static child lead to the dynamic one, for this process alone. */
static bool namespace_enter(void)
{
    return unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0 &&
           mount(CHILD("dynamic"), CHILD("static"), NULL, MS_BIND, NULL) == 0;
}

static void child_prepare(G_GNUC_UNUSED void *data)
{
    if (test.is_contained && !namespace_enter())
        _exit(1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static void child_start(const char *program, const char *mode)
{
    child_end();
    const char *arguments[] = {program, mode, NULL};
    const char *environment[] = {"GODEBUG=asyncpreemptoff=1", "LD_LIBRARY_PATH=" CHILD_FOLDER,
                                 NULL};
    int out;
    assert_true(g_spawn_async_with_pipes(NULL, (char **)arguments, (char **)environment,
                                         G_SPAWN_DO_NOT_REAP_CHILD, child_prepare, NULL, &test.pid,
                                         NULL, &out, NULL, NULL));
    uint64_t flag;
    assert_int_equal(read(out, &flag, sizeof flag), sizeof flag);
    close(out);
    for (uint64_t is_ready = 0; !is_ready; g_usleep(1000))
        assert_int_equal(process_memory_read(test.pid, &is_ready, flag, sizeof flag), sizeof flag);
    g_clear_pointer(&test.space, process_space_free);
    test.space = process_space_new(test.files, test.pid);
}

/* Takes the registers and the top of the stack, as a perf sample would. */
static void child_sample(void)
{
    static uint8_t bytes[COPY_BYTES];
    struct user_regs_struct user;
    assert_int_equal(ptrace(PTRACE_SEIZE, test.pid, NULL, NULL), 0);
    assert_int_equal(ptrace(PTRACE_INTERRUPT, test.pid, NULL, NULL), 0);
    assert_int_equal(waitpid(test.pid, NULL, 0), test.pid);
    assert_int_equal(
        ptrace(PTRACE_GETREGSET, test.pid, NT_PRSTATUS, &(struct iovec){&user, sizeof user}), 0);
#if defined(__x86_64__)
    test.registers = (struct thread_registers){
        user.rip,
        {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi, user.rbp, user.rsp, user.r8,
         user.r9, user.r10, user.r11, user.r12, user.r13, user.r14, user.r15}};
#else
    test.registers.pc = user.pc;
    memcpy(test.registers.general, &user, sizeof test.registers.general);
#endif
    uint64_t sp = test.registers.general[ARCH_SP];
    test.stack = (struct stack_copy){sp, bytes,
                                     process_memory_read(test.pid, bytes, sp, sizeof bytes), false};
    assert_int_equal(ptrace(PTRACE_DETACH, test.pid, NULL, NULL), 0);
}

static void name_append(GString *names, frame_t frame)
{
    Elf *elf =
        frame_module(frame) ? elf_begin(test.fds[frame_module(frame)], ELF_C_READ, NULL) : NULL;
    const char *name = "?";
    for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
        GElf_Shdr header;
        GElf_Sym symbol;
        Elf_Data *data = gelf_getshdr(section, &header)->sh_type == SHT_SYMTAB
                             ? elf_getdata(section, NULL)
                             : NULL;
        for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
            if (GELF_ST_TYPE(symbol.st_info) == STT_FUNC &&
                frame_address(frame) - symbol.st_value < symbol.st_size)
                name = elf_strptr(elf, header.sh_link, symbol.st_name);
        }
    }
    g_string_append_printf(names, "%s ", name);
    elf_end(elf);
}

static void trace_expect(const char *part, enum stack_end end)
{
    g_autoptr(GString) names = g_string_new(NULL);
    for (size_t i = 0; i < trace.count; i++)
        name_append(names, frames[i].frame);
    if (!strstr(names->str, part) || trace.end != end)
        fail_msg("wanted '%s' and end %d, got '%s' and end %d", part, end, names->str, trace.end);
}

static void sample_unwind(void)
{
    process_space_unwind(test.space, &test.registers, &test.stack, &trace);
}

/* The child is dead by the time of the walk, so only the copy can have been read. */
static void running_expect(const char *program, const char *mode, const char *part,
                           enum stack_end end)
{
    child_start(program, mode);
    assert_true(process_space_refresh(test.space, NULL));
    child_sample();
    child_end();
    assert_false(process_space_refresh(test.space, NULL));
    sample_unwind();
    trace_expect(part, end);
}

static void blocked_expect(const char *program, const char *mode, const char *part,
                           enum stack_end end)
{
    child_start(program, mode);
    assert_true(process_space_refresh(test.space, NULL));
    g_autofree char *path = g_strdup_printf("/proc/%d/syscall", test.pid);
    for (;; g_usleep(1000)) {
        g_autofree char *text = NULL;
        assert_true(g_file_get_contents(path, &text, NULL, NULL));
        g_auto(GStrv) words = g_strsplit(text, " ", 0);
        if (g_strv_length(words) != 9)
            continue;
        process_space_unwind_blocked(test.space, g_ascii_strtoull(words[8], NULL, 0) - 1,
                                     g_ascii_strtoull(words[7], NULL, 0),
                                     &(struct stack_copy){.may_read_process = true}, &trace);
        trace_expect(part, end);
        return;
    }
}

static void unwinds_dynamic_and_static_programs(G_GNUC_UNUSED void **state)
{
    const char *programs[] = {CHILD("dynamic"), CHILD("static"), CHILD("framed")};
    for (size_t i = 0; i < G_N_ELEMENTS(programs); i++) {
        running_expect(programs[i], "spin", "spin " CALLERS, STACK_COMPLETE);
        blocked_expect(programs[i], "block", CALLERS, STACK_COMPLETE);
    }
}

static void crosses_generated_code(G_GNUC_UNUSED void **state)
{
    running_expect(CHILD("dynamic"), "jit", "spin ? " CALLERS, STACK_COMPLETE);
    assert_int_equal(frame_module(frames[1].frame), FRAME_MODULE_NONE);
}

static void unwinds_go(G_GNUC_UNUSED void **state)
{
    if (!g_file_test(CHILD("go"), G_FILE_TEST_EXISTS))
        skip();
    running_expect(CHILD("go"), "spin", "main.spin main.inner main.outer main.main runtime.main ",
                   STACK_COMPLETE);
    blocked_expect(CHILD("go"), "block", "main.inner main.outer main.main runtime.main ",
                   STACK_COMPLETE);
}

/* The caller of main() is in musl, which has no unwind data. */
static void unwinds_a_musl_program_up_to_its_libc(G_GNUC_UNUSED void **state)
{
    if (!g_file_test(CHILD("musl"), G_FILE_TEST_EXISTS))
        skip();
    running_expect(CHILD("musl"), "spin", "spin " CALLERS, STACK_NO_RULE);
    blocked_expect(CHILD("musl"), "block", "? " CALLERS, STACK_NO_RULE);
    blocked_expect(CHILD("musl"), "stale", "? " CALLERS, STACK_NO_RULE);
    assert_int_equal(trace.count, 6);
    blocked_expect(CHILD("musl_static"), "stale", CALLERS, STACK_NO_RULE);
    assert_int_equal(trace.count, 6);
}

/* Most samples fall in the vDSO, at any instruction of it. */
static void unwinds_the_vdso(G_GNUC_UNUSED void **state)
{
    child_start(CHILD("dynamic"), "clock");
    assert_true(process_space_refresh(test.space, NULL));
    for (size_t count = 0, tries = 0; count < 20; tries++) {
        assert_in_range(tries, 0, 20000);
        g_usleep(200);
        child_sample();
        sample_unwind();
        trace_expect(CALLERS, STACK_COMPLETE);
        count += g_strcmp0(test.modules[frame_module(frames[0].frame)].path, "[vdso]") == 0;
    }
}

static void reads_past_the_copy_only_if_allowed(G_GNUC_UNUSED void **state)
{
    child_start(CHILD("dynamic"), "spin");
    assert_true(process_space_refresh(test.space, NULL));
    child_sample();
    test.stack.size_bytes = 1024;
    sample_unwind();
    trace_expect("spin inner middle ", STACK_UNREADABLE);
    test.stack.may_read_process = true;
    sample_unwind();
    trace_expect(CALLERS, STACK_COMPLETE);
}

static void processes_share_modules(G_GNUC_UNUSED void **state)
{
    running_expect(CHILD("dynamic"), "spin", CALLERS, STACK_COMPLETE);
    uint32_t count = test.module_count;
    running_expect(CHILD("dynamic"), "spin", CALLERS, STACK_COMPLETE);
    assert_int_equal(test.module_count, count);

    const struct module_identity *program = &test.modules[frame_module(frames[0].frame)];
    Elf *elf = elf_begin(test.fds[frame_module(frames[0].frame)], ELF_C_READ, NULL);
    const void *build_id;
    assert_true(g_str_has_suffix(program->path, "/unwind_child_dynamic"));
    assert_int_equal(dwelf_elf_gnu_build_id(elf, &build_id), program->build_id_bytes);
    assert_memory_equal(build_id, program->build_id, program->build_id_bytes);
    elf_end(elf);
}

static void a_mapping_replaces_what_it_overlaps_in_one_space(G_GNUC_UNUSED void **state)
{
    running_expect(CHILD("dynamic"), "spin", CALLERS, STACK_COMPLETE);
    struct process_space *child = process_space_fork(test.space, 0);
    uint64_t pc = test.registers.pc;
    assert_false(
        process_space_map(test.space, &(struct mapping){pc + 1, pc + 2, .path = "//anon"}));
    sample_unwind();
    trace_expect("spin " CALLERS, STACK_COMPLETE);
    assert_false(process_space_map(test.space, &(struct mapping){pc, pc + 1, .path = "//anon"}));
    sample_unwind();
    assert_int_equal(frames[0].frame, frame_make(FRAME_MODULE_NONE, pc));
    process_space_unwind(child, &test.registers, &test.stack, &trace);
    trace_expect("spin " CALLERS, STACK_COMPLETE);
    process_space_free(child);
}

static void file_copy(const char *from, const char *to)
{
    g_autofree char *bytes = NULL;
    size_t size_bytes;
    assert_true(g_file_get_contents(from, &bytes, &size_bytes, NULL));
    assert_true(g_file_set_contents_full(to, bytes, (gssize)size_bytes,
                                         G_FILE_SET_CONTENTS_CONSISTENT, 0700, NULL));
}

static void a_replaced_program_is_still_read(G_GNUC_UNUSED void **state)
{
    file_copy(CHILD("dynamic"), CHILD("replaced"));
    child_start(CHILD("replaced"), "spin");
    file_copy(CHILD("static"), CHILD("replaced"));
    assert_true(process_space_refresh(test.space, NULL));
    child_sample();
    sample_unwind();
    trace_expect("spin " CALLERS, STACK_COMPLETE);
    assert_true(g_str_has_suffix(test.modules[frame_module(frames[0].frame)].path, "_replaced"));
    g_unlink(CHILD("replaced"));
}

static void reads_files_in_another_mount_namespace(G_GNUC_UNUSED void **state)
{
    int status = 0;
    pid_t trial = fork();
    if (trial == 0)
        _exit(!namespace_enter());
    assert_int_equal(waitpid(trial, &status, 0), trial);
    if (status != 0)
        skip();
    test.is_contained = true;
    running_expect(CHILD("static"), "spin", "spin " CALLERS, STACK_COMPLETE);
    assert_true(g_str_has_suffix(test.modules[frame_module(frames[0].frame)].path, "_static"));
    assert_int_equal(test.module_count, 2); /* with libc, so it was the dynamic one */
}

/* Without the privilege for map_files, it is copied from the process. */
static void a_deleted_library_is_still_read(G_GNUC_UNUSED void **state)
{
    Dl_info libc;
    assert_true(dladdr(gnu_get_libc_version(), &libc));
    file_copy(libc.dli_fname, CHILD_FOLDER "/libc.so.6");
    child_start(CHILD("dynamic"), "spin");
    assert_int_equal(g_unlink(CHILD_FOLDER "/libc.so.6"), 0);
    assert_true(process_space_refresh(test.space, NULL));
    child_sample();
    child_end();
    sample_unwind();
    trace_expect("spin " CALLERS, STACK_COMPLETE);
    assert_true(g_str_has_suffix(test.modules[2].path, "/unwind/libc.so.6"));
}

/* Maps a file as a -static link lays it out, for a process that has gone. */
static bool file_map(struct process_space *space, const char *path, uint64_t inode_error)
{
    struct stat status;
    assert_int_equal(stat(path, &status), 0);
    return process_space_map(space,
                             &(struct mapping){0x400000, 0x400000 + (uint64_t)status.st_size, 0,
                                               status.st_dev, status.st_ino + inode_error, path});
}

static void maps_a_file_only_by_its_inode(G_GNUC_UNUSED void **state)
{
    running_expect(CHILD("static"), "spin", CALLERS, STACK_COMPLETE);
    process_space_free(test.space);
    module_files_free(test.files);
    test.files = module_files_new(module_remember, NULL);
    test.space = process_space_new(test.files, 0);
    assert_false(file_map(test.space, CHILD("static"), 1));
    assert_false(file_map(test.space, "/dev/null", 0));
    assert_true(file_map(test.space, CHILD("static"), 0));
    sample_unwind();
    trace_expect("spin " CALLERS, STACK_COMPLETE);
}

static uint32_t module_one(G_GNUC_UNUSED const struct module_identity *identity,
                           G_GNUC_UNUSED int fd, G_GNUC_UNUSED void *data)
{
    return 1;
}

/* Damages the headers, or the later part with the unwind data, and cuts some files while open. */
static void survives_damaged_files(G_GNUC_UNUSED void **state)
{
    enum {
        ROUNDS = 200
    };
    running_expect(CHILD("static"), "spin", CALLERS, STACK_COMPLETE);
    g_autofree char *whole = NULL;
    size_t size;
    assert_true(g_file_get_contents(CHILD("static"), &whole, &size, NULL));
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    size_t complete_count = 0;
    for (int round = 0; round < ROUNDS; round++) {
        g_autofree char *bytes = g_memdup2(whole, size);
        for (int i = 0; i < (round % 2 ? 20 : 5000); i++)
            bytes[round % 2 ? g_rand_int_range(random, 0, 700)
                            : g_rand_int_range(random, (int)size / 2, (int)size)] =
                (char)g_rand_int(random);
        assert_true(g_file_set_contents_full(CHILD("damaged"), bytes, (gssize)size,
                                             G_FILE_SET_CONTENTS_NONE, 0600, NULL));
        struct module_files *files = module_files_new(module_one, NULL);
        struct process_space *space = process_space_new(files, 0);
        file_map(space, CHILD("damaged"), 0);
        if (round % 5 == 0)
            assert_int_equal(truncate(CHILD("damaged"), 100), 0);
        process_space_unwind(space, &test.registers, &test.stack, &trace);
        complete_count += trace.end == STACK_COMPLETE;
        process_space_free(space);
        module_files_free(files);
    }
    g_unlink(CHILD("damaged"));
    assert_in_range(complete_count, 1, ROUNDS - 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, test_start, test_end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(unwinds_dynamic_and_static_programs),
        TEST(crosses_generated_code),
        TEST(unwinds_go),
        TEST(unwinds_a_musl_program_up_to_its_libc),
        TEST(unwinds_the_vdso),
        TEST(reads_past_the_copy_only_if_allowed),
        TEST(processes_share_modules),
        TEST(a_mapping_replaces_what_it_overlaps_in_one_space),
        TEST(a_replaced_program_is_still_read),
        TEST(reads_files_in_another_mount_namespace),
        TEST(a_deleted_library_is_still_read),
        TEST(maps_a_file_only_by_its_inode),
        TEST(survives_damaged_files),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
