"""Reads its own interpreter through probe.c, and prints what it finds as JSON.

usage: probed.py LIBRARY find|offsets|lock|all_stacks|subinterpreter|steps
"""

import asyncio
import ctypes
import json
import os
import signal
import sys
import threading

probe = ctypes.PyDLL(sys.argv[1])
probe.probe_walk.restype = probe.probe_step.restype = ctypes.c_char_p
match = probe.probe_find()
stacks = {}


def parse(text):
    *lines, end = text.decode().split("\n")
    rows = [line.split("\t") for line in lines]
    return {"frames": [[*row[:2], *map(int, row[2:])] for row in rows], "end": int(end)}


def look(case, by_handle=1):
    read, line = parse(probe.probe_walk(by_handle)), sys._getframe().f_lineno
    frame, own = sys._getframe(), []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        own.append([name, code.co_filename, code.co_firstlineno, frame.f_lineno if own else line])
        frame = frame.f_back
    stacks[case] = {**read, "own": own}


class Shape:
    def __init__(self, action):
        action()


def recurse(depth, action):
    return recurse(depth - 1, action) if depth else action()


def made(name, file, padding=0):
    """A function that calls its argument, with a code object of its own."""
    space = {}
    body = "".join(f"    x = {i}\n" + "\n" * (i % 7 * 40) for i in range(padding))
    exec(compile(f"def {name}(action):\n{body}    return action()", file, "exec"), space)
    return space.pop(name)


def inner_generator(action):
    try:
        yield action()
    except KeyError:
        yield action()


def outer_generator(action):
    yield from inner_generator(action)


def throw(action):
    generator = outer_generator(action)
    for _ in generator:
        generator.throw(KeyError())


async def task():
    await asyncio.sleep(0)
    look("task")


async def tasks():
    await asyncio.gather(task())


def crowd():
    done = threading.Event()
    first = threading.Thread(target=lambda: done.wait() and look("thread", by_handle=0))
    threads = [first] + [threading.Thread(target=done.wait) for _ in range(50)]
    for thread in threads:
        thread.start()
    look("crowd")
    done.set()
    for thread in threads:
        thread.join()


def find():
    note = ctypes.c_char.in_dll(probe, "note")
    return {"match": match, "note": ctypes.string_at(ctypes.addressof(note)).decode()}


def offsets():
    return probe.offsets_wrong(ctypes.byref(ctypes.c_char.in_dll(probe, "interpreter")))


def lock():
    runtime = ctypes.addressof(ctypes.c_char.in_dll(ctypes.pythonapi, "_PyRuntime"))
    return probe.probe_holds_lock(ctypes.c_size_t(runtime), ctypes.c_size_t(1 << 18))


def all_stacks():
    sorted([0], key=lambda _: look("callback"))
    for _ in range(100):  # until the call is specialised, and has a shim
        Shape(lambda: look("constructor"))
    throw(lambda: look("throw"))
    next(outer_generator(lambda: look("generator")))
    asyncio.run(tasks())
    for name in "é", "函数", "𠀀", "long" * 100:
        made(name, f"/{name}.py")(lambda: look(name[:4]))
    made("big", "big.py", padding=600)(lambda: look("big"))
    made("x" * 600, "\udcff.py")(lambda: look("cut"))
    recurse(300, lambda: look("deep"))
    recurse(600, lambda: look("too deep"))
    crowd()
    foreign = ctypes.CFUNCTYPE(None, ctypes.c_void_p)(lambda _: look("foreign"))
    ctypes.CDLL(sys.argv[1]).probe_call_on_thread(foreign)
    return stacks


def subinterpreter():
    """The stack of a thread that is inside a second interpreter, as probe.c prints it."""
    import _testcapi

    source = f"""if True:
        import os
        def within():
            os.kill({os.getpid()}, {signal.SIGUSR1.value})
        within()"""
    probe.probe_walk_at(signal.SIGUSR1.value)
    _testcapi.run_in_subinterp(source)
    return parse(ctypes.string_at(ctypes.addressof(ctypes.c_char.in_dll(probe, "text"))))


def leaf():
    pass


def call_0(code):
    type(leaf)(code.replace(), {})(leaf)


def call_1(code):
    max([leaf], key=type(leaf)(code.replace(), {}))


def churn(codes):
    call_0(codes[0])
    throw(leaf)
    call_1(codes[1])
    Shape(leaf)


def steps():
    """Every stack that a child has at any instruction, while it makes and frees code objects."""
    codes = [made(f"made_{i}", f"made_{i}.py").__code__ for i in range(2)]
    for _ in range(50):
        churn(codes)
    child = os.fork()
    if child == 0:
        probe.probe_stop()
        churn(codes)
        probe.probe_stop()
        os._exit(0)
    os.waitpid(child, 0)
    seen = [parse(text) for text in iter(lambda: probe.probe_step(child), None)]
    os.kill(child, signal.SIGKILL)
    os.waitpid(child, 0)
    return seen


print(json.dumps(globals()[sys.argv[2]]()))
