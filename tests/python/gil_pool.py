"""A pool's worker, which runs none of this file's code, waits for the GIL as it takes a job."""

import concurrent.futures
import json

ROWS = [{"id": number, "score": number / 7} for number in range(30_000)]

with concurrent.futures.ThreadPoolExecutor(1) as pool:
    for _ in range(8):
        job = pool.submit(int)
        json.dumps(ROWS)
        job.result()
