"""The situations inside a job: real frameworks on the host, with simulated GPUs.

Their table and their job are in tests/hardware, which plays them on real GPUs too.
"""

from flawed.cases import CASES
from flawed.expected import lines_of
from flawed.launch import Entry

from .bench import play
from .verdict import judge

__all__ = ["CASES", "Entry", "judge", "lines_of", "play"]
