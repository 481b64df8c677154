"""The Firefox export, shared by the Firefox Profiler's own code with each box unticked."""

import json

import pytest
from export_readers import firefox_share, raw_markers


@pytest.fixture(scope="module")
def exported(module_tacho, host):
    recording = module_tacho.record(host("export_sharing"), "--from=amqp://me:secret@broker/q")
    module_tacho("export", recording, "-o", "sharing.json")
    return module_tacho.work_dir / "sharing.json"


@pytest.fixture(scope="module")
def viewed(profiler_cli, exported):
    return firefox_share(exported)


def values(profile, name, key):
    return [data.get(key) for marker, data in raw_markers(profile) if marker == name]


@pytest.mark.parametrize("unticked", ["includeUrls", "all"])
def test_no_url_is_left(viewed, unticked):
    assert "secret" in json.dumps(viewed["shared"]["includeScreenshots"])
    assert "secret" not in json.dumps(viewed["shared"][unticked])


def test_text_around_a_url_is_kept(viewed):
    shared = viewed["shared"]["includeUrls"]
    assert values(shared, "printed", "text") == ["got https://<URL> (200)", "plain words"]
    assert values(shared, "path", "v") == ["<PATH>/notes.txt"]
    assert shared["meta"]["arguments"].endswith(" --from=amqp://<URL>")


def test_no_box_takes_a_marker_or_a_number_away(viewed, exported):
    def numbers(profile):
        return [
            (name, [key for key, value in data.items() if value == 7 and key != "source"])
            for name, data in raw_markers(profile)
            if name in ("Text", "Network", "PreferenceRead", "ExtensionText", "IPC")
        ]

    expected = numbers(json.loads(exported.read_text()))
    assert sum(len(keys) for _, keys in expected) == 5 * 12
    assert len(viewed["shared"]) >= 9
    for shared in viewed["shared"].values():
        assert numbers(shared) == expected


def test_own_types_and_names_are_not_taken_for_firefoxs(viewed, exported):
    assert {track["type"] for track in viewed["tracks"]} == {"counter"}
    markers = raw_markers(json.loads(exported.read_text()))
    assert "CompositorScreenshot" not in {name for name, _ in markers}
    assert not {"threadId", "constructor"} & {key for _, data in markers for key in data}
