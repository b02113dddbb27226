"""Has TypeScript check dashboards against the types of @grafana/schema."""

import json
import re
import shutil
import subprocess
from collections.abc import Mapping
from pathlib import Path

from ..model import Json
from ..npm import node_modules

HERE = Path(__file__).parent


def type_errors(boards: Mapping[str, Json], scratch: Path) -> dict[str, str]:
    """The first error in each file that has one. A board's file has its name."""
    (scratch / "node_modules").symlink_to(node_modules(HERE))
    shutil.copy(HERE / "types.ts", scratch)
    for name, board in boards.items():
        # Only a literal is checked for keys that its type lacks.
        literal = f"({json.dumps(board, indent=1)}) satisfies import('./types').Dashboard;"
        (scratch / f"{name}.ts").write_text(literal)
    command = ["node", "node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck"]
    command += ["--target", "es2022", "--module", "preserve", *(f"{name}.ts" for name in boards)]
    done = subprocess.run(command, cwd=scratch, capture_output=True, text=True, timeout=300)
    errors = dict(reversed(re.findall(r"^(.+)\.ts(\(.*(?:\n .*)*)", done.stdout, re.MULTILINE)))
    if done.returncode and not errors:
        raise RuntimeError(done.stdout + done.stderr)
    return errors
