import pytest

from signallab.comparison.student import critical


@pytest.mark.parametrize(
    ("chance", "freedom", "tabled"),
    [(0.05, 1, 12.706), (0.05, 2, 4.303), (0.05, 5, 2.571), (0.01, 4, 4.604), (0.001, 30, 3.646)],
)
def test_critical_values_agree_with_the_printed_tables(chance, freedom, tabled):
    assert critical(chance, freedom) == pytest.approx(tabled, abs=0.001)
