"""Says in which blocks of time the reporter is on, and gives it a clock that runs only in those.

The machine's speed drifts by more than the reporter costs, so the arms take turns in short
blocks. The order is drawn beforehand: the reporter's thread can then sleep through the other
arms' blocks, and nothing has to wake it that would not in a real job.
"""

import random
import sys
import time
from itertools import accumulate

# The control is a second "off". Its difference from the first shows what noise alone gives.
ARMS = ON, OFF, CONTROL = "on", "off", "control"
STEPS_PER_BLOCK = 6


class Timetable:
    def __init__(self, seconds: float, step_seconds: float) -> None:
        self.block_seconds = STEPS_PER_BLOCK * step_seconds
        # The thread wakes only in the middle of a block, or its cost would fall on a neighbour.
        # The last step of the block before runs over, and the thread may wait for the GIL.
        self._lead = 1.5 * step_seconds
        self._window = self.block_seconds - self._lead - 1.2 * sys.getswitchinterval()
        rounds = round(seconds / self.block_seconds / len(ARMS))
        self.arms = [arm for _ in range(rounds) for arm in random.sample(ARMS, len(ARMS))]
        self._on_blocks = [block for block, arm in enumerate(self.arms) if arm == ON]
        self._on_before = list(accumulate((arm == ON for arm in self.arms), initial=0))
        self._began = time.monotonic()

    def start_of(self, block: int) -> float:
        return self._began + block * self.block_seconds

    def monotonic(self) -> float:
        """It gains a whole block's time during the middle of each "on" block."""
        now = time.monotonic()
        block = min(int((now - self._began) / self.block_seconds), len(self.arms) - 1)
        part = (now - self.start_of(block) - self._lead) / self._window
        passed = min(max(part, 0), 1) if self.arms[block] == ON else 0
        return (self._on_before[block] + passed) * self.block_seconds

    def sleep(self, seconds: float) -> None:
        turn, part = divmod((self.monotonic() + seconds + 1e-6) / self.block_seconds, 1)
        if turn < len(self._on_blocks):
            wake = self.start_of(self._on_blocks[int(turn)]) + self._lead + part * self._window
            time.sleep(max(wake - time.monotonic(), 0))
        else:
            time.sleep(3600)  # The timetable is over.
