"""Network requests and messages, in Tacho's tables and in the Firefox Profiler's own tracks."""

import json

import pytest
from export_readers import firefox_share, shown_fields

FIRST = "https://secret.example/first"
SECOND = "http://secret.example/f(x) y?secret"
HUNG = "https://secret.example/hung"
UNSTARTED = "https://secret.example/unstarted"
REQUESTS = """select data ->> 'url' as url, name, thread, phase, start_ns, duration_ns, data
    from markers where type = 'tacho.network'"""


def ms(ns):
    return pytest.approx(ns / 1e6, abs=1e-5)


def requests_of(tacho, recording):
    rows = tacho.query(recording, REQUESTS)
    assert len({row["url"] for row in rows}) == len(rows)
    return {row["url"]: row for row in rows}


@pytest.fixture(scope="module")
def recording(module_tacho, host):
    return module_tacho.record(host("export_traffic"))


@pytest.fixture(scope="module")
def recorded(module_tacho, recording):
    return requests_of(module_tacho, recording)


@pytest.fixture(scope="module")
def exported(module_tacho, recording):
    module_tacho("export", recording, "-o", "traffic.json")
    return module_tacho.work_dir / "traffic.json"


@pytest.fixture(scope="module")
def threads(reader):
    return {thread["name"]: thread for thread in reader.threads()}


@pytest.fixture(scope="module")
def shown(reader, threads):
    requests = reader.of_thread(threads["main"], "network", "--limit", 0)["requests"]
    assert len(requests) == 6
    return {request["url"]: request for request in requests}


def test_each_end_finds_its_own_start(recorded):
    assert {url: (row["thread"], row["phase"]) for url, row in recorded.items()} == {
        FIRST: ("main", "interval"),
        SECOND: ("main", "interval"),
        "redis://:secret@cache/0": ("main", "interval"),
        HUNG: ("main", "start"),
        UNSTARTED: ("main", "end"),
    }
    for url in (FIRST, SECOND):
        assert recorded[url]["start_ns"] == json.loads(recorded[url]["data"])["start"]


def test_an_end_is_whole_without_its_start(tacho, recording, recorded):
    [between] = tacho.query(recording, "select start_ns from markers where name = 'between'")
    tacho("cut", recording, "--from", f"{between['start_ns']}ns", "-o", "cut.tacho")
    second = requests_of(tacho, "cut.tacho")[SECOND]
    assert (second["phase"], second["duration_ns"]) == ("interval", recorded[SECOND]["duration_ns"])


def test_request_has_its_times_and_phases(shown, recorded):
    first, row = shown[FIRST], recorded[FIRST]
    assert (first["startTime"], first["duration"]) == (ms(row["start_ns"]), ms(row["duration_ns"]))
    assert (first["status"], first["httpStatus"], first["transferSizeKB"]) == (
        "STATUS_STOP",
        200,
        2,
    )
    assert not first["incomplete"] and not first["startedBeforeRecording"]
    times = json.loads(row["data"])
    for phase, start, end in [
        ("dns", "dns_start", "dns_end"),
        ("tcp", "connect_start", "connect_end"),
        ("tls", "tls_start", "tls_end"),
        ("ttfb", "request_start", "response_start"),
        ("download", "response_start", "response_end"),
    ]:
        assert first["phases"][phase] == ms(times[end] - times[start])


def test_cancelled_request_and_lone_halves(shown, recorded):
    second = shown["http://secret.example/f(x%29%20y?secret"]
    assert (second["status"], second["phases"]) == ("STATUS_CANCEL", {})
    assert second["duration"] == ms(recorded[SECOND]["duration_ns"])
    assert shown[HUNG]["incomplete"] and shown[UNSTARTED]["startedBeforeRecording"]


def test_served_request_is_in_the_track(tacho, recording, shown):
    [row] = tacho.query(recording, "select * from markers where name = 'socket.request'")
    served = shown[f"socket.request on fd {json.loads(row['data'])['fd']}"]
    assert (served["duration"], served["transferSizeKB"]) == (ms(row["duration_ns"]), 1)


def test_a_flood_of_served_requests_is_left_out_of_the_track(tacho, host):
    recording = tacho.record(host("export_traffic"), "flood")
    result = tacho("export", recording, "--format", "firefox", "-o", "-")
    assert "The Network track leaves out socket.request" in result.stderr
    assert result.stdout.count('"type":"tacho.request"') == 100_001
    assert result.stdout.count('"STATUS_START"') == 4


def test_messages_run_from_sender_to_receiver(tacho, recording, reader, threads):
    sql = """select name, data ->> 'step' as step, start_ns from markers
        where type = 'tacho.ipc' order by start_ns"""
    rows = tacho.query(recording, sql)

    def spans(name):
        sent, received = (
            [row["start_ns"] for row in rows if (row["name"], row["step"]) == (name, step)]
            for step in ("send", "receive")
        )
        return [(ms(start), ms(end - start)) for start, end in zip(sent, received)]

    def messages(thread):
        markers = [m for m in reader.markers(threads[thread]) if m["markerType"] == "IPC"]
        return {(m["name"], shown_fields(m)["messageType"]): m for m in markers}

    parent, child = messages("main"), messages("child")
    for sent, received, span in [
        (parent["IPCOut", "resize"], child["IPCIn", "resize"], spans("resize")[0]),
        (parent["SyncIPCOut", "resize"], child["SyncIPCIn", "resize"], spans("resize")[1]),
        (child["IPCOut", "resized"], parent["IPCIn", "resized"], spans("resized")[0]),
    ]:
        assert (
            (sent["start"], sent["duration"]) == span == (received["start"], received["duration"])
        )
        assert {"sendThreadName", "recvThreadName"} <= set(shown_fields(sent))
    assert "recvThreadName" not in shown_fields(parent["IPCOut", "unread"])
    assert (len(parent), len(child)) == (4, 3)


def test_tracks_are_there_and_can_be_shared(profiler_cli, exported):
    viewed = firefox_share(exported)
    kinds = [track["type"] for track in viewed["tracks"]]
    assert (kinds.count("network"), kinds.count("ipc")) == (1, 2)
    assert "secret" in json.dumps(viewed["shared"]["includeScreenshots"])
    assert "secret" not in json.dumps(viewed["shared"]["includeUrls"])
