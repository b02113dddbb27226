"""The diagnosis benchmark: is `why` right on nodes as they really are? See lab/README.md."""

import sys

from harness import ROOT

# For `flawed`, which must also run on a machine that has only Python 3.9 and PyTorch.
sys.path.append(str(ROOT / "tests/hardware"))

from .bench import Bench
from .situation import Situation
from .situations import SITUATIONS
from .verdict import Verdict, judge

__all__ = ["SITUATIONS", "Bench", "Situation", "Verdict", "judge"]
