"""The diagnosis benchmark's situations inside real jobs: a few, and with --full all of them."""

import pytest

from diagnosis import SITUATIONS, table
from diagnosis.inside import CASES, play
from test_diagnosis import LEAST_GIVEN

# Their jobs mostly sleep, so that a busy machine changes little.
IN_CI = {"hidden-then-guilty", "save-to-slow-file", "stuck-outside-ddp", "slow-host-code"}


def parameters():
    for name, case in CASES.items():
        yield pytest.param(case, marks=[] if name in IN_CI else [pytest.mark.full], id=name)


@pytest.mark.slow
@pytest.mark.parametrize("case", list(parameters()))
def test_why_names_what_the_job_did_while_its_gpu_waited(steadyd, standin_dir, tmp_path, case):
    verdict = play(case, steadyd, standin_dir, keep=tmp_path)
    print(table.line(verdict), (tmp_path / f"{case.name}.txt").read_text(), sep="\n")
    assert verdict.faults == []
    assert verdict.given >= LEAST_GIVEN * verdict.induced


def test_each_name_means_one_situation():
    assert not CASES.keys() & SITUATIONS.keys()
    assert CASES.keys() >= IN_CI
