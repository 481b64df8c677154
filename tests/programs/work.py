"""Threads, a forked pool and subprocesses."""

import multiprocessing
import subprocess
from concurrent.futures import ThreadPoolExecutor


def count_primes(limit):
    return sum(all(n % d for d in range(2, int(n**0.5) + 1)) for n in range(2, limit))


def by_way_of_a_shell(limit):
    return subprocess.check_output(["sh", "-c", f"echo {count_primes(limit)}"], text=True).strip()


with multiprocessing.get_context("fork").Pool(2) as pool:
    print(pool.map(count_primes, range(20000, 20004)))
with ThreadPoolExecutor(4) as threads:
    print(list(threads.map(by_way_of_a_shell, range(5000, 5016))))
