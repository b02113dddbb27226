"""The diagnosis benchmark: is `why` right on nodes as they really are? See lab/README.md."""

from .bench import Bench
from .situation import Situation
from .situations import SITUATIONS
from .verdict import Verdict, judge

__all__ = ["SITUATIONS", "Bench", "Situation", "Verdict", "judge"]
