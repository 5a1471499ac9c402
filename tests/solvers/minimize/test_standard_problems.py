"""The counts that docs/minimize.md reports, as lower limits."""

import pytest

from benchmarks import minimize_counts as counts
from benchmarks.minimize_mgh_functions import PROBLEMS
from benchmarks.minimize_problems import nist_problems


def test_newton_reaches_nists_certified_values(data_dir):
    runs = counts.run_all(nist_problems(data_dir), "newton", counts.is_certified)
    assert len(runs) == 54
    assert sum(run.solved for run in runs) >= 50
    assert [run.name for run in runs if run.false_success or (run.solved and not run.success)] == []


def test_the_default_method_has_no_false_success_on_nist_without_derivatives(data_dir):
    runs = counts.run_all(nist_problems(data_dir), "bfgs", counts.is_certified, derivatives=False)
    assert sum(run.solved for run in runs) >= 48
    assert [run.name for run in runs if run.false_success or (run.solved and not run.success)] == []


@pytest.mark.parametrize("method", ["bfgs", "newton"])
def test_more_garbow_hillstrom_beside_scipy(method):
    ours, theirs = (
        counts.run_all(PROBLEMS, name, counts.is_published) for name in (method, counts.PEERS[method])
    )
    assert sum(run.solved and run.success for run in ours) >= sum(run.solved for run in theirs)
    assert not any(run.false_success for run in ours)
    assert counts.evaluation_ratio(ours, theirs)[0] <= 1.2
