"""The heap figures with other allocators, with plugins, and for memory that a program maps."""

import json
import re
from collections import Counter

import pytest
from flight import wait_until
from test_heap import MIB, figures, heap_of, notes
from test_unharmed_wrappers import build

LIBRARIES = {
    "glibc": "libc.so.6",
    "mimalloc": "libmimalloc.so.2",
    "tcmalloc": "libtcmalloc_minimal.so.4",
    "tbbmalloc": "libtbbmalloc_proxy.so.2",
    "jemalloc": "libjemalloc.so.2",
}
EXACT = "heap=on,heap_interval=16"
SIZE = 192
HEADERS = "#define _GNU_SOURCE 1\n#define KEPT __attribute__((noinline))\n" + "".join(
    f"#include <{name}.h>\n"
    for name in "assert dlfcn pthread stdio stdlib string sys/mman unistd".split()
)


def path_of(tacho, library):
    path = tacho.run_program("cc", f"-print-file-name={library}").stdout.strip()
    if path == library:
        pytest.skip(f"{library} is not installed; scripts/test installs it")
    return path


def compile_c(tacho, name, text, *flags):
    return build(tacho, name, HEADERS + text, "-fno-builtin", "-w", *flags)


def compile_cpp(tacho, name, text, *flags):
    text = f"{HEADERS}#include <new>\n{text}"
    return build(tacho, name, text, "-std=c++17", "-fno-builtin", "-w", *flags, compiler="c++")


def library_of(tacho, name, text, *flags):
    compiler = compile_cpp if name.endswith(".cpp") else compile_c
    return compiler(tacho, name, text, "-shared", "-fPIC", *flags)


def report_of(tacho, *command, settings=EXACT, **options):
    return heap_of(tacho, tacho.record(*command, settings=settings, **options))


def under(report, function, allocator="malloc"):
    """(allocated, live) by the function and whatever it calls."""
    rows = [
        row
        for row in report["heap"]
        if row["allocator"] == allocator
        and function in re.split(r"(?:\(.*?\))?;|\(.*\)$", row["stack"] or "")
    ]
    return tuple(sum(row[f"{side}_bytes"] for row in rows) for side in ("allocated", "live"))


def preloading(library, place):
    """The words before a command that put a library before or after Tacho's, or nowhere."""
    preload = {"before": f"{library}:$LD_PRELOAD", "after": f"$LD_PRELOAD:{library}"}
    return "sh", "-c", f'LD_PRELOAD={preload.get(place, "$LD_PRELOAD")} exec "$@"', "sh"


def allocators_of(report):
    return {row["allocator"] for row in report["allocators"]}


# The arguments of whatever a library exports, by the first pattern that matches its name. Each call
# asks for SIZE bytes.
ALLOCATIONS = {
    r"(\w+_)?posix_memalign": "&out, 64, 192",
    r"(mi_)?reallocarr": "&out, 3, 64",
    r"mi_dupenv_s": '&out, 0, "TEXT"',
    r"(\w+_)?(memalign|aligned_alloc)|_aligned_malloc": "64, 192",
    r"\w*(strdup|strndup|mbsdup)": "text, 1000",
    r"mi_wcsdup": "wide",
    r"\w*realpath": "path, 0",
    r"\w*(recalloc|reallocn|reallocarray)\w*": "old(), 3, 64, 64, 0",
    r"\w*(realloc|rezalloc)\w*": "old(), 192, 64, 0",
    r"\w*(calloc\w*|mallocn|new_n)": "3, 64, 64, 0",
    r"\w*((m|z|v|pv)alloc(_small|_aligned\w*|_skip\w*)?|alloc_new)|(mi|tc)_new\w*|_Zn[wa]m\w*": (
        "192, 64, 0"
    ),
}
RELEASES = {
    r"\w*(free|delete|deletearray)_sized?(_aligned)?|_Zd[la]Pvm\w*": "192, 64",
    r"(\w+_)?[cv]?free(_aligned)?|tc_delete\w*|_Zd[la]Pv\w*": "64, 0",
}
NO_ENTRY_POINT = r"_Z[A-Z0-9].*|__TBB.*|mi_register.*"


def arguments_of(name, table):
    if not re.fullmatch(NO_ENTRY_POINT, name):
        return next((it for pattern, it in table.items() if re.fullmatch(pattern, name)), None)


def exports_of(tacho, allocator):
    if allocator == "glibc":
        names = "malloc calloc realloc memalign valloc pvalloc free".split()
        others = "reallocarray aligned_alloc posix_memalign strdup strndup".split()
        return [*names, *(f"__libc_{name}" for name in names), *others]
    files = [LIBRARIES[allocator], *["libtbbmalloc.so.2"] * (allocator == "tbbmalloc")]
    listed = tacho.run_program("nm", "-D", "--defined-only", *(path_of(tacho, it) for it in files))
    return re.findall(r" [TW] (\w+)", listed.stdout)


ENTRY_POINTS = """
char text[192], path[192];
unsigned short wide[96];
KEPT void *old(void) { return calloc(1, 64); }
#define CALL(name, ...) ((void *(*)())name##_)(__VA_ARGS__)
#define ENTRY(name) extern char name##_[] __asm__(#name) __attribute__((weak));
#define KEEP(name, ...) ENTRY(name) KEPT void via_##name(void) { \\
        void *out = strstr(#name, "realloc") && strstr(#__VA_ARGS__, "&out") ? old() : 0; \\
        assert(CALL(name, __VA_ARGS__) || out); }
#define DROP(name, block, ...) ENTRY(name) KEPT void via_##name(void) { \\
        CALL(name, block, __VA_ARGS__); }
ENTRY(mi_heap_get_backing)
static void prepare(const char *long_path) {
    memset(text, 'x', 191);
    memset(wide, 'x', 190);
    strcpy(path, long_path);
}
"""


def entry_points_program(names):
    lines = []
    for name in names:
        if arguments := arguments_of(name, ALLOCATIONS):
            heap = "CALL(mi_heap_get_backing), " * name.startswith("mi_heap_")
            lines.append(f"KEEP({name}, {heap}{arguments})")
        else:
            block = "aligned_alloc(64, 192)" if "align" in name else "malloc(192)"
            lines.append(f"DROP({name}, {block}, {arguments_of(name, RELEASES)})")
    calls = "".join(f"via_{name}();" for name in names)
    main = f"int main(int argc, char **argv) {{ prepare(argv[1]); {calls} }}"
    return "\n".join([ENTRY_POINTS, *lines, main])


@pytest.mark.parametrize(
    ("allocator", "place"),
    [("glibc", "linked")]
    + [(name, place) for name in list(LIBRARIES)[1:] for place in ("linked", "before", "after")],
)
def test_every_entry_point_counts_once_and_every_free_is_seen(tacho, allocator, place):
    library = path_of(tacho, LIBRARIES[allocator])
    exports = exports_of(tacho, allocator)
    allocating = [name for name in exports if arguments_of(name, ALLOCATIONS)]
    freeing = [name for name in exports if name not in allocating and arguments_of(name, RELEASES)]
    assert len(allocating) > 10 and len(freeing) > 1
    flags = ("-Wl,--no-as-needed", library) * (place == "linked")
    program = compile_c(tacho, "entries.c", entry_points_program(allocating + freeing), *flags)
    path = tacho.work_dir.resolve() / "x"
    path = path.with_name("x" * (SIZE - len(str(path))))
    path.touch()
    report = report_of(tacho, *preloading(library, place), program, path, env={"TEXT": "x" * 191})

    expected = {name: (SIZE, SIZE) for name in allocating} | {name: (SIZE, 0) for name in freeing}
    assert {name: figures(report, f"via_{name}") for name in expected} | {
        name: under(report, f"via_{name}") for name in ("strdup", "strndup") if name in expected
    } == expected
    reallocating = [name for name in allocating if re.search("re[cz]?alloc", name)]
    assert figures(report, "old") == (64 * len(reallocating), 0)
    assert allocators_of(report) == {"malloc"} and "heap" not in notes(report)


OPERATORS = """
struct alignas(256) Aligned { char bytes[1024]; };
void *volatile last;
int handled;
KEPT void keep() {
    last = new char[1024];
    last = new (std::nothrow) char[1024];
    last = new Aligned;
    last = new (std::nothrow) Aligned[1];
}
KEPT void drop() {
    delete[] (char *)(last = new char[1024]);
    delete (Aligned *)(last = new Aligned);
}
KEPT void fail() {
    volatile size_t too_much = 1UL << 60;
    std::set_new_handler([] { if (++handled == 2) std::set_new_handler(nullptr); });
    try { last = operator new(too_much); } catch (std::bad_alloc &) { printf("caught "); }
    printf("%d %d\\n", handled, operator new(too_much, std::nothrow) == nullptr);
}
extern "C" int run(int fails) { keep(); drop(); if (fails) fail(); return 0; }
"""
RUN = "int main(int argc, char **argv) { return run(argc > 1); }"
LOAD = """int main(int argc, char **argv) {
    return ((int (*)(int))dlsym(dlopen(argv[1], RTLD_LAZY | RTLD_LOCAL), "run"))(argc > 2); }"""


def operators_check(tacho, *command, **options):
    plain = tacho.run_program(*command, **options)
    ran = tacho("run", "-q", "--set", EXACT, "-o", "r.tacho", "--", *command, **options)
    assert ran.stdout == plain.stdout
    report = heap_of(tacho, "r.tacho")
    assert (under(report, "keep"), under(report, "drop")) == ((4096, 4096), (2048, 0))
    assert under(report, "fail")[0] < MIB
    return ran.stdout


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_new_and_its_failures_are_as_without_tacho(tacho, allocator):
    library = path_of(tacho, LIBRARIES[allocator])
    program = compile_cpp(tacho, "new.cpp", OPERATORS + RUN, "-Wl,--no-as-needed", library)
    # Debian builds mimalloc as C, so it aborts where it should throw.
    fails = ["fails"] * (allocator != "mimalloc")
    assert operators_check(tacho, program, *fails) == "caught 2 1\n" * len(fails)


def test_an_exception_passes_through_mimalloc(tacho):
    text = """extern "C" void *mi_new(size_t), *mi_new_n(size_t, size_t);
        extern "C" void mi_register_error(void (*)(int, void *), void *);
        KEPT void in_handler(int, void *) { assert(malloc(3000)); throw std::bad_alloc(); }
        int main() {
            mi_register_error(in_handler, nullptr);
            try { mi_new(1UL << 60); } catch (std::bad_alloc &) { printf("caught "); }
            try { mi_new_n(1UL << 58, 4); } catch (std::bad_alloc &) { printf("caught"); }
            return run(0);
        }"""
    # Built as C, it never throws by itself, so its handler of errors does.
    libraries = ("-Wl,--no-as-needed", path_of(tacho, LIBRARIES["mimalloc"]))
    program = compile_cpp(tacho, "throws.cpp", OPERATORS + text, *libraries)
    assert operators_check(tacho, program) == "caught caught"
    assert figures(heap_of(tacho, "r.tacho"), "in_handler") == (6000, 6000)


# What mimalloc 3 adds, which Debian lacks, with the arguments of its header.
MIMALLOC_3 = {
    "192, 0": "umalloc umalloc_small uzalloc_small",
    "192, 64, 0": "umalloc_aligned uzalloc_aligned",
    "3, 64, 0": "ucalloc",
    "old(), 192, 0, 0": "urealloc",
    "0, 192": "heap_zalloc_small theap_malloc theap_malloc_small theap_zalloc theap_zalloc_small",
    "0, 192, 64": "theap_malloc_aligned",
    "0, 3, 64": "theap_calloc",
    "0, old(), 192": "theap_realloc",
}


def test_the_entry_points_of_mimalloc_3_count(tacho):
    calls = {f"mi_{name}": it for it, names in MIMALLOC_3.items() for name in names.split()}
    frees = ["mi_ufree", "mi_free_small"]
    stand_in = "char pool[1 << 16], *next = pool; int mi_version(void) { return 340; }" + "".join(
        f"void *{name}(void) {{ return next += 256; }}" for name in [*calls, *frees]
    )
    library = library_of(tacho, "libmimalloc.so.c", stand_in, "-fno-ipa-icf")
    lines = [f"KEEP({name}, {arguments})" for name, arguments in calls.items()]
    lines += [f"DROP({name}, CALL(mi_umalloc, 192, 0), 0)" for name in frees]
    main = "int main(void) {" + "".join(f"via_{name}();" for name in [*calls, *frees]) + "}"
    text = "\n".join([ENTRY_POINTS, *lines, main])
    report = report_of(tacho, compile_c(tacho, "three.c", text, "-Wl,--no-as-needed", library))
    expected = {name: (SIZE, SIZE) for name in calls} | {name: (SIZE, 0) for name in frees}
    assert {name: figures(report, f"via_{name}") for name in expected} == expected
    assert figures(report, "old") == (128, 0)


@pytest.mark.parametrize("runtime", ["libstdc++.so.6", "libc++.so.1"])
@pytest.mark.parametrize("allocator", ["glibc", "mimalloc"])
def test_a_c_program_may_load_a_cpp_plugin(tacho, allocator, runtime):
    libraries = [
        path_of(tacho, runtime),
        *[path_of(tacho, "libc++abi.so.1")] * ("libc+" in runtime),
    ]
    flags = ("-nodefaultlibs", *libraries, "-lc", "-lgcc_s")
    plugin = library_of(tacho, "plugin.so.cpp", OPERATORS, *flags)
    program = compile_c(tacho, "load.c", LOAD)
    env = {"LD_PRELOAD": path_of(tacho, LIBRARIES[allocator])} if allocator != "glibc" else {}
    operators_check(tacho, program, plugin, *["fails"] * (allocator == "glibc"), env=env)


def test_a_program_keeps_its_own_operator_new(tacho):
    own = """int calls;
        void *operator new[](size_t size) { calls++; return malloc(size); }
        void operator delete[](void *block) noexcept { calls++; free(block); }
        int main() { run(0); printf("%d", calls); }"""
    flags = ("-Wl,--no-as-needed", path_of(tacho, LIBRARIES["tcmalloc"]))
    assert operators_check(tacho, compile_cpp(tacho, "own.cpp", OPERATORS + own, *flags)) == "3"


def test_destroying_a_heap_of_mimalloc_frees_its_blocks(tacho):
    text = """void *mi_heap_new(), *mi_heap_malloc(), *mi_heap_malloc_aligned();
        KEPT void fill(void *heap) {
            for (int i = 0; i < 100; i++)
                mi_heap_malloc(heap, 1000L), mi_heap_malloc_aligned(heap, 3000L, 2048L);
            mi_heap_malloc(heap, 40000000L);
        }
        int main(void) {
            void *heap = mi_heap_new();
            fill(heap), fill(mi_heap_new());
            mi_heap_destroy(heap);
        }"""
    program = compile_c(tacho, "destroy.c", text, path_of(tacho, LIBRARIES["mimalloc"]))
    assert figures(report_of(tacho, program), "fill") == (80_800_000, 40_400_000)


PLUGIN = """
void *(*const allocate)(size_t) = malloc, *(*volatile through)(size_t) = malloc;
void dependency_consume(void *block), *dependency_leak(void);
__attribute__((constructor)) KEPT void plugin_start(void) { assert(malloc(1000)); }
KEPT void plugin_leak(void) { assert(calloc(1, 2000) && through(2000) && dependency_leak()); }
KEPT void plugin_map(void) { assert(mmap(0, 65536, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)); }
void plugin_consume(void *first, void *second) { free(first), dependency_consume(second); }
"""
DEPENDENCY = """
void dependency_consume(void *block) { free(realloc(block, 5000)); }
KEPT void *dependency_leak(void) { void *block = malloc(3000); assert(block); return block; }
"""
PLUGIN_HOST = """
#define CALL(name, ...) ((void (*)())dlsym(plugin, #name))(__VA_ARGS__)
void *plugin;
int tacho_set(const char *) __attribute__((weak));
KEPT void host_send(void) { CALL(plugin_consume, malloc(500), malloc(500)); }
int main(int argc, char **argv) {
    assert(plugin = dlopen("plugin.so", atoi(argv[1]) | RTLD_DEEPBIND));
    if (argc > 2) CALL(plugin_consume, 0L, 0L), assert(tacho_set("heap=on") == 0);
    CALL(plugin_leak), CALL(plugin_map);
    if (!getenv("KEEPS")) host_send();
}
"""
ORIGIN = "-Wl,-rpath,$ORIGIN"


def plugin_host(tacho, *flags):
    library_of(tacho, "libdependency.so.c", DEPENDENCY, *flags)
    library_of(tacho, "plugin.so.c", PLUGIN, *flags, "-L.", "-ldependency", ORIGIN)
    return compile_c(tacho, "host.c", PLUGIN_HOST, ORIGIN)


@pytest.mark.parametrize("is_late", [False, True], ids=["from-the-start", "switched-on"])
@pytest.mark.parametrize("flags", ["-Wl,-z,lazy", "-Wl,-z,now,-z,relro -fno-plt"])
def test_a_plugin_with_deep_binding_is_followed(tacho, flags, is_late):
    command = (plugin_host(tacho, *flags.split()), 1, *["late"] * is_late)
    report = report_of(tacho, *command, settings=EXACT + ",heap=off" * is_late)
    assert figures(report, "host_send") == (1000, 0)
    assert figures(report, "plugin_start") == ((0, 0) if is_late else (1000, 1000))
    assert figures(report, "plugin_leak") == (4000, 4000)
    assert figures(report, "dependency_leak") == (3000, 3000)
    assert figures(report, "plugin_map", "mmap") == (65536, 65536)
    assert "heap figures" not in notes(report)


def test_a_plugin_with_deep_binding_keeps_its_allocator(tacho):
    plugin = library_of(tacho, "deep.so.c", "KEPT void take(void **to) { *to = malloc(1000); }")
    text = """_Bool mi_is_in_heap_region(void *);
        int main(int argc, char **argv) {
            void *block;
            ((void (*)())dlsym(dlopen(argv[1], RTLD_NOW | RTLD_DEEPBIND), "take"))(&block);
            return mi_is_in_heap_region(block) || !mi_is_in_heap_region(malloc(1000));
        }"""
    program = compile_c(tacho, "deep.c", text, path_of(tacho, LIBRARIES["mimalloc"]))
    assert figures(report_of(tacho, program, plugin), "take") == (1000, 1000)


def test_no_page_gains_a_right_and_no_name_appears(tacho):
    text = """int main(void) {
        printf("%p %p\\n", dlsym(RTLD_DEFAULT, "tc_malloc"), dlsym(RTLD_DEFAULT, "mallctl"));
        FILE *maps = fopen("/proc/self/maps", "r");
        unsigned long start, end;
        for (char line[999], rights[5]; fgets(line, sizeof line, maps);)
            if (sscanf(line, "%lx-%lx %4s", &start, &end, rights) && strstr(line, "/lib"))
                for (; start < end && !strstr(line, "tacho"); start += getpagesize())
                    printf("%s%s", rights, strrchr(line, '/'));
    }"""
    flags = ("-Wl,--no-as-needed", path_of(tacho, LIBRARIES["mimalloc"]))
    program = compile_c(tacho, "rights.c", text, *flags)
    plain = tacho.run_program(program).stdout.splitlines()
    ran = tacho("exec", "--set", "heap=on", "--", program).stdout.splitlines()
    assert len(plain) > 100 and sorted(ran) == sorted(plain)


MAPPINGS = """
#define M (1L << 20)
#define MAP(at, size, rights, flags) \\
    ({ char *p = mmap(at, size, rights, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0); \\
       assert(p != MAP_FAILED); p; })
#define OK(call) assert((long)(call) != -1)
char *at;
KEPT void whole(void) { MAP(0, M - 1, 3, 0); OK(munmap(MAP(0, 2 * M, 3, 0), 2 * M)); }
KEPT void parts(void) { at = MAP(0, 16 * M, 3, 0); }
KEPT void covered(void) { at = MAP(0, 8 * M, 3, 0); }
KEPT void cover(void) { MAP(at + M, 2 * M, 3, MAP_FIXED); }
KEPT void reserve(void) { at = MAP(0, 64L << 30, PROT_NONE, MAP_NORESERVE); }
KEPT void commit(void) { OK(mprotect(at, 4 * M, 3)); OK(mprotect(at + 2 * M, 4 * M, 1)); }
KEPT void small(void) { at = MAP(0, M, 3, 0); }
KEPT void grow(void) { OK(at = mremap(at, M, 5 * M, MREMAP_MAYMOVE)); }
KEPT void file(void) {
    int descriptor = memfd_create("file", 0);
    char *view = mmap(0, M, 0, MAP_SHARED, descriptor, 0);
    OK(mprotect(view, M, 3)), OK(mremap(view, M, 2 * M, MREMAP_MAYMOVE));
    OK(mmap(at + 4 * M, M, 3, MAP_SHARED | MAP_FIXED, descriptor, 0));
}
KEPT void failures(void) {
    assert(mmap(0, 1L << 60, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED);
    assert(munmap(at + 1, M) == -1 && mremap(at, M, 1L << 60, MREMAP_MAYMOVE) == MAP_FAILED);
}
KEPT void shared(void) { OK(mmap64(0, M, 3, MAP_SHARED | MAP_ANONYMOUS, -1, 0)); }
KEPT void blocks(void) { for (int i = 0; i < 4; i++) assert(malloc(100 * M)); }
int main(void) {
    whole(), parts();
    munmap(at, M), munmap(at + 15 * M, M), munmap(at + 4 * M, 2 * M), munmap(at + 5 * M, 2 * M);
    covered(), cover(), file(), MAP(at + 7 * M, M, PROT_NONE, MAP_FIXED);
    reserve(), commit(), mprotect(at + 3 * M, 2 * M, PROT_NONE);
    small(), grow(), failures(), shared(), blocks();
}
"""
MAPPED_MIB = {
    "whole": (3, 1),
    "parts": (16, 11),
    "covered": (8, 4),
    "cover": (2, 2),
    "commit": (6, 4),
    "small": (1, 0),
    "grow": (5, 5),
    "shared": (1, 1),
}


@pytest.mark.parametrize("allocator", LIBRARIES)
def test_mappings_count_by_the_page_and_apart_from_malloc(tacho, allocator):
    flags = ("-Wl,--no-as-needed", path_of(tacho, LIBRARIES[allocator]))
    recording = tacho.record(compile_c(tacho, "maps.c", MAPPINGS, *flags), settings="heap=on")
    for window in [], ["--from", "0"]:
        report = heap_of(tacho, recording, *window)
        mapped = {
            row["stack"].split(";")[-1]: figures(report, row["stack"].split(";")[-1], "mmap")
            for row in report["heap"]
            if row["allocator"] == "mmap"
        }
        assert mapped == {name: (a * MIB, b * MIB) for name, (a, b) in MAPPED_MIB.items()}
        assert figures(report, "blocks") == (400 * MIB, 400 * MIB)


# The program keeps its own account of each page, and prints the bytes with any right.
SHUFFLE = """
enum { PAGES = 512, THREADS = 4 };
long page;
_Atomic long live;
KEPT void *shuffle(void *seed) {
    enum { FREE, RESERVED, USED } states[PAGES] = {0};
    int flags = MAP_PRIVATE | MAP_ANONYMOUS;
    char *base = mmap(0, PAGES * page, PROT_NONE, flags, -1, 0);
    for (int step = 0; step < 1500; step++) {
        int first = rand_r(&seed) % PAGES, count = 1 + rand_r(&seed) % 24, kind = rand_r(&seed) % 4;
        count = count < PAGES - first ? count : PAGES - first;
        if (kind < 2) mmap(base + first * page, count * page, kind * 3, flags | MAP_FIXED, -1, 0);
        else mprotect(base + first * page, count * page, kind % 2 * 3);
        while (count-- > 0) states[first++] = kind % 2 ? USED : RESERVED;
        /* The threads get each other's addresses. */
        char *brief = mmap(0, page, 3, flags, -1, 0);
        if (step % 4) munmap(brief, page); else live += page;
    }
    for (int i = 0; i < PAGES; i++) live += states[i] == USED ? page : 0;
}
int main(void) {
    pthread_t threads[THREADS];
    page = getpagesize();
    for (long i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, shuffle, (void *)i + 1);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
    printf("%ld", live);
}
"""


def test_random_mappings_on_several_threads_add_up(tacho):
    program = compile_c(tacho, "shuffle.c", SHUFFLE)
    ran = tacho("run", "-q", "--set", "heap=on", "-o", "r.tacho", "--", program)
    assert figures(heap_of(tacho, "r.tacho"), "shuffle", "mmap")[1] == int(ran.stdout) > 0


def firefox_allocations(tacho, recording):
    """The times and weights of allocations, and the bytes that the viewer takes as retained."""
    tacho("export", recording, "--format", "firefox", "-o", "heap.json")
    threads = json.loads((tacho.work_dir / "heap.json").read_text())["threads"]
    [table] = [thread["nativeAllocations"] for thread in threads if "nativeAllocations" in thread]
    allocations, live = [], {}
    for time, address, weight in zip(table["time"], table["memoryAddress"], table["weight"]):
        if weight < 0:
            assert live.pop(address) == -weight
        else:
            allocations.append((time, weight))
            live[address] = weight
    return allocations, sum(live.values())


@pytest.mark.parametrize("text", [MAPPINGS, SHUFFLE], ids=["cases", "random"])
def test_the_firefox_profiler_gets_each_mapped_page_once(tacho, text):
    recording = tacho.record(compile_c(tacho, "maps.c", text), settings="heap=on")
    allocations, retained = firefox_allocations(tacho, recording)
    rows = heap_of(tacho, recording)["allocators"]
    assert sum(weight for _, weight in allocations) == sum(row["allocated_bytes"] for row in rows)
    assert retained == sum(row["live_bytes"] for row in rows)
    sql = "select count(*) n from markers where name = 'heap.alloc'"
    assert len({time for time, _ in allocations}) <= tacho.query(recording, sql)[0]["n"]


def test_more_mappings_than_there_is_room_for_get_a_note(tacho):
    text = """KEPT void fill(void) {
            for (int i = 0; i < 131072 + 10; i++) mmap(0, 1, 1, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        }
        int main(void) { fill(); printf("%d", getpagesize()); }"""
    settings = ("--set", "heap=on,memory.enabled=off")
    ran = tacho("run", "-q", *settings, "-o", "r.tacho", "--", compile_c(tacho, "fill.c", text))
    report = heap_of(tacho, "r.tacho")
    assert figures(report, "fill", "mmap") == (131082 * int(ran.stdout), 131072 * int(ran.stdout))
    assert "figures of mmap are too low" in notes(report)


def test_a_sandbox_that_forbids_rebinding_gets_a_note(tacho):
    text = """#include <linux/filter.h>
        #include <linux/seccomp.h>
        #include <sys/prctl.h>
        #include <sys/syscall.h>
        int tacho_set(const char *) __attribute__((weak));
        KEPT void keep(void) { assert(malloc(1000)); }
        int main(void) {
            struct sock_filter code[] = {
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
                BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 0, 1),
                BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
                BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)};
            assert(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
            assert(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, code}) == 0);
            assert(tacho_set("heap=on") == 0);
            keep();
        }"""
    report = report_of(tacho, compile_c(tacho, "confined.c", text), settings="heap_interval=16")
    assert figures(report, "keep") == (1000, 1000)
    assert "could not be changed" in notes(report)


def test_a_namespace_of_the_loader_gets_a_note_and_keeps_its_search_path(tacho):
    library_of(tacho, "apart.so.c", "")
    text = 'int main(void) { return dlmopen(LM_ID_NEWLM, "apart.so", RTLD_NOW) == NULL; }'
    assert "dlmopen" in notes(report_of(tacho, compile_c(tacho, "apart.c", text, ORIGIN)))


def test_an_allocator_that_is_loaded_later_gets_a_note(tacho):
    text = """int main(int argc, char **argv) {
        void *(*allocate)(size_t) = dlsym(dlopen(argv[1], RTLD_NOW), "scalable_malloc");
        return allocate(1 << 26) == NULL; }"""
    program = compile_c(tacho, "later.c", text)
    report = report_of(tacho, program, path_of(tacho, "libtbbmalloc.so.2"))
    assert "The allocator in libtbbmalloc.so.2 is not sampled" in notes(report)
    assert under(report, "main", "mmap")[1] >= 64 * MIB


KEEP_ONE = "KEPT void keep(void) { assert(malloc(1000)); } int main(void) { keep(); }"


@pytest.mark.parametrize("place", ["before", "after"])
def test_a_malloc_that_passes_calls_on_counts_once(tacho, place):
    text = "void *__libc_malloc(size_t); void *malloc(size_t n) { return __libc_malloc(n); }"
    shim = library_of(tacho, "shim.so.c", text)
    report = report_of(tacho, *preloading(shim, place), compile_c(tacho, "keep.c", KEEP_ONE))
    assert under(report, "keep") == (1000, 1000)
    assert ("does not know" in notes(report)) == (place == "after")


def test_a_sanitizer_keeps_its_operators_and_gets_a_note(tacho):
    program = compile_cpp(tacho, "checked.cpp", OPERATORS + RUN, "-fsanitize=address")
    report = report_of(tacho, program, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert re.search("sanitizer|leave out malloc", notes(report))


@pytest.mark.parametrize("allocator", ["glibc", "mimalloc", "jemalloc"])
def test_it_can_be_switched_on_in_a_program_with_one_thread(tacho, allocator):
    text = """#include <poll.h>
        int main() {
            puts("ready"), fflush(stdout);
            for (pollfd input = {0, POLLIN}; poll(&input, 1, 20) == 0;)
                ;
            run(0);
            abort();
        }"""
    flags = ("-Wl,--no-as-needed", path_of(tacho, LIBRARIES[allocator]))
    process = tacho.start("exec", "--", compile_cpp(tacho, "late.cpp", OPERATORS + text, *flags))
    assert process.stdout.readline() == "ready\n"
    tacho("set", process.pid, "heap=on", "heap_interval=16")
    process.communicate("\n")
    tacho("dump", process.pid, "-o", "late.tacho")
    assert under(heap_of(tacho, "late.tacho"), "keep") == (4096, 4096)


def gaps_of(report):
    return [caveat["kind"] for caveat in report["caveats"] if caveat["kind"].startswith("heap_")]


def test_a_static_program_gets_a_note_only_if_the_heap_was_asked_for(tacho):
    program = compile_c(tacho, "static.c", KEEP_ONE, "-static")
    assert gaps_of(report_of(tacho, program)) == ["heap_from_outside"]
    assert gaps_of(report_of(tacho, program, settings=None)) == []


def test_nothing_seen_gets_a_note(tacho):
    assert gaps_of(report_of(tacho, "true", settings="heap=on,heap_interval=64M")) == [
        "heap_unseen"
    ]


def test_what_the_unwinder_of_tcmalloc_maps_is_no_allocator(tacho):
    program = compile_c(tacho, "grows.c", "int main(void) { return malloc(1 << 24) == NULL; }")
    report = report_of(tacho, *preloading(path_of(tacho, "libtcmalloc.so.4"), "before"), program)
    assert under(report, "tcmalloc::PageHeap::GrowHeap", "mmap")[0] > 0
    assert "heap_own_allocator" not in gaps_of(report)


def test_a_quiet_child_of_a_large_parent_gets_no_note(tacho):
    text = """int main(void) {
            memset(malloc(64 << 20), 1, 64 << 20);
            return fork() && wait(NULL) < 0;
        }"""
    assert gaps_of(report_of(tacho, compile_c(tacho, "forks.c", text), settings="heap=on")) == []


@pytest.mark.parametrize("is_stripped", [False, True])
def test_a_stripped_program_that_maps_its_memory_gets_a_note(tacho, is_stripped):
    text = """int main(void) {
            memset(mmap(0, 8 << 20, 3, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1, 8 << 20);
        }"""
    program = compile_c(tacho, "private.c", text, *["-s"] * is_stripped)
    assert gaps_of(report_of(tacho, program)) == ["heap_mostly_mapped"] * is_stripped


def test_a_reading_from_before_the_heap_grew_is_not_called_the_end(tacho):
    text = """#include <signal.h>
        int main(void) {
            assert(malloc(100 << 20));
            puts("ready"), fflush(stdout), getchar();
            assert(tacho_set("usage=off") == 0 && malloc(400 << 20));
            raise(SIGKILL);
        }"""
    text = f"int tacho_set(const char *) __attribute__((weak));\n{text}"
    program = compile_c(tacho, "grows.c", text)
    process = tacho.start("exec", "--set", "heap=on,service=on", "--", program)
    assert process.stdout.readline() == "ready\n"

    def text_of_dump():
        tacho("dump", process.pid, "-o", "r.tacho")
        return " ".join(tacho("report", "r.tacho", "--heap").stdout.split())

    wait_until(lambda: re.search(r"end, \S+ \S+ \S+ \S+ 100 MiB", text_of_dump()))
    process.communicate("\n")
    text = text_of_dump()
    assert "last reading, " in text and "At the last reading" in text and " end, " not in text


def test_a_malloc_in_the_program_gets_a_note(tacho):
    own = """char arena[1 << 20], *next = arena;
        void *malloc(size_t size) { return (next += (size + 15) & -16) - ((size + 15) & -16); }
        void free(void *block) {}"""
    assert "leave out malloc" in notes(report_of(tacho, compile_c(tacho, "own.c", own + KEEP_ONE)))


RUST = """
use std::alloc::{GlobalAlloc, Layout};
extern "C" { fn mmap(_: usize, size: usize, _: i32, flags: i32, _: i32, _: i64) -> *mut u8; }
struct Pages;
unsafe impl GlobalAlloc for Pages {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 { mmap(0, layout.size(), 3, 0x22, -1, 0) }
    unsafe fn dealloc(&self, _: *mut u8, _: Layout) {}
}
#[cfg(own)] #[global_allocator] static PAGES: Pages = Pages;
fn main() { println!("{}", "x".repeat(std::env::args().count() << 20).len()); }
"""


@pytest.mark.parametrize("allocator", ["own", "system"])
def test_rust_gets_a_note_for_an_allocator_of_its_own(tacho, require, allocator):
    (tacho.work_dir / "pages.rs").write_text(RUST)
    tacho.run_program(require("rustc"), "-O", "-g", "--cfg", allocator, "pages.rs")
    assert gaps_of(report_of(tacho, "./pages")) == ["heap_own_allocator"] * (allocator == "own")


def test_the_time_that_sampling_takes_is_named_as_tachos(tacho):
    text = """#include <time.h>
        int main(void) {
            while (clock() < 200000) for (int i = 0; i < 1000; i++) free(malloc(64));
        }"""
    recording = tacho.record(compile_c(tacho, "churn.c", text), settings=EXACT)
    folded = tacho("export", recording, "--format", "folded", "-o", "-").stdout.splitlines()
    counts = Counter()
    for stack, count in (line.rsplit(" ", 1) for line in folded):
        counts[stack.split(";")[-1]] += int(count)
    assert counts.most_common(1)[0][0] == "tacho_overhead"
