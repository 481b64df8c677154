"""One thread sleeps without releasing the GIL, mostly briefly, while the main thread wants it."""

import ctypes
import threading
import time

keeping = ctypes.PyDLL(None)


def sleep_with_gil():
    print(threading.get_native_id(), flush=True)
    for duration_us in ([8000] * 8 + [200000]) * 3:
        keeping.usleep(duration_us)


sleeper = threading.Thread(target=sleep_with_gil)
sleeper.start()
while sleeper.is_alive():
    time.sleep(0.0001)
