"""Makes and frees code objects on two threads, so that their addresses are reused. The function
made_N is called by call_N alone."""

import threading
import time

KINDS = 5


def compiled(source, name, file):
    space = {}
    exec(compile(source, file, "exec"), space)
    return space[name]


def work():
    made = [
        compiled(f"def made_{i}(): return sum(range(30))", f"made_{i}", f"made_{i}.py").__code__
        for i in range(KINDS)
    ]
    callers = [compiled(f"def call_{i}(f): f()", f"call_{i}", "calls.py") for i in range(KINDS)]
    while time.thread_time() < 0.2:
        for _ in range(100):
            for code, caller in zip(made, callers):
                name = "".join(list(code.co_name))  # a new string, at a reused address too
                names = {"co_qualname" if hasattr(code, "co_qualname") else "co_name": name}
                caller(type(work)(code.replace(**names), {"__builtins__": __builtins__}))


thread = threading.Thread(target=work)
thread.start()
work()
thread.join()
