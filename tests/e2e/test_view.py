"""`tacho view`, asked as a viewer's page would ask."""

import re
import signal
import urllib.parse

import pytest
from servers import fetch
from support import TIMEOUT_S


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("export_scene"))


@pytest.mark.parametrize(
    "viewer, site",
    [
        ("firefox", "https://profiler.firefox.com/from-url/"),
        ("Perfetto", "https://ui.perfetto.dev/#!/?url="),
    ],
)
def test_the_export_is_served_only_under_its_secret(tacho, recording, viewer, site):
    server = tacho.start("view", recording, "--with", viewer, "--listen", 0, "--no-browser")
    url = urllib.parse.unquote(server.stdout.readline().strip().removeprefix(site))
    base = re.fullmatch(r"(http://127\.0\.0\.1:\d+)/[0-9a-f]{32}/profile\.\w+", url)[1]
    tacho("export", recording, "--format", viewer, "-o", "out")
    for _ in range(2):
        answer = fetch(url)
        assert answer.body == (tacho.work_dir / "out").read_bytes()
        assert site.startswith(answer.headers["Access-Control-Allow-Origin"] + "/")

    assert fetch(f"{base}/{'0' * 32}/profile.json").status == 404
    assert fetch(url, headers={"Host": "example.org"}).status == 403
    busy = tacho("view", recording, "--listen", base.removeprefix("http://"), status=1)
    assert "already in use" in busy.stderr
    server.send_signal(signal.SIGINT)
    assert server.wait(TIMEOUT_S) == 0


def test_a_browser_is_given_the_address(tacho, recording):
    opener = tacho.work_dir / "xdg-open"
    opener.write_text('#!/bin/sh\necho "opened $1" >&2\n')
    opener.chmod(0o755)
    server = tacho.start("view", recording, env={"PATH": tacho.work_dir, "DISPLAY": ":9"})
    address = server.stdout.readline()
    assert next(line for line in server.stderr if line.startswith("opened")) == f"opened {address}"


def test_a_recording_that_is_too_large_gets_the_offer_of_a_cut(tacho, recording):
    message = tacho("view", recording, "--max-size", "8K", status=1).stderr
    cut = re.search(r"--from \S+s --to [\d.]+s", message)[0]
    tacho("export", recording, "-o", "whole.json")
    tacho("export", recording, "-o", "part.json", *cut.split())
    sizes = [(tacho.work_dir / name).stat().st_size for name in ("part.json", "whole.json")]
    assert sizes[0] < sizes[1]
