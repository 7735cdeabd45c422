"""Runs the benchmarks named on the command line, or all of them: `python -m benchmarks cube geomedian`."""

import ast
import subprocess
import sys
from pathlib import Path


def available() -> list[str]:
    """The modules here that have a main()."""
    return [
        path.stem
        for path in sorted(Path(__file__).parent.glob("[a-z]*.py"))
        if any(isinstance(node, ast.FunctionDef) and node.name == "main" for node in ast.parse(path.read_text()).body)
    ]


names = sys.argv[1:] or available()
if unknown := set(names) - set(available()):
    sys.exit(f"There is no benchmark '{min(unknown)}'. There are: {', '.join(available())}.")
failed = []
for name in names:
    print(f"\n## {name}", flush=True)
    # Each has a process of its own, so that none is helped or hindered by what another has loaded.
    if subprocess.run([sys.executable, "-c", f"from benchmarks.{name} import main; main()"]).returncode:
        failed.append(name)
sys.exit(f"These failed: {', '.join(failed)}." if failed else 0)
