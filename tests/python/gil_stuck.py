"""The main thread keeps the GIL while it waits for a mutex, whose holder waits for the GIL."""

import ctypes
import os
import threading
import time

keeping, releasing = ctypes.PyDLL(None), ctypes.CDLL(None)
mutex = ctypes.create_string_buffer(64)
is_locked = threading.Event()


def hold_mutex():
    releasing.pthread_mutex_lock(mutex)
    is_locked.set()
    while True:
        time.sleep(0.01)


waiter = threading.Thread(target=hold_mutex)
waiter.start()
is_locked.wait()
print(os.getpid(), waiter.native_id, flush=True)
keeping.pthread_mutex_lock(mutex)
