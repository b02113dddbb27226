"""Parameters that only `tests/system/run --full` runs. pytest.ini describes the marks."""

import pytest

from lab import KERNELS

USUAL_KERNEL = "6.12"


def only_in_full(*values: object, id: str | None = None) -> object:
    """A parameter that repeats what another parameter of the same test covers."""
    return pytest.param(*values, marks=pytest.mark.full, id=id)


KERNEL_MATRIX = [kernel if kernel == USUAL_KERNEL else only_in_full(kernel) for kernel in KERNELS]
