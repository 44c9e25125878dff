import pytest

from signallab.comparison.student import critical


@pytest.mark.parametrize(
    ("chance", "freedom", "tabled"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.05, 5, 2.571), (0.01, 4, 4.604), (0.001, 30, 3.646)],
)
def test_critical_values_agree_with_the_printed_tables(chance, freedom, tabled):
    assert critical(chance, freedom) == pytest.approx(tabled, abs=0.001)


@pytest.mark.parametrize("chance", [0.05, 0.005])
@pytest.mark.parametrize("freedom", [1.5, 2.3, 3.9, 17.5])
def test_fractional_freedom_is_close_to_scipy_and_never_narrower(chance, freedom):
    from scipy import stats

    assert 1 <= critical(chance, freedom) / stats.t.isf(chance / 2, freedom) < 1.1
