import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.search.op_search import OpSearch
from opconform.harness.trials.case_runner import CaseRunner


class _Found(Exception):
    pass


def _shows(target, op, is_the_fault, dtypes=()):
    search, looked_at = (
        OpSearch(CaseRunner(target, CATALOGUE[op], {}), tuple(dtypes) or CATALOGUE[op].dtypes),
        0,
    )

    def any_among(trials):
        return any(is_the_fault(trial, failure) for trial in trials for failure in trial.verdict.failures)

    def goes_on(case):
        nonlocal looked_at
        if any_among(search.trials[looked_at:]):
            raise _Found
        looked_at = len(search.trials)
        return True

    try:
        search.run_fixed(goes_on)
    except _Found:
        return True
    return any_among(search.trials)


@pytest.fixture(scope="session")
def shows():
    """Whether one of an op's fixed cases fails in the given way. It stops at the first, and explains nothing.

    Every such failure becomes part of a finding, and explaining takes most of a whole run's time.
    """
    return _shows
