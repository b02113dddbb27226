#!/usr/bin/env python3
"""Writes the dashboards in boards/ as JSON: to json/, or to the directory given."""

import json
import sys
from pathlib import Path

from boards import fleet, node, waste, workload


def main() -> None:
    directory = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "json"
    for board in (fleet.BOARD, node.BOARD, workload.BOARD, waste.BOARD):
        (directory / f"{board['uid']}.json").write_text(json.dumps(board, indent=1) + "\n")


if __name__ == "__main__":
    main()
