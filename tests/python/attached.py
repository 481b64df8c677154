"""A program to attach to. Each line of input names a scenario, and is answered by one of JSON."""

import json
import os
import random
import sys
import threading
import time

TURN_S = 0.1


def compute():
    return sum(number * number for number in range(2000))


def by_key(number):
    return -number


def call_back():
    return sorted(range(2000), key=by_key)


def in_kernel():
    return os.urandom(100_000)


def spin(function, cpu_s):
    start_s = time.thread_time()
    while time.thread_time() - start_s < cpu_s:
        function()
    return time.thread_time() - start_s


def first(cpu_s):
    return spin(compute, cpu_s)


def second(cpu_s):
    return spin(call_back, cpu_s)


def third(cpu_s):
    return spin(in_kernel, cpu_s)


def work():
    """The CPU seconds of each phase. The last has a thread to itself."""
    used = {"first": first(5 * TURN_S), "second": second(3 * TURN_S)}
    thread = threading.Thread(target=lambda: used.update(third=third(2 * TURN_S)))
    thread.start()
    thread.join()
    return used


def burn():
    return first(2 * TURN_S)


def left():
    return compute()


def right():
    return in_kernel()


def alternate():
    """Changes function far more often than a recorder reads its samples."""
    return spin(lambda: random.choice((left, right))(), 3 * TURN_S)


def bursts():
    for _ in range(100):
        first(0.004)
        time.sleep(0.002)


def brief_threads():
    for _ in range(100):
        thread = threading.Thread(target=first, args=(0.004,))
        thread.start()
        thread.join()


def nap():
    start_s = time.monotonic()
    time.sleep(3 * TURN_S)
    return time.monotonic() - start_s


def fork():
    pid = os.fork()
    if pid == 0:
        burn()
        os._exit(0)
    os.waitpid(pid, 0)
    return pid


def transfer(own, other, both_hold):
    with own:
        both_hold.wait()
        other.acquire()  # the transfer


def audit(own, other, both_hold):
    with own:
        both_hold.wait()
        other.acquire()  # the audit


def deadlock():
    locks, both_hold = [threading.Lock(), threading.Lock()], threading.Barrier(2)
    for function, order in ((transfer, locks), (audit, locks[::-1])):
        threading.Thread(target=function, args=(*order, both_hold), daemon=True).start()


def forever():
    threading.Thread(target=first, args=(float("inf"),), daemon=True).start()


def long_names():
    """Sleeps under 40 KB of names that are new."""
    scope = {"time": time}
    callee = "time.sleep(0.01)"
    for _ in range(200):
        name = f"f{random.getrandbits(800):x}"
        exec(f"def {name}(): {callee}", scope)
        callee = f"{name}()"
    scope[name]()


def replace():
    os.execv(sys.executable, [sys.executable, __file__])


def serve():
    print("ready", flush=True)
    for line in sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)


serve()
