from hypothesis import given
from hypothesis import strategies as st

from mcp_front.folding import Folder, page, size

VALUES = st.recursive(
    st.none()
    | st.integers(0, 2**63)
    | st.builds(str.__mul__, st.text(max_size=4), st.integers(0, 900)),
    lambda inner: (
        st.builds(list.__mul__, st.lists(inner, max_size=3), st.integers(0, 12))
        | st.dictionaries(st.text(max_size=8), inner, max_size=8)
    ),
    max_leaves=8,
)


@given(VALUES, st.integers(200, 5000))
def test_anything_fits_and_every_change_is_noted(value, budget):
    folder = Folder()
    folded = folder.fold(value, budget)
    assert size(folded) <= budget
    assert (folded != value) == bool(folder.left_out) == (size(value) > budget)


def test_small_parts_stay_whole_and_the_count_is_exact():
    folder = Folder()
    folded = folder.fold({"steps": list(range(10_000)), "outcome": "failed"}, 1000)
    assert folded["outcome"] == "failed"
    assert (folded["steps"][0], folded["steps"][-1]) == (0, 9999)
    assert folder.left_out == {("steps", "items"): 10_000 - len(folded["steps"])}


def test_an_essential_item_in_the_middle_is_kept():
    assert 5000 in Folder(lambda item: item == 5000).fold(list(range(10_000)), 500)


def test_a_page_always_advances():
    assert [page(["abc"] * 5, budget) for budget in (0, 14, 1000)] == [1, 2, 5]
