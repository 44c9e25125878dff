from signallab.wording.columns import aligned
from signallab.wording.numbers import number


def test_wide_and_combining_letters_keep_their_columns():
    rows = [["指標", "変化", "x"], ["e\u0301", "1", "y"]]
    assert aligned(rows, right=[1]) == ["指標  変化  x", "e\u0301        1  y"]


def test_thousands_have_no_comma_where_it_would_read_as_a_decimal_point():
    assert [number(1200.4, language) for language in ("en", "de")] == ["1,200", "1200"]
    assert [number(2.5, language) for language in ("en", "de")] == ["2.5", "2,5"]
