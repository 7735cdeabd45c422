import json
import os
import uuid
from contextlib import ExitStack

import pytest
import s3fs
import xarray as xr
import yaml

from covercube.simulate import write
from covercube.sources import catalog
from tests.processes import Process, free_port


class Bucket:
    def __init__(self, folder):
        self.port = free_port()
        (folder / "data/bucket").mkdir(parents=True)
        quiet = {"MINIO_UPDATE": "off", "MINIO_BROWSER": "off", "MINIO_CALLHOME_ENABLE": "off"}
        keys = {
            "MINIO_ROOT_USER": os.environ["AWS_ACCESS_KEY_ID"],
            "MINIO_ROOT_PASSWORD": os.environ["AWS_SECRET_ACCESS_KEY"],
        }
        command = "minio", "server", "data", "--address", f"127.0.0.1:{self.port}", "--certs-dir", "certs"
        self.server = Process(folder, *command, port=self.port, **quiet, **keys)
        self.env = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{self.port}"}
        self.options = {"endpoint_url": self.env["AWS_ENDPOINT_URL"], "use_listings_cache": False}
        self.fs = s3fs.S3FileSystem(**self.options)

    def folder(self):
        return f"s3://bucket/{uuid.uuid4().hex[:8]}"

    def upload(self, folder, url):
        files = [path for path in folder.rglob("*") if path.is_file()]
        self.fs.pipe({f"{url}/{path.relative_to(folder)}": path.read_bytes() for path in files})

    def open(self, url):
        return xr.open_zarr(url, storage_options=self.options, consolidated=True, chunks=None, zarr_format=3).load()


@pytest.fixture(scope="session")
def bucket(tmp_path_factory):
    bucket = Bucket(tmp_path_factory.mktemp("minio"))
    with bucket.server:
        yield bucket


@pytest.fixture
def started():
    """Takes processes, and ends them after the test."""
    with ExitStack() as stack:
        yield stack.enter_context


class Demo:
    """The demo on a smaller landscape, run here and with its data in the bucket."""

    def __init__(self, folder, bucket):
        self.folder, self.bucket, self.url = folder, bucket, bucket.folder()
        write(folder / "data", shape=(64, 96), resolution=120, paddock_side=8, scenes_per_season=2)
        bucket.upload(folder, self.url)
        self.text = catalog.text("pipelines", "demo") + "\ngrid: {tile: 64}\n"
        (folder / "recipe.yaml").write_text(self.text)
        with Process(folder / "local", "covercube", "run", folder / "recipe.yaml", OMP_NUM_THREADS="1") as run:
            assert run.wait() == 0, run.log

    def recipe(self, output):
        return json.dumps(yaml.safe_load(self.text.replace("data/", f"{self.url}/data/")) | {"output": output})

    def check(self, output):
        """Every store in the bucket equals the one made here."""
        stores = sorted(path.name for path in (self.folder / "out").glob("*.zarr"))
        assert len(stores) >= 6
        for name in stores:
            xr.testing.assert_equal(
                self.bucket.open(f"{output}/{name}"), xr.open_zarr(self.folder / "out" / name).load()
            )
        assert self.bucket.fs.info(f"{output}/report/index.html")["ContentType"] == "text/html"


@pytest.fixture(scope="session")
def demo(tmp_path_factory, bucket):
    return Demo(tmp_path_factory.mktemp("demo"), bucket)
