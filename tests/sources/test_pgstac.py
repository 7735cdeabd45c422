"""Discovery against a real stac-fastapi-pgstac server: `make test-stac`."""

import json
import os
import shutil
import subprocess
import tempfile
from datetime import datetime, timedelta
from pathlib import Path

import pytest
from shapely import box

from tests.processes import TOOLS, Process, free_port, wait_until
from tests.rasters import cubed, flat, item

pytestmark = pytest.mark.server


@pytest.fixture
def api(tmp_path):
    """Gives a function that loads a collection's items, and returns the API's address."""
    binaries, user = max(Path("/usr/lib/postgresql").glob("*/bin")), "postgres" if os.geteuid() == 0 else None
    database, port = free_port(), free_port()
    env = {
        "PGHOST": "127.0.0.1",
        "PGPORT": str(database),
        "PGUSER": "postgres",
        "PGPASSWORD": "x",
        "PGDATABASE": "postgres",
    }

    def pypgstac(*arguments):
        return subprocess.run([TOOLS / "pgstac/bin/pypgstac", *arguments], env=os.environ | env, check=True)

    def load(items):
        extent = {"spatial": {"bbox": [[-180, -90, 180, 90]]}, "temporal": {"interval": [[None, None]]}}
        collection = {
            "type": "Collection",
            "stac_version": "1.0.0",
            "id": "scenes",
            "description": "-",
            "license": "CC0-1.0",
        }
        for table, rows in (("collections", [collection | {"extent": extent, "links": []}]), ("items", items)):
            (tmp_path / "rows.ndjson").write_text("\n".join(map(json.dumps, rows)))
            pypgstac("load", table, tmp_path / "rows.ndjson")
        return f"http://127.0.0.1:{port}"

    with tempfile.TemporaryDirectory() as data:
        shutil.chown(data, user or os.geteuid())
        subprocess.run(
            [binaries / "initdb", "-D", data, "-A", "trust", "-E", "UTF8", "-U", "postgres"],
            user=user,
            cwd=data,
            check=True,
        )
        with Process(
            Path(data), binaries / "postgres", "-D", data, "-h", "127.0.0.1", "-p", database, "-k", "", user=user
        ):
            wait_until(lambda: subprocess.run([binaries / "pg_isready"], env=env, check=True), "PostgreSQL")
            pypgstac("migrate")
            app = "--factory", "stac_fastapi.pgstac.app:create_app", "--host", "127.0.0.1", "--port", port
            with Process(tmp_path / "api", TOOLS / "pgstac/bin/uvicorn", *app, port=port, **env):
                yield load


def test_paging_dates_place_and_filters(tmp_path, api):
    first = item(tmp_path, "a", "", {"value": flat(7)})
    items = []
    for number in range(130):
        when = datetime(2020, 2, 10, 23, 50) + timedelta(number)
        properties = first["properties"] | {
            "datetime": f"{when.isoformat()}Z",
            "eo:cloud_cover": 90 * (number % 4 == 0),
        }
        for name, bounds in (("here", first["bbox"]), ("far", [10, 10, 11, 11])):
            placed = {"id": f"{name}{number}", "bbox": bounds, "geometry": box(*bounds).__geo_interface__}
            items.append(first | placed | {"properties": properties | {"platform": name}})
    source = {"stac": {"url": api(items), "collection": "scenes", "page": 7, "where": {"eo:cloud_cover": {"lt": 50}}}}
    cube = cubed(tmp_path, source, area=first["bbox"], time={"start": "2020-03", "end": "2020-05"})
    # The solar days from 1 March to 31 May are those of items 19 to 110, and every fourth is cloudy.
    assert cube.v_count.max() == sum(number % 4 > 0 for number in range(19, 111))
    assert cube.v.max() == 7
