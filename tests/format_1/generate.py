"""Write the dump of generated data, and what it should read as: `python -m tests.format_1.generate`.

Once format 1 is released, the dump stands for what users have stored. Migrate it; never write it again.
"""

import json
import os
import shutil
import subprocess
import sys

from rankq import Client
from rankq.demo import shop
from rankq.shared.store import connection
from rankq.shared.store.releases import experiments, releases
from rankq.trainer.online.job import MetricsJob
from rankq.worker.loop import BatchWorker
from tests.format_1 import contents
from tests.support import labelled_rows
from tests.support.redis_server import RedisServer

HEAVY_EVENTS = 3_500


def rankq(server, *arguments):
    command = [sys.executable, "-m", "rankq", *arguments]
    subprocess.run(command, env=os.environ | {"REDIS_URL": server.url}, check=True, stdout=subprocess.DEVNULL)


def stock(server, client):
    events, items = shop.generate(users=200, items=48, events=4_000).write(server.folder)
    rankq(server, "import", "--events", events, "--items", items)
    client.put_users(
        {"user_id": f"u{n}", "country": ["DE", "NZ"][n % 2], "age": 20 + n % 40} for n in range(200)
    )
    client.put_items([{"item_id": "i0", "available": False}, {"item_id": "007", "title": "Crème brûlée"}])
    # The items from i16 to i31 are only in this user's archive.
    client.record_many(
        {"user_id": "heavy", "item_id": f"i{n if n < 32 else n % 16}", "type": "view", "timestamp": time}
        for n, time in enumerate(range(int(shop.END) - 2_000 * HEAVY_EVENTS, int(shop.END), 2_000))
    )
    client.record("u2", "007", type="purchase", value=18.5, timestamp=shop.END, event_id="order-1")
    client.record("gone", "i1", timestamp=shop.END)
    client.forget("gone")
    client.set_default_rules(exclude_tags=["coffee"], caps={"brand": 2})


def serve(store, client, user_ids):
    """Each user gets a list, and clicks its second item."""
    jobs = client.enqueue_many({"user_id": user_id, "n": 5, "at": shop.END + 60} for user_id in user_ids)
    BatchWorker(store).work(burst=True)
    for result in map(client.result, jobs):
        item_id, request_id = result.items[1].item_id, result.request_id
        client.record(result.user_id, item_id, type="click", timestamp=shop.END + 90, request_id=request_id)


def save(server, store):
    """Jobs and workers pass, so they are left out. Nothing else may expire."""
    store.redis.delete(*store.redis.keys("rq:*"))
    for key in store.redis.scan_iter():
        store.redis.persist(key)
    store.redis.save()
    dump = server.folder / "dump.rdb"
    if not dump.read_bytes().startswith(b"REDIS0010"):
        sys.exit("Use redis-server 7.0: every later Redis and Valkey loads its dumps.")
    shutil.copy(dump, contents.DUMP)


def main():
    with RedisServer() as server:
        store, client = connection.connect(server.url, prefix="rankq"), Client(server.url)
        stock(server, client)
        rankq(server, "train", "--rounds", "30")
        control = releases.live_id(store)
        if releases.get(store, control).settings.blend:
            sys.exit("The release has no trees. Generate more events.")
        rows = labelled_rows.write(server.folder / "rows.csv", labelled_rows.records())
        rankq(server, "train", "--model", "search", "--rows", rows, "--rounds", "20")

        treatment = releases.put(store, releases.get(store, control)).id
        experiments.start(store, control, treatment, 0.5)
        serve(store, client, [f"u{n}" for n in range(1, 9)])
        MetricsJob(store).run()
        serve(store, client, ["u9", "u10"])  # these stay in the log
        save(server, store)

        expected = {
            read.__name__: read(store) for read in (contents.records, contents.answers, contents.metrics)
        }
        MetricsJob(store).run()
        expected |= {"metrics_with_the_log": contents.metrics(store), "written": store.redis.time()[0]}
    contents.EXPECTED.write_text(json.dumps(expected, indent=1) + "\n")
    print(f"Wrote {contents.DUMP.name} ({contents.DUMP.stat().st_size:,} bytes) and {contents.EXPECTED.name}")


if __name__ == "__main__":
    main()
