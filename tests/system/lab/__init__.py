"""Real kernels in QEMU, for tests that change settings or induce stalls. See README.md."""

from .channel import Result
from .guest import Guest
from .host import LabError
from .kernels import KERNELS
from .process import Process

__all__ = ["KERNELS", "Guest", "LabError", "Process", "Result"]
