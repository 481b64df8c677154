"""The Debian packages, unpacked as dpkg would unpack them."""

import re

import pytest
from support import BUILD_DIR, run


@pytest.fixture(scope="module")
def packages(tmp_path_factory, require):
    require("dpkg-shlibdeps")
    folder = tmp_path_factory.mktemp("packages")
    run("cpack", "--config", BUILD_DIR / "CPackConfig.cmake", "-B", folder, timeout=300)
    return {path.name.split("_")[0]: path for path in folder.glob("*.deb")}


def dependencies(package):
    listed = run("dpkg-deb", "--field", package, "Depends").stdout
    return set(re.findall(r"(?:^|, )([^ ,\n]+)", listed))


def unpack(tacho, *packages):
    for package in packages:
        run("dpkg-deb", "--extract", package, tacho.work_dir / "root")
    return tacho.work_dir / "root" / "usr"


def test_the_library_needs_none_of_the_dependencies_of_the_command(packages):
    assert set(packages) == {"libtacho1", "libtacho-dev", "tacho"}
    assert dependencies(packages["libtacho1"]) == {"libc6"}
    assert dependencies(packages["libtacho-dev"]) == {"libtacho1"}
    assert {"libtacho1", "libzstd1"} < dependencies(packages["tacho"])


def test_the_command_profiles_a_program_without_the_headers(tacho, packages, require):
    tacho.path = unpack(tacho, packages["libtacho1"], packages["tacho"]) / "bin" / "tacho"
    count = "with recursive n(i) as (values(1) union all select i + 1 from n limit 2e6) "
    recording = tacho.record(require("sqlite3"), ":memory:", count + "select sum(i) from n")
    assert "sqlite3VdbeExec" in tacho("report", recording).stdout


def test_the_installed_example_builds_and_records(tacho, packages):
    usr = unpack(tacho, *packages.values())
    tacho.path = usr / "bin" / "tacho"
    tacho.env["PKG_CONFIG_PATH"] = str(usr / "lib" / "pkgconfig")
    flags = tacho.run_program("pkg-config", "--cflags", "--libs", "tacho").stdout.split()
    tacho.run_program("cc", usr / "share/doc/tacho/examples/markers.c", *flags, "-o", "example")
    assert tacho.query(tacho.record("./example"), "select * from markers")
