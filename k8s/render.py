"""Renders each overlay for one recipe and image: `make k8s RECIPE=... IMAGE=...`. It needs kubectl."""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from covercube import CovercubeError, InputError
from covercube.core.documents import parse_yaml
from covercube.core.errors import redact
from covercube.recipe import load

HERE = Path(__file__).parent


def render(recipe: Path, image: str, gpu_image: str, folder: Path) -> list[Path]:
    check(recipe)
    folder.mkdir(parents=True, exist_ok=True)
    written = []
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(shutil.copytree(HERE, Path(scratch) / "k8s"))
        shutil.copy(recipe, root / "base/recipe.yaml")
        for overlay in sorted((root / "overlays").iterdir()):
            images = [
                {"name": "covercube", "newName": image},
                {"name": "covercube-cuda", "newName": gpu_image or image},
            ]
            (root.parent / "kustomization.yaml").write_text(
                json.dumps({"resources": [f"k8s/overlays/{overlay.name}"], "images": images})
            )
            written.append(folder / f"{overlay.name}.yaml")
            written[-1].write_bytes(subprocess.check_output(["kubectl", "kustomize", root.parent]))
    return written


def check(recipe: Path) -> None:
    """Pods see no file of this machine, and anyone who can read ConfigMaps sees the recipe."""
    loaded = load(recipe)
    for key, text in _texts(loaded.model_dump(mode="json")):
        if text.startswith("/"):
            raise InputError(f"{recipe.name}, {key}: pods cannot see {text}. Put it in a bucket, and give its URL.")
    for key, text in _texts(parse_yaml(recipe.read_bytes(), recipe.name)):
        if "://" in text and redact(text) != text and ("@" in text or "=" in text):
            raise InputError(
                f"{recipe.name}, {key}: the URL may hold a credential. Name a variable under `access` instead."
            )


def _texts(value: object, key: str = "") -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield key.lstrip("."), value
    for name, inner in value.items() if isinstance(value, dict) else ():
        yield from _texts(inner, f"{key}.{name}")
    for inner in value if isinstance(value, list) else ():
        yield from _texts(inner, key)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for argument in ("recipe", "image", "gpu_image", "folder"):
        parser.add_argument(argument)
    given = parser.parse_args()
    if not given.image:
        sys.exit("error: name the image that you built from deploy/Dockerfile: make k8s RECIPE=... IMAGE=...")
    try:
        print(*render(Path(given.recipe), given.image, given.gpu_image, Path(given.folder)), sep="\n")
    except (CovercubeError, OSError) as error:
        sys.exit(f"error: {error}")
