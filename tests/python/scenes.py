"""Plays the scenes that its arguments name."""

import ctypes
import json
import os
import platform
import struct
import sys
import threading
import time


def burn(seconds=0.1):
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        sum(range(2000))


def hold():
    print("ready", flush=True)
    input()


def take_nap():
    start = time.monotonic()
    time.sleep(0.3)
    print(json.dumps({"nap": time.monotonic() - start}), flush=True)


def keep_block():
    sys.kept = bytearray(32 << 20)


def start_worker():
    worker = threading.Thread(target=burn, args=(0.02,))
    worker.start()
    worker.join()


def in_child():
    burn()


def fork():
    burn()
    if os.fork() == 0:
        in_child()
        os._exit(0)
    os.wait()


def read_null():
    ctypes.string_at(0)


def descend(depth=10**6):
    return list(map(descend, [depth - 1])) if depth else read_null()


def crash_deep():
    descend(200)


def overflow():
    sys.setrecursionlimit(10**6)
    threading.stack_size(1 << 20)
    threading.Thread(target=descend).start()


def nest(depth=40):
    return nest(depth - 1) if depth else burn()


def await_lock(lock):
    lock.acquire()


def get_stuck():
    lock = threading.Lock()
    lock.acquire()
    threading.Thread(target=await_lock, args=(lock,), daemon=True).start()
    hold()


def make_functions():
    """Each stack has 100 new names of 300 bytes."""
    for batch in range(20):
        names = [f"made_{batch}_{i}_{'x' * 300}" for i in range(100)]
        source = "".join(f"def {a}(): {b}()\n" for a, b in zip(names, [*names[1:], "leaf"]))
        exec(f"{source}{names[0]}()", {"leaf": lambda: burn(0.015)})


def refuse_reads():
    """Installs a seccomp filter under which process_vm_readv fails with EPERM."""
    number = {"x86_64": 310, "aarch64": 270}[platform.machine()]
    load_number, skip_unless, refuse, allow = (
        (0x20, 0, 0, 0),
        (0x15, 0, 1, number),
        (0x06, 0, 0, 0x50001),
        (0x06, 0, 0, 0x7FFF0000),
    )
    steps = load_number, skip_unless, refuse, allow
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    prctl = ctypes.CDLL(None).prctl
    set_no_new_privs, set_seccomp, mode_filter = 38, 22, 2
    assert prctl(set_no_new_privs, *map(ctypes.c_long, (1, 0, 0, 0))) == 0
    assert prctl(set_seccomp, ctypes.c_long(mode_filter), program) == 0


def load_late():
    import zlib

    end = time.thread_time() + 0.1
    while time.thread_time() < end:
        zlib.compress(bytes(range(256)) * 1000)


for scene in sys.argv[1:]:
    globals()[scene]()
