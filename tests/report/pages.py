"""Runs the stage on planted stores, and reads a page back as its script would."""

import base64
import gzip
import html
import io
import json
import re
from itertools import combinations
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.colors import to_rgb
from PIL import Image
from skimage.color import rgb2lab

from covercube.core.zones import Zones
from covercube.report import stage
from covercube.report.section import Report
from covercube.zones import stage as zones_stage
from tests.stores import job_at


def report(output, runner, zones=None, measured=(), **section):
    """`zones` is a GeoDataFrame, whose column `owner` makes groups."""
    if zones is not None:
        zones.to_file(path := Path(output).with_suffix(".gpkg"))
        zones = Zones(path=path, group="owner" if "owner" in zones else None, layers=measured)
    with job_at(output, runner, zones=zones) as job:
        if zones:
            zones_stage.run(job, zones)
        return stage.run(job, Report(**section))


def closest(colours, blindness):
    seen = np.clip(np.array([to_rgb(colour) for colour in colours]) ** 2.2 @ np.transpose(blindness), 0, 1)
    return min(np.linalg.norm(one - other) for one, other in combinations(rgb2lab(seen ** (1 / 2.2)), 2))


def unpacked(text):
    return gzip.decompress(base64.b64decode(text)).decode()


def picture(address):
    return Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))


class Page:
    def __init__(self, source):
        self.source = source if isinstance(source, str) else source.read_text("utf-8")

    @property
    def text(self):
        shown = re.sub(r"<(script|style)\b.*?</\1>", "", self.source, flags=re.S)
        return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", re.sub(r"</?b>", "", shown))).split())

    def view(self, name):
        return Page(re.search(rf'<section class="view" id="{name}">.*?(?=class="view|</main>)', self.source, re.S)[0])

    def paddock(self, name):
        articles = map(Page, re.findall(r"<article.*?</article>", self.source, re.S))
        return next(article for article in articles if article.text.startswith(f"{name} "))

    def chart(self, title):
        """Each trace's values by its name."""
        packed = re.search(rf'aria-label="Chart: {title}[^"]*" data-chart="([^"]*)"', self.source)[1]
        return {trace["name"]: np.array(trace["y"], float) for trace in json.loads(unpacked(packed))["data"]}

    def frames(self, layer):
        """Each frame's legend entries as a (y, x) array, by the frame's label."""
        part = re.search(rf'id="layer-{layer}">(.*?)<script[^>]*>(.*?)</script>', self.source, re.S)
        legend = dict(re.findall(r'--c:#(\w+)" title="([^"]*)"', part[1]))

        def named(address):
            pixels = np.array(picture(address).convert("RGBA"))
            return np.array([[legend[bytes(p[:3]).hex()] if p[3] else "" for p in row] for row in pixels])

        return {label: named(address) for label, address in json.loads(part[2])}

    @property
    def csv(self):
        return pd.read_csv(io.StringIO(unpacked(re.search(r'data-csv="([^"]*)"', self.source)[1])), index_col="time")
