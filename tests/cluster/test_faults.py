"""Seeded trials in which processes die and the bucket misbehaves, while a reader watches. TRIALS=50 runs fifty."""

import http.client
import json
import os
import random
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import xarray as xr

import covercube
from tests.processes import Process, free_port, scheduler, wait_until, worker
from tests.rasters import tif

pytestmark = pytest.mark.server

CODES = {403: "ExpiredToken", 429: "TooManyRequests", 503: "SlowDown"}


class Proxy(ThreadingHTTPServer):
    """Passes requests on to the bucket, but spoils a share of them."""

    daemon_threads, request_queue_size = True, 256

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Spoiler)
        self.port, self.rng, self.share, self.writes, self.spoilt = port, random.Random(), 0.0, 0, 0

    def handle_error(self, *_):
        """Either side may die at any time."""


class Spoiler(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def log_message(self, *_):
        """Silent."""

    def forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        fault = proxy.rng.choice([*CODES, "cut", "lost"]) if proxy.rng.random() < proxy.share else None
        proxy.spoilt += fault is not None
        if fault in CODES:
            data = f"<Error><Code>{CODES[fault]}</Code><Message>{CODES[fault]}</Message></Error>".encode()
            status, headers = fault, [("Content-Length", len(data))]
        else:
            upstream = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=30)
            upstream.request(self.command, self.path, body, {k: v for k, v in self.headers.items() if k != "Expect"})
            reply = upstream.getresponse()
            status, data = reply.status, reply.read()
            headers = [(key, value) for key, value in reply.getheaders() if key.lower() != "transfer-encoding"]
            headers += [] if reply.getheader("Content-Length") else [("Content-Length", len(data))]
            upstream.close()
            proxy.writes += self.command == "PUT"
        self.close_connection = fault in ("cut", "lost")
        if fault != "lost":  # the request took effect, and its sender never hears
            self.send_response_only(status)
            for header in headers:
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else data[: len(data) // 2] if fault == "cut" else data)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward  # noqa: N815


class Rig:
    """A cluster behind the proxy, and three states of one archive with the cube that each should give."""

    def __init__(self, folder, bucket):
        self.folder, self.bucket, self.proxy, self.port = folder, bucket, Proxy(bucket.port), free_port()
        threading.Thread(target=self.proxy.serve_forever, daemon=True).start()
        self.env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.proxy.server_port}"}
        self.scheduler = scheduler(folder / "scheduler", self.port)
        self.workers = [worker(folder / f"worker{n}", self.port, **self.env) for n in range(2)]
        self.states = {
            "first": ["03-01", "04-01", "05-01"],
            "append": ["06-01", "07-01", "08-01"],
            "revision": ["04-15"],
        }
        self.cubes = {}
        for state, days in self.states.items():
            for day in days:
                values = np.random.default_rng(int(day.replace("-", ""))).integers(1, 9999, (192, 192), "int16")
                compress = "deflate" if int(day[:2]) % 2 else "none"  # one for each reader
                tif(folder / f"in/2020-{day}.tif", values, tiled=True, blockxsize=64, blockysize=64, compress=compress)
            self.cubes[state] = covercube.cube(self.recipe(str(folder)), overwrite=True).store.dataset().load()

    def recipe(self, place):
        layers = {"v": "s", "double": {"expr": "2 * v"}}
        source = {"files": f"{place}/in/{{time:%Y-%m-%d}}.tif", "every": "month"}
        return {"output": f"{place}/out", "sources": {"s": source}, "layers": layers, "grid": {"tile": 96}}

    def client(self, place):
        (self.folder / "recipe.yaml").write_text(json.dumps(self.recipe(place)))
        command = "covercube", "cube", self.folder / "recipe.yaml", "--scheduler", f"tcp://127.0.0.1:{self.port}"
        return Process(self.folder / "client", *command, **self.env)

    def strike(self, target, client, rng):
        victims = {"client": [client], "worker": [rng.choice(self.workers)], "bucket": [self.bucket.server]}
        for victim in victims.get(target, [self.scheduler, *self.workers]):
            victim.kill()
            if victim is not client:
                victim.start()


@pytest.fixture(scope="module")
def rig(tmp_path_factory, bucket):
    rig = Rig(tmp_path_factory.mktemp("faults"), bucket)
    with rig.scheduler, rig.workers[0], rig.workers[1]:
        yield rig
    rig.proxy.shutdown()


def watch(bucket, url, allowed, stop, reads):
    """Each read that no publication overlapped must be a whole state, but for any period marked as being revised."""
    while not stop.wait(0.3):
        with suppress(Exception):  # nothing is published yet, or the bucket is down
            root = bucket.fs.cat_file(f"{url}/zarr.json")
            seen = bucket.open(url)
            if bucket.fs.cat_file(f"{url}/zarr.json") == root:
                revising = [f"{period}-01" for period in seen.attrs.get("revising", [])]
                whole = (cube.drop_sel(time=revising, errors="ignore") for cube in allowed)
                reads.append(any(map(seen.drop_sel(time=revising, errors="ignore").equals, whole)))


PLACES = {}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TRIALS", 6))))
def test_a_finished_store_equals_the_clean_one(rig, bucket, seed):
    """Trials take turns at a first run, an append to it, and a revision of that."""
    rng, states = random.Random(seed), list(rig.states)
    place = PLACES.setdefault(seed // 3, bucket.folder())
    for day in (day for state in states[: seed % 3 + 1] for day in rig.states[state]):
        if not bucket.fs.exists(f"{place}/in/2020-{day}.tif"):
            bucket.fs.put_file(rig.folder / f"in/2020-{day}.tif", f"{place}/in/2020-{day}.tif")
    allowed = [rig.cubes[state] for state in states[max(0, seed % 3 - 1) : seed % 3 + 1]]
    stop, reads = threading.Event(), []
    reader = threading.Thread(target=watch, args=(bucket, f"{place}/out/cube.zarr", allowed, stop, reads))
    reader.start()
    rig.proxy.rng, rig.proxy.share, spoilt = random.Random(seed), 0.04, rig.proxy.spoilt
    try:
        with rig.client(place) as client:
            moment = rig.proxy.writes + rng.randrange(2, 24)
            wait_until(lambda: rig.proxy.writes >= moment or not client.alive, "the moment to strike")
            assert client.alive, client.log
            target = ("worker", "client", "scheduler", "bucket")[seed % 4]
            rig.strike(target, client, rng)
            status = client.wait()
            assert status == 0 or target in ("client", "scheduler"), client.log
        if status:
            with rig.client(place) as client:
                assert client.wait() == 0, client.log
        before = len(reads)
        wait_until(lambda: len(reads) > before, "a last read")
    finally:
        stop.set()
        reader.join()
    assert all(reads)
    assert rig.proxy.spoilt > spoilt
    finished = bucket.open(f"{place}/out/cube.zarr")
    xr.testing.assert_equal(finished, allowed[-1])
    assert "revising" not in finished.attrs
    assert "Traceback" not in client.log
    texts = [log.read_bytes() for log in rig.folder.glob("*/log")] + list(
        bucket.fs.cat(bucket.fs.find(f"{place}/out")).values()
    )
    assert not any(os.environ["AWS_SECRET_ACCESS_KEY"].encode() in text for text in texts)
