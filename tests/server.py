"""A loopback stand-in for the archives: files with byte ranges, an S3 listing, a STAC API and a token service.

`python -m tests.server FOLDER DELAY` serves a folder with that many seconds added to each request.
"""

import json
import re
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: dict


class Server(ThreadingHTTPServer):
    """`fault` may answer a request with a status, or with "cut" to break off the reply. `page` may alter a search's."""

    daemon_threads = True
    request_queue_size = 256

    def __init__(self, folder, delay=0.0):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.delay = Path(folder), delay
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.items, self.requests, self.sent, self.tokens = [], [], 0, 0
        self.fault = lambda request: None
        self.page = lambda request, page: page

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Clients hang up when they have what they need."""

    def publish(self, items):
        """Offer these items to searches, with their local assets served from here."""
        for item in json.loads(json.dumps(items)):
            for asset in item["assets"].values():
                asset["href"] = asset["href"].replace(str(self.folder), self.url)
            self.items.append(item)
        return f"{self.url}/stac"

    def search(self, request):
        body = request.body
        start, end = (part.strip(".")[:19] for part in body.get("datetime", "../..").split("/"))
        west, south, east, north = body["bbox"]

        def matches(item):
            times, box = item["properties"], item["bbox"]
            first, last = (times.get(f"{side}_datetime") or times["datetime"] for side in ("start", "end"))
            here = box[0] <= east and box[2] >= west and box[1] <= north and box[3] >= south
            return (
                here and item["collection"] in body["collections"] and last[:19] >= start and first[:19] <= (end or "9")
            )

        found, offset = list(filter(matches, self.items)), body.get("token", 0)
        following = {
            "rel": "next",
            "method": "POST",
            "href": f"{self.url}/stac/search",
            "body": body | {"token": offset + body["limit"]},
        }
        features = found[offset : offset + body["limit"]]
        page = {
            "type": "FeatureCollection",
            "features": features,
            "numberMatched": len(found),
            "links": [following] if features else [],
        }
        return self.page(request, page)

    def listing(self, request):
        bucket, prefix = self.folder / request.path.strip("/"), request.query.get("prefix", [""])[0]
        files = {str(path.relative_to(bucket)): path.stat() for path in sorted(bucket.rglob("*")) if path.is_file()}
        entries = "".join(
            f'<Contents><Key>{key}</Key><Size>{status.st_size}</Size><ETag>"{status.st_mtime_ns}"</ETag></Contents>'
            for key, status in files.items()
            if key.startswith(prefix)
        )
        return f"<ListBucketResult><IsTruncated>false</IsTruncated>{entries}</ListBucketResult>"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        """Requests are kept in the server's list instead."""

    def answer(self):
        server, url = self.server, urlsplit(self.path)
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        request = Request(self.command, unquote(url.path), parse_qs(url.query), self.headers, body)
        server.requests.append(request)
        time.sleep(server.delay)
        fault = server.fault(request)
        if isinstance(fault, int):
            self.reply(fault, "")
        elif request.path == "/sent":
            self.reply(200, str(server.sent))
        elif request.path.startswith("/token/"):
            server.tokens += 1
            self.reply(200, json.dumps({"msft:expiry": "2100-01-01T00:00:00Z", "token": f"sig=secret{server.tokens}"}))
        elif request.path == "/stac":
            link = {"rel": "search", "method": "POST", "href": f"{server.url}/stac/search"}
            self.reply(200, json.dumps({"type": "Catalog", "id": "mock", "links": [link]}))
        elif request.path == "/stac/search":
            self.reply(200, json.dumps(server.search(request)))
        elif "list-type" in request.query:
            self.reply(200, server.listing(request))
        else:
            self.send_file(server.folder / request.path.lstrip("/"), cut=fault == "cut")

    do_GET = do_HEAD = do_POST = answer  # noqa: N815

    def reply(self, status, text):
        self.send_response(status)
        self.send_header("Content-Length", len(text.encode()))
        self.end_headers()
        self.wfile.write(b"" if self.command == "HEAD" else text.encode())

    def send_file(self, path, cut):
        if not path.is_file():
            return self.reply(404, "")
        status, wanted = path.stat(), re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        first, last = (
            (int(wanted[1]), min(int(wanted[2] or 2**62), status.st_size - 1)) if wanted else (0, status.st_size - 1)
        )
        self.send_response(206 if wanted else 200)
        if wanted:
            self.send_header("Content-Range", f"bytes {first}-{last}/{status.st_size}")
        self.send_header("Content-Length", last - first + 1)
        self.send_header("Accept-Ranges", "bytes")
        self.send_header("ETag", f'"{status.st_mtime_ns}"')
        self.send_header("Last-Modified", formatdate(status.st_mtime, usegmt=True))
        self.end_headers()
        self.close_connection |= cut
        if self.command != "HEAD":
            with path.open("rb") as file, suppress(ConnectionError):
                sent = self.connection.sendfile(file, first, (last - first + 1) // (2 if cut else 1))
                self.server.sent += sent
        return None


if __name__ == "__main__":
    served = Server(sys.argv[1], float(sys.argv[2]))
    print(served.url, flush=True)
    served.serve_forever()
