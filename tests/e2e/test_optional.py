"""TACHO_OPTIONAL: code that needs no library, and records once the process has one."""

import re

import pytest
from support import FOR_PRELOAD, BUILD_DIR, PREFIX, SOURCE_DIR, run

LIBRARY = PREFIX / "lib" / "libtacho.so"
ARCHIVE = PREFIX / "lib" / "libtacho.a"
INCLUDES = [f"-I{SOURCE_DIR}/include", f"-I{BUILD_DIR}/include"]
STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-DTACHO_OPTIONAL", *INCLUDES]
SHARED = ["-shared", "-fPIC", "-Wl,-z,defs"]
UPROFILER = SOURCE_DIR / "include/tacho/uprofiler.h"
INCLUDE_ALL = "#include <tacho.h>\n" + "#include <tacho/uprofiler.h>\n" * UPROFILER.exists()

PLUGIN = """
#include <tacho.h>

#ifdef __cplusplus
extern "C"
#endif
__attribute__((visibility("default"))) int WORK(void)
{
    tacho_zone zone = TACHO_ZONE_BEGIN("plugin zone");
    tacho_zone_end(zone);
    return (zone != 0) + tacho_is_active();
}
"""

# Opens each library in turn, and after each prints what the plugin's work() returns.
LOADER = """
#include <dlfcn.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    int (*work)(void) = NULL;
    for (int i = 1; i < argc; i++) {
        void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
        if (!library)
            return 3;
        if (!work)
            work = (int (*)(void))dlsym(library, "work");
        if (work)
            printf("%d", work());
    }
    return 0;
}
"""

OFF, ON = "0", "2"


def build(tacho, output, sources, *command):
    paths = [f"{output}.{number}.c" for number in range(len(sources))]
    for path, source in zip(paths, sources):
        (tacho.work_dir / path).write_text(source)
    compiler, *flags = command
    assert tacho.run_program(*compiler.split(), *paths, *flags, "-o", output).stderr == ""
    return tacho.work_dir / output


def build_plugin(tacho, compiler="cc", *flags):
    sources = [PLUGIN.replace("WORK", name) for name in ("other_work", "work")]
    return build(tacho, "plugin.so", sources, compiler, *STRICT, *SHARED, *flags)


@pytest.fixture(scope="module")
def plugin(module_tacho):
    return build_plugin(module_tacho)


@pytest.fixture(scope="module")
def loader(module_tacho):
    return build(module_tacho, "loader", [LOADER], "cc")


@pytest.fixture(scope="module")
def functions():
    """What the shared library really exports, whatever the build made of the headers."""
    symbols = run("nm", "-D", "--defined-only", LIBRARY).stdout
    names = re.findall(r" T ((?:tacho|uprofiler)_\w+)@", symbols)
    assert "tacho_start" in names
    return [name for name in names if name not in FOR_PRELOAD]


def zone_calls(tacho, recording):
    zones = tacho.json("report", recording, "--zones")["zones"]
    return {zone["name"]: zone["calls"] for zone in zones}


def test_it_neither_needs_nor_exports_a_name_of_tacho(plugin):
    assert "tacho" not in run("readelf", "--dynamic", "--dyn-syms", plugin).stdout


def test_it_does_nothing_alone(tacho, loader, plugin):
    assert tacho.run_program(loader, plugin, env={"TACHO": "on"}).stdout == OFF


@pytest.mark.parametrize("setting,expected", [("on", OFF + ON), ("off", OFF + OFF)])
def test_it_records_once_tacho_is_opened(tacho, loader, plugin, setting, expected):
    assert tacho.run_program(loader, plugin, LIBRARY, env={"TACHO": setting}).stdout == expected


def test_it_finds_a_tacho_that_was_opened_privately_before(tacho, loader, plugin):
    assert tacho.run_program(loader, LIBRARY, plugin, env={"TACHO": "on"}).stdout == ON


@pytest.mark.parametrize(
    "flags",
    [
        ["-Wl,--no-as-needed", LIBRARY, f"-Wl,-rpath,{LIBRARY.parent}"],
        ["-Wl,--undefined=tacho_gate_,--gc-sections", ARCHIVE],
    ],
    ids=["shared", "archive"],
)
def test_it_finds_the_tacho_that_the_program_links(tacho, plugin, flags):
    program = build(tacho, "linked", [LOADER], "cc", *flags)
    assert tacho.run_program(program, plugin, env={"TACHO": "on"}).stdout == ON
    assert zone_calls(tacho, tacho.record(program, plugin)) == {"plugin zone": 1}


@pytest.mark.parametrize(
    "toolchain",
    [
        "cc -std=c11 -flto -fvisibility=hidden -Wl,--gc-sections",
        "cc -O0 -fuse-ld=gold -Wl,--gc-sections",
        "c++ -x c++ -std=c++17 -Wold-style-cast",
        "clang-14 -std=c11 -Wl,--gc-sections",
        "clang++-14 -x c++ -std=c++17",
    ],
)
def test_toolchains(tacho, require, loader, toolchain):
    require(toolchain.split()[0])
    plugin = build_plugin(tacho, toolchain)
    assert tacho.run_program(loader, plugin, LIBRARY, env={"TACHO": "on"}).stdout == OFF + ON


def test_the_gate_is_the_only_variable_that_headers_need():
    symbols = run("nm", "-D", "--defined-only", LIBRARY).stdout
    assert set(re.findall(r" [BDR] (\w+)@", symbols)) - FOR_PRELOAD == {"tacho_gate_"}


def test_every_function_returns_in_registers(tacho, functions):
    source = INCLUDE_ALL + (
        "template <class R> constexpr bool small = sizeof(R) <= 16;\n"
        "template <> constexpr bool small<void> = true;\n"
        "template <class R, class... A> constexpr bool fits(R (*)(A...)) { return small<R>; }\n"
        "template <class R, class... A> constexpr bool fits(R (*)(A..., ...))\n"
        "{ return small<R>; }\n"
    )
    source += "".join(f"static_assert(fits({name}));\n" for name in functions)
    build(tacho, "sizes", [source], "c++ -x c++ -std=c++17 -fsyntax-only", *INCLUDES)


# Calls each function's stub, and with an argument then checks where Tacho has pointed it.
EVERY_FUNCTION = """
#include <dlfcn.h>
#include <stdio.h>

struct pair { long first, second; };
static const struct { const char *name; void (*stub)(void); } stubs[] = {STUBS};

static void note_print(uint32_t type, void *target, const char *name, void *library)
{
    if (type == TACHO_NOTE_FUNCTION_ && *(void **)target == dlsym(library, name))
        printf("connected %s\\n", name);
}

static int module_print(struct tacho_module_ *module, size_t size, void *library)
{
    tacho_notes_visit_(module, note_print, library);
    return size == 0;
}

int main(int argc, char **argv)
{
    for (size_t i = 0; i < sizeof stubs / sizeof *stubs; i++) {
        struct pair pair = ((struct pair(*)(long, long, long))stubs[i].stub)(1, 2, 3);
        if (pair.first == 0 && pair.second == 0 && ((double (*)(double))stubs[i].stub)(1) == 0)
            printf("zero %s\\n", stubs[i].name);
    }
    if (argc > 1)
        tacho_modules_visit_(module_print, dlopen(argv[1], RTLD_NOW));
    return 0;
}
"""


def every_function_source(functions):
    stubs = ", ".join(f'{{"{name}", (void (*)(void)){name}}}' for name in functions)
    return INCLUDE_ALL + EVERY_FUNCTION.replace("STUBS", stubs)


def test_every_function_returns_zero_and_is_then_connected(tacho, functions):
    program = build(tacho, "every", [every_function_source(functions)], "cc", *STRICT)
    expected = [f"{state} {name}" for state in ("zero", "connected") for name in functions]
    assert sorted(tacho.run_program(program, LIBRARY).stdout.splitlines()) == sorted(expected)


def test_every_function_returns_zero_on_arm64(tacho, require, functions):
    compiler, emulator = require("aarch64-linux-gnu-gcc"), require("qemu-aarch64")
    program = build(tacho, "every", [every_function_source(functions)], compiler, *STRICT)
    output = tacho.run_program(emulator, "-L", "/usr/aarch64-linux-gnu", program).stdout
    assert output.splitlines() == [f"zero {name}" for name in functions]


def test_the_example(tacho):
    program = BUILD_DIR / "examples" / "library_user"
    assert "libtacho" not in run("ldd", program).stdout
    assert tacho.run_program(program).stdout == "6 words\n"
    report = tacho.json("report", tacho.record(program), "--zones", "--markers")
    assert [(zone["name"], zone["calls"]) for zone in report["zones"]] == [("count words", 2)]
    assert [(marker["name"], marker["count"]) for marker in report["markers"]] == [("no words", 1)]
