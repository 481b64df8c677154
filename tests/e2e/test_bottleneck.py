"""What `tacho report` says of programs with no requests: the bottleneck, and what is idle."""

import random

import pytest


@pytest.fixture
def record(tacho, host):
    def run(scenario):
        path = tacho.work_dir / "run.tacho"
        output = tacho("run", "-q", "-o", path, "--", host("plain_bottleneck"), scenario).stdout
        return path, output.split()

    return run


def first_group(report):
    assert report["bottleneck"]["verdict"] == "found", report["bottleneck"]
    return report["bottleneck"]["groups"][0]


def names(group):
    return sorted(thread["thread"] for thread in group["threads"])


def function_of(group, kind):
    (doing,) = (doing for doing in group["doing"] if doing["kind"] == kind)
    return doing["stack"]


@pytest.mark.parametrize(
    "scenario, kind, function",
    [("pipeline", "cpu", "squeeze"), ("sleepy_pipeline", "sleep", "upload")],
)
def test_the_slow_stage_of_a_pipeline(tacho, record, scenario, kind, function):
    path, _ = record(scenario)
    report = tacho.json("report", path, "--wall")
    group = first_group(report)
    assert names(group) == ["stage-2"]
    assert f";stage;{function}" in function_of(group, kind)
    waits = {(wait["waiter"][:7], wait["waits_for"][:7]) for wait in report["bottleneck"]["waits"]}
    assert waits >= {("stage-0", "stage-1"), ("stage-1", "stage-2"), ("stage-3", "stage-2")}
    assert "Bottleneck: stage-2 (" in tacho("report", path, "--wall").stdout

    threads = [row["thread"] for row in report["wall"]["threads"]]
    assert set(threads[:3]) == {"stage-0", "stage-1", "stage-2"}
    idle = [wait["stack"] for wait in report["wall"]["waits"] if wait["idle_ns"]]
    assert any(";spare;" in stack for stack in idle) and any("join" in stack for stack in idle)
    assert not any("queue_push" in stack or "upload" in stack for stack in idle)
    assert not report["wall"]["waits"][0]["idle_ns"]


def test_threads_behind_one_lock(tacho, record):
    path, _ = record("one_lock")
    report = tacho.json("report", path, "--wall", "--locks")
    group = first_group(report)
    assert names(group) == ["worker-0", "worker-1", "worker-2"]
    assert function_of(group, "sleep").endswith(";contender;upload")

    (lock,) = (row for row in report["locks"] if row["caller"] == "contender")
    share = lock["holder"]["total_ns"] / lock["total_ns"]
    assert lock["holder"]["holders"] == 3 and share < 0.7
    assert f": {share:.0%}, of 3 holders" in tacho("report", path, "--locks").stdout


def test_a_lock_inside_libc_is_sampled(tacho, record):
    path, _ = record("stdio_lock")
    report = tacho.json("report", path, "--wall", "--locks")
    (lock,) = (row for row in report["locks"] if row["caller"] == "printer")
    assert (lock["kind"], lock["calls"], lock["holder"]) == ("sampled", None, None)
    assert 0 < lock["total_ns"] <= sum(row["lock_ns"] for row in report["wall"]["threads"])


@pytest.mark.parametrize("scenario, verdict", [("independent", "none"), ("at_rest", "idle")])
def test_there_need_be_no_bottleneck(tacho, record, scenario, verdict):
    path, _ = record(scenario)
    assert tacho.json("report", path, "--wall")["bottleneck"]["verdict"] == verdict
    assert "No bottleneck" in tacho("report", path, "--wall").stdout


def test_clients_are_one_peer_and_servers_are_not(tacho, record):
    path, servers = record("two_servers")
    *replies, requests = (
        row for row in tacho.json("report", path, "--io")["io"] if row["kind"] == "io.read"
    )
    assert sorted(row["path"] for row in replies) == sorted(servers)
    assert (requests["path"], requests["idle"]) == ("127.0.0.1:*", True)
    assert not any(row["idle"] for row in replies)


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    chance = random.Random(1)
    vocabulary = [chance.randbytes(4).hex() for _ in range(5000)]
    path = tmp_path_factory.mktemp("words") / "words.txt"
    path.write_text(" ".join(chance.choices(vocabulary, k=300_000)))
    return path


def test_the_workers_of_zstd(tacho, require, words):
    command = (require("zstd"), "-T2", "-9", "-B1MiB", "-qf", words, "-o", "words.zst")
    tacho("run", "-q", "-o", "zstd.tacho", "--", *command)
    report = tacho.json("report", "zstd.tacho", "--wall", "--threads")
    group = first_group(report)
    busiest = {thread["tid"] for thread in report["threads"][:2]}
    assert {thread["tid"] for thread in group["threads"]} <= busiest
    assert {doing["kind"] for doing in group["doing"]} >= {"cpu"}


def test_the_slow_command_of_a_shell_pipeline(tacho, require, words):
    line = f"head -c 9M {words} | {require('xz')} -T1 -1 | wc -c"
    tacho("run", "-q", "-o", "shell.tacho", "--", "sh", "-c", line)
    assert names(first_group(tacho.json("report", "shell.tacho", "--wall"))) == ["xz"]
