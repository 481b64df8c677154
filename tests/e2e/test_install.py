"""The installed tree, moved to another folder and used the ways a user's build would use it."""

import re
import shlex
import shutil

import pytest
from support import BUILD_DIR, SOURCE_DIR, run

STRICT = ["-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror"]

USES_EVERY_MACRO = """
#include <tacho.h>

int main(void)
{
    TACHO_ZONE("whole program");
    for (int i = 0; i < 7; i++) {
        TACHO_ZONE("step");
        TACHO_TOTAL("counted");
        TACHO_MARK("stepped");
    }
    return 0;
}
"""

# Succeeds only if a recorder has made its region in this process.
CALLS_NOTHING = """
#include <dirent.h>
#include <stdlib.h>

int main(void)
{
    DIR *regions = opendir(getenv("TACHO_DIR"));
    int entries = 0;
    while (readdir(regions))
        entries++;
    return entries > 2 ? 0 : 3;
}
"""

OPENS_AND_CLOSES = """
#include <dlfcn.h>

int main(int argc, char **argv)
{
    void *plugin = dlopen(argv[argc - 1], RTLD_NOW);
    return plugin ? dlclose(plugin) : 3;
}
"""

LINK_MODES = {
    "shared": ([], [], []),
    "archive": (["-Wl,-Bstatic"], ["--static"], ["-Wl,-Bdynamic"]),
    "archive_exported": (["-rdynamic", "-Wl,-Bstatic"], ["--static"], ["-Wl,-Bdynamic"]),
    "all_static": (["-static"], ["--static"], []),
}


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", BUILD_DIR, "--prefix", folder / "first")
    return (folder / "first").rename(folder / "moved")


@pytest.fixture
def tacho(tacho, prefix):
    tacho.path = prefix / "bin" / "tacho"
    tacho.env["PKG_CONFIG_PATH"] = str(prefix / "lib" / "pkgconfig")
    return tacho


def pkg_config(tacho, *options):
    return shlex.split(tacho.run_program("pkg-config", *options, "tacho").stdout)


def compile_program(tacho, source, compiler, flags):
    (tacho.work_dir / "app.c").write_text(source)
    compiled = tacho.run_program(*compiler, *STRICT, "app.c", *flags, "-o", "app")
    assert compiled.stderr == ""
    return tacho.work_dir / "app"


def link_program(tacho, source, mode, compiler=("cc",)):
    before, options, after = LINK_MODES[mode]
    flags = [*before, *pkg_config(tacho, "--cflags", "--libs", *options), *after]
    return compile_program(tacho, source, compiler, flags)


def cmake_project(tacho, lines, *options):
    header = "cmake_minimum_required(VERSION 3.22)\nproject(app C)\n"
    targets = """
        add_link_options(LINKER:--as-needed)
        add_executable(shared app.c)
        target_link_libraries(shared PRIVATE tacho::tacho)
        add_executable(static app.c)
        target_link_libraries(static PRIVATE tacho::static)
    """
    (tacho.work_dir / "CMakeLists.txt").write_text(header + lines + targets)
    (tacho.work_dir / "app.c").write_text("#include <tacho.h>\n" + CALLS_NOTHING)
    tacho.run_program("cmake", "-S", ".", "-B", "out", *options)
    tacho.run_program("cmake", "--build", "out", "--parallel", 2, timeout=300)
    return [tacho.work_dir / "out" / name for name in ("shared", "static")]


def assert_records_only_when_asked(tacho, program):
    tacho.run_program(program, status=3)
    tacho.run_program(program, env={"TACHO": "on"})


def defined_names(library, *options):
    lines = run("nm", "--defined-only", "--extern-only", *options, library).stdout
    return set(re.findall(r"^[0-9a-f]+ [^A] (\w+)", lines, re.MULTILINE))


def needed_libraries(binary):
    return set(re.findall(r"NEEDED +(\S+)", run("objdump", "-p", binary).stdout))


def declared_functions(tacho, prefix):
    """Asks the compiler, so that a declaration which the build's pattern misses is noticed."""
    headers = (path for path in (prefix / "include").rglob("*.h") if not path.stem.endswith("_cxx"))
    source = "".join(f'#include "{path}"\n' for path in headers)
    flags = ["-fsyntax-only", "-aux-info", "declared", "-I", prefix / "include"]
    tacho.run_program("gcc", *flags, "-x", "c", "-", input=source)
    declared = (tacho.work_dir / "declared").read_text()
    names = set(re.findall(r"\*/ extern .*?\b((?:tacho|uprofiler)_\w+) \(", declared))
    return names - {"tacho_modules_visit_"}  # another name for libc's dl_iterate_phdr


def test_the_archive_defines_the_public_names_and_no_others(tacho, prefix):
    public = declared_functions(tacho, prefix) | {"tacho_gate_"}
    assert "tacho_start" in public
    wrappers = {"sigaction", "signal", "sigaltstack", "prctl", "syscall", "capset"}
    assert defined_names(prefix / "lib" / "libtacho.a") == public | wrappers


def test_the_shared_library_exports_the_public_names_and_only_its_prefixes(tacho, prefix):
    exported = defined_names(prefix / "lib" / "libtacho.so", "--dynamic")
    assert exported >= declared_functions(tacho, prefix)
    others = {name for name in exported if not name.startswith(("tacho_", "uprofiler_"))}
    assert others == set((SOURCE_DIR / "tests/fixtures/wrapped.txt").read_text().split())
    assert others >= {"execve", "siglongjmp", "sigaction", "pthread_create", "read", "setuid"}
    # The rest stand in for libc's functions, and leave its allocator to the preload library.
    libc = run("gcc", "-print-file-name=libc.so.6").stdout.strip()
    assert others <= defined_names(libc, "--dynamic") - {"malloc", "free"}


def test_the_libraries_need_only_libc(prefix):
    def beyond_libc(library):
        needed = needed_libraries(prefix / "lib" / library)
        return {name for name in needed if not name.startswith(("libc.so", "ld-linux"))}

    assert beyond_libc("libtacho.so") == set()
    assert beyond_libc("libtacho-preload.so") == {"libtacho.so.1"}


@pytest.mark.parametrize("library", ["libtacho.so", "libtacho-preload.so"])
def test_a_library_has_two_segments_and_its_small_variables_lie_together(prefix, library):
    """Each segment, and each page that a start touches, costs every process of a build."""
    path = prefix / "lib" / library
    assert len(re.findall(r"^ +LOAD ", run("objdump", "-p", path).stdout, re.M)) == 2
    zeroed = re.findall(r"^(\w+) .* O \.bss\t(\w+)", run("objdump", "-t", path).stdout, re.M)
    small = [int(address, 16) for address, size in zeroed if int(size, 16) < 1024]
    assert max(small) - min(small) < 96 << 10, "mark a large variable SPARSE"


def test_the_preload_library_finds_the_recorder_beside_it(prefix):
    assert f"{prefix}/lib/libtacho.so.1" in run("ldd", prefix / "lib/libtacho-preload.so").stdout


@pytest.mark.parametrize("name", ["gcc", "clang-14"])
@pytest.mark.parametrize("language", ["-xc -std=c11", "-xc++ -std=c++17"])
def test_the_header_is_clean_under_strict_warnings_on_and_off(tacho, require, name, language):
    compiler = [require(name), *language.split(), "-fno-exceptions"]
    tacho.run_program(link_program(tacho, USES_EVERY_MACRO, "shared", compiler))

    without_library = ["-DTACHO_DISABLE", *pkg_config(tacho, "--cflags")]
    disabled = compile_program(tacho, USES_EVERY_MACRO, compiler, without_library)
    assert b"whole program" not in disabled.read_bytes()


@pytest.mark.parametrize("mode", LINK_MODES)
def test_pkg_config_keeps_the_library_in_a_program_that_calls_nothing(tacho, mode):
    program = link_program(tacho, CALLS_NOTHING, mode, ["cc", "-Wl,--as-needed"])
    assert ("libtacho.so.1" in needed_libraries(program)) == (mode == "shared")
    assert_records_only_when_asked(tacho, program)


def test_find_package_keeps_the_library_in_a_program_that_calls_nothing(tacho, prefix):
    lines = "find_package(tacho 1 REQUIRED)"
    for program in cmake_project(tacho, lines, f"-DCMAKE_PREFIX_PATH={prefix}"):
        assert_records_only_when_asked(tacho, program)


def test_fetch_content_builds_without_the_dependencies_of_the_command(tacho, require):
    repository = tacho.work_dir / "repository"
    ignored = shutil.ignore_patterns(".git", "build*", "node_modules")
    shutil.copytree(SOURCE_DIR, repository, ignore=ignored)
    git = [require("git"), "-C", repository, "-c", "user.name=test", "-c", "user.email=test@test"]
    for step in ("init", "add .", "commit --no-gpg-sign -m release", "tag v1"):
        run(*git, *step.split())

    lines = f"""
        include(FetchContent)
        FetchContent_Declare(tacho GIT_REPOSITORY "{repository.as_uri()}" GIT_TAG v1)
        FetchContent_MakeAvailable(tacho)
    """
    tacho.env["PKG_CONFIG_LIBDIR"] = "/nonexistent"
    for program in cmake_project(tacho, lines):
        assert_records_only_when_asked(tacho, program)
        assert len(tacho.json("report", tacho.record(program))["processes"]) == 1


def test_a_missing_dependency_names_the_packages(tacho):
    hidden = {"PKG_CONFIG_LIBDIR": "/nonexistent"}
    failed = tacho.run_program("cmake", "-S", SOURCE_DIR, "-B", "out", env=hidden, status=1)
    assert re.search(r"apt-get install .*libdw-dev", failed.stderr)


@pytest.mark.parametrize("mode", ["shared", "archive", "archive_exported"])
def test_a_linked_program_has_one_recorder_under_tacho_run(tacho, mode):
    recording = tacho.record(link_program(tacho, USES_EVERY_MACRO, mode))
    report = tacho.json("report", recording)
    assert len(report["processes"]) == 1
    assert {zone["name"]: zone["calls"] for zone in report["zones"]}["step"] == 7


def test_a_plugin_that_holds_the_archive_survives_being_closed(tacho):
    plugin = link_program(tacho, USES_EVERY_MACRO, "archive", ["cc", "-shared", "-fPIC"])
    plugin = plugin.rename(plugin.with_name("plugin.so"))
    loader = compile_program(tacho, OPENS_AND_CLOSES, ["cc"], [])
    tacho.run_program(loader, plugin, env={"TACHO": "on"})
