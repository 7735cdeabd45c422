"""The manual's examples run, its links lead somewhere, and it names every key."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import covercube
from covercube import simulate
from covercube.cli import app
from covercube.core.documents import parse_yaml
from covercube.core.settings import Settings
from covercube.recipe import load

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.M | re.S)


def test_the_tutorial_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"shape": (32, 32), "resolution": 240, "paddock_side": 5, "first": "2017-03", "scenes_per_season": 2}
    simulate.write("data", **settings)
    names = {}
    for language, text in blocks(ROOT / "docs/tutorial.md"):
        if language == "yaml":
            with open("recipe.yaml", "a") as recipe:
                recipe.write(text)
        elif language == "python":
            exec(text, names)
        for line in text.splitlines() if language == "sh" else ():
            assert CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False).exit_code == 0, line
    assert names["at_risk"].shape == (32, 32)
    assert names["worst"]["rank"].tolist() == [1, 2, 3, 4, 5]
    assert len(list(tmp_path.glob("maps/*.tif"))) == 2
    assert covercube.run("recipe.yaml")["cube"].computed == 0


def test_the_python_of_the_simulation_and_recipe_pages_runs_as_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("recipe.yaml").write_text(
        "{output: out, sources: {l: {use: usgs-landsat, files: data/landsat}}, layers: {sr: l}}"
    )
    names = {}
    for page in ("simulation", "recipe"):
        exec("".join(text for language, text in blocks(ROOT / f"docs/{page}.md") if language == "python"), names)
    assert (names["cover"].shape, len(names["paddocks"])) == ((3, 64, 64), 9)
    spring = names["scenes"].sel(band="nir", time=slice("2024-09", "2024-11")).to_numpy()
    np.testing.assert_allclose(
        names["cube"]["sr_nir"][-1], np.ma.median(np.ma.masked_invalid(spring), 0).filled(np.nan), 1e-5
    )


@pytest.mark.parametrize("page", [page for page in PAGES if "```yaml" in page.read_text()], ids=lambda page: page.name)
def test_each_piece_of_a_recipe_is_valid(page):
    for text in (text for language, text in blocks(page) if language == "yaml"):
        piece = parse_yaml(text, page.name)
        piece = {"classify": {"features": "v", **piece}} if "labels" in piece else piece
        assert load({"output": "out", "layers": {"v": "s"}} | piece).layers


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings], anchor


def test_every_key_of_a_recipe_is_in_the_manual():
    def sections(base):
        return [each for child in base.__subclasses__() for each in (child, *sections(child))]

    manual = "".join(page.read_text() for page in PAGES)
    words = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", manual))))
    own = [
        each for each in sections(Settings) if re.search(r"\.(section|settings|area|zones|recipe)$", each.__module__)
    ]
    assert {field.alias or name for each in own for name, field in each.model_fields.items()} - words == set()
