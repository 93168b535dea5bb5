"""`python -m benchmarks.load RATE SECONDS`: enqueue jobs at random moments, as independent users would."""

import random
import sys
import time

from benchmarks.rig import Rig
from rankq.shared.contract.settings import Settings

if __name__ == "__main__":
    rate, seconds = map(float, sys.argv[1:])
    rig = Rig(Settings.read().redis_url)
    users = rig.users(int(rate * seconds))
    due, sent = time.perf_counter(), 0
    while sent < len(users):
        time.sleep(max(due - time.perf_counter(), 0))
        first = sent
        while due <= time.perf_counter() and sent < len(users):
            due += random.expovariate(rate)
            sent += 1
        rig.client.enqueue_many([{"user_id": user} for user in users[first:sent]])
