"""The Debian packages, unpacked as dpkg would unpack them."""

import re
from pathlib import Path

import pytest
from support import BUILD_DIR, run

VENDOR_DIR = Path(__file__).parents[2] / "web" / "vendor"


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


def test_each_package_has_its_notices(tacho, packages):
    doc = unpack(tacho, *packages.values()) / "share" / "doc"
    for name in packages:
        assert (doc / name / "copyright").read_text()
    assert "Leon Sorokin" in (doc / "tacho" / "LICENSE.uPlot").read_text()
    assert "LESSER GENERAL PUBLIC LICENSE" in (doc / "tacho" / "LGPL-2.1").read_text()


def test_all_foreign_code_in_the_command_is_in_its_notice(tacho, packages):
    notice = (unpack(tacho, packages["tacho"]) / "share/doc/tacho/copyright").read_text()
    link = run("ninja", "-C", BUILD_DIR, "-t", "commands", "tacho_command").stdout
    archives = set(re.findall(r"/(lib(?!tacho)[\w+-]+)\.a\b", link))
    vendored = {path.name.split(".")[0] for path in VENDOR_DIR.glob("*.js")}
    assert archives and vendored
    assert [name for name in archives | vendored if name not in notice] == []


def test_the_command_finds_its_second_executable(tacho, packages):
    tacho.path = unpack(tacho, packages["tacho"]) / "bin" / "tacho"
    assert "--clickhouse" in tacho("fleet", "report", "--help").stdout
