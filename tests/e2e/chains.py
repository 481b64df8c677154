"""The programs with one planted cause each: what `tacho why` must say, and how to record them."""

import dataclasses
import json
import re
import statistics

from support import SOURCE_DIR, TIMEOUT_S

TRACED, EITHER = ("traced",), ("traced", "meanwhile")
# On a busy machine, a thread that computes spends much of the time waiting for a core.
COMPUTING = ("cpu", "runnable")
BYSTANDERS = ("metrics", "cruncher", "idle-poller", "idle-worker")


@dataclasses.dataclass
class Case:
    program: str
    function: str  # in the root's stack, or in the cause's own if there is no chain
    threads: tuple = ()  # of the hops, as patterns
    via: tuple = ()  # what the first hop may go by; anything if empty
    links: tuple = TRACED
    kinds: tuple = COMPUTING
    is_busy: bool = False  # the request wants a core while it is slow


def locks(function="planted_compact", threads=("compactor",), via=("lock",), **rest):
    return Case("chain_locks", function, threads, via, **rest)


def handoffs(*fields, **rest):
    return Case("chain_handoffs", *fields, **rest)


def processes(*fields, **rest):
    return Case("chain_processes", *fields, **rest)


def servers(*fields, **rest):
    return Case("plain_chain_servers", *fields, **rest)


FUTEX = ("futex", "lock", "condition")
CASES = {
    "pool": handoffs("planted_render", (r"worker-\d",), ("condition",)),
    "queued": handoffs("planted_export", ("worker",), ("condition",)),
    "condition_then_lock": handoffs("planted_compact", (r"worker-\d", "compactor"), ("condition",)),
    "semaphore": handoffs("planted_render", ("worker",), ("semaphore",)),
    "timed_waits": handoffs("planted_render", ("worker",), ("semaphore",)),
    "event_fd": handoffs("planted_render", ("worker",), ("eventfd",)),
    "wake_by_signal": handoffs("planted_render", ("worker",), ("signal",)),
    "barrier": handoffs("planted_render", ("worker",)),
    "join": handoffs("planted_render", ("task",), ("exit",)),
    "own_computing": handoffs("planted_render", kinds=("cpu",), is_busy=True),
    "own_sleep": handoffs("planted_back_off", kinds=("sleep",)),
    "timed_out": handoffs("planted_timeout", kinds=("other", "sleep")),
    "uniform_pool": handoffs(""),
    "mutex": locks(),
    "two_mutexes": locks(threads=("indexer", "compactor")),
    "four_mutexes": locks(threads=("router", "planner", "indexer", "compactor")),
    "convoy": locks(),
    "changes_hands": locks(),
    "short_holds": locks("planted_compact_step", is_busy=True),
    "holder_sleeps": locks("planted_back_off", kinds=("sleep",)),
    "holder_in_io": locks("planted_fetch", kinds=("io",)),
    "writer_behind_readers": locks("planted_scan", ("scanner",)),
    "raw_futex": locks(via=FUTEX),
    "pthread_spin": locks(is_busy=True),
    "handwritten_spin": locks(via=(), links=EITHER, is_busy=True),
    "malloc_arena": locks("planted_trim", ("trimmer",), (), links=EITHER, is_busy=True),
    "std_future": Case("chain_cxx", "planted_render", ("worker",), FUTEX),
    "abseil_mutex": Case("chain_cxx", "planted_compact", ("compactor",), FUTEX),
    "rust_mutex": Case("chain.rs", "planted_compact", ("compactor",), FUTEX),
    "rust_channel": Case("chain.rs", "planted_compact", ("worker",), FUTEX),
    "backend_by_pipe": processes("planted_query", ("backend",), ("pipe",)),
    "backend_by_unix": processes("planted_query", ("backend",), ("socket",)),
    "backend_by_tcp": processes("planted_query", ("backend",), ("socket",)),
    "three_tiers": processes("planted_query", ("middle", "backend"), ("socket",)),
    "backend_outside": processes(""),
    "full_pipe": processes("planted_compress", ("logger",), links=EITHER),
    "file_flock": processes("planted_compact", ("compactor",), ("file lock",)),
    "file_fcntl": processes("planted_compact", ("compactor",), ("file lock",)),
    "child": processes("planted_compress", ("converter",), ("exit",)),
    "epoll_own": servers("planted_render", kinds=("cpu",), is_busy=True),
    "epoll_backend": servers("planted_query", ("backend",), ("socket",)),
    "thread_per_connection": servers("planted_compact", ("compactor",), ("lock",)),
    "process_per_connection": servers("planted_compact", ("compactor",), ("file lock",)),
}


def rust_build(tacho, rustc, harness, output):
    flags = ("-O", "-g", "-C", f"link-arg={harness}", "-o", output)
    tacho.run_program(rustc, SOURCE_DIR / "tests" / "programs" / "chain.rs", *flags)


def record(tacho, program, name, mode, recording, deny):
    """Records a scenario, and returns what it printed. The mode is run, noperf or exec."""
    env = {}
    if name == "backend_outside":
        backend = tacho.start_program(program, "lone_backend")
        env.update(BACKEND_PORT=backend.stdout.readline().strip())
    if mode == "exec":
        process = tacho.start("exec", "--", program, name, env={**env, "LINGER": 1})
        printed = process.stdout.readline()
        assert printed, process.stderr.read()
        tacho("dump", process.pid, "-o", recording)
        process.communicate(timeout=TIMEOUT_S)
        assert process.returncode == 0
    else:
        prefix = (deny, "perf", "--") * (mode == "noperf")
        run = (*prefix, tacho.path, "run", "-o", recording, "--", program, name)
        printed = tacho.run_program(*run, env=env).stdout
    own = json.loads(printed)
    if name == "backend_outside":
        own["peers"] = (f":{env['BACKEND_PORT']}", f"process {backend.pid}")
    return own


def why_arguments(name, recording):
    return ("why", recording) + ("request",) * (not CASES[name].program.startswith("plain_"))


def check_delay_happened(name, own):
    """A signal may reorder a lock's queue, so a few planted delays can miss their request."""
    durations_ns, every = own["durations_ns"], own["slow_every"]
    planted_ns = durations_ns[every - 1 :: every]
    delayed = sum(ns > 15e6 for ns in planted_ns)
    assert statistics.median(durations_ns) < 15e6, "typical requests are slow too"
    assert (delayed >= 12) == (name != "uniform_pool"), f"the planted ones took {planted_ns}"


def check_nothing_is_blamed(causes):
    for cause in causes:
        assert "runnable" in (
            cause["kind"],
            (cause["root"] or {}).get("kind"),
        ), "a cause is invented"


def check_peer_is_named(cause, own):
    root = cause["root"]
    assert root and root["peer"], "no peer is named"
    assert any(peer in root["peer"] for peer in own["peers"]), "the wrong peer is named"
    assert root["thread"] is None and root["stack"] == "", "the peer's work is invented"


def check_own_cause(case, cause):
    assert cause["root"] is None and not cause["chain"], "another thread is blamed"
    assert case.function in cause["stack"], "the planted function is not in the stack"
    assert cause["kind"] in case.kinds, "the kind is wrong"


def check_chain(name, case, cause, own):
    root, chain = cause["root"], cause["chain"]
    assert root, "there is no root"
    assert case.function in (root["stack"] or ""), "the planted function is not in the root"
    assert root["kind"] in case.kinds, "the root's kind is wrong"
    assert all(chain[-1][key] == root[key] for key in ("thread", "pid", "kind", "stack"))

    # The lock may be followed through those who queued for it, or straight to its holder.
    followers = r"(follower-\d )*" * (name == "convoy")
    threads = " ".join(str(hop["thread"]) for hop in chain)
    assert re.fullmatch(followers + " ".join(case.threads), threads), "the threads are wrong"
    for hop in chain:
        if name == "child":
            assert hop["pid"] not in own["pids"].values(), "a pid is wrong"
        else:
            assert hop["pid"] == own["pids"].get(
                hop["thread"], own["pids"]["main"]
            ), "a pid is wrong"
    assert all(hop["link"] in case.links for hop in (*chain, root)), "a link is not traced"
    assert not case.via or chain[0]["via"] in case.via, "the first hop's means is wrong"


def first_cause(name, causes):
    """A busy request that gets under half a core has lost more time to that than to the plant."""
    if CASES[name].is_busy:
        causes = [cause for cause in causes if cause["kind"] != "runnable"]
    assert causes, "there is no cause"
    return causes[0]


def check(name, answer, own):
    """Asserts that the answer of `tacho why --json` has the scenario's cause first."""
    case, causes = CASES[name], answer["causes"]
    if name == "uniform_pool":
        return check_nothing_is_blamed(causes)
    first = first_cause(name, causes)
    if name == "backend_outside":
        check_peer_is_named(first, own)
    elif case.threads:
        check_chain(name, case, first, own)
    else:
        check_own_cause(case, first)
    for cause in causes:
        root = cause["root"] or {}
        if cause["kind"] != "runnable":
            assert root.get("thread") not in BYSTANDERS, "a bystander is blamed"
        if name == "short_holds":
            assert root.get("kind") != "sleep", "the holder is said to sleep"
