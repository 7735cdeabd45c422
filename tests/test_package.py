"""What the package imports, it declares."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parent.parent


def imported():
    nodes = [node for path in (ROOT / "engine").rglob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    names = {alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names}
    names |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    return {name.partition(".")[0] for name in names} - sys.stdlib_module_names - {"covercube"}


def test_every_import_is_a_declared_and_pinned_dependency():
    requirements = map(Requirement, tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"])
    declared = {canonicalize_name(name) for each in requirements for name in (each.name, *each.extras)}
    pinned = {canonicalize_name(line.partition("==")[0]) for line in (ROOT / "constraints.txt").read_text().split()}
    makers = packages_distributions()
    assert [name for name in imported() if declared.isdisjoint(map(canonicalize_name, makers[name]))] == []
    assert declared - pinned == set()
