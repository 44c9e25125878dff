import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from signallab.protocols.mqtt.topics import TopicTree, split_shared

LEVELS = ["a", "b", "", "$s"]
topics = st.lists(st.sampled_from(LEVELS), min_size=1, max_size=3).map("/".join)
filters = st.builds(
    lambda levels, rest: "/".join(levels + rest),
    st.lists(st.sampled_from([*LEVELS, "+"]), max_size=3),
    st.sampled_from([["#"], ["+"], ["a"]]),
)


def tree_of(names):
    tree = TopicTree()
    for name in names:
        tree.put(name, name)
    return tree


@settings(max_examples=150, derandomize=True, deadline=None)
@given(st.sets(filters, max_size=8), st.sets(topics, max_size=8))
def test_both_walks_agree_with_paho(some_filters, some_topics):
    expected = sorted((f, t) for f in some_filters for t in some_topics if topic_matches_sub(f, t))
    tree = tree_of(some_filters)
    assert sorted((f, t) for t in some_topics for f in tree.match(t)) == expected
    assert sorted(tree.match_all(tree_of(some_topics))) == expected


def test_removing_a_name_keeps_those_above_and_below_it():
    tree = tree_of(["a", "a/b", "a/b/c"])
    assert (tree.pop("a/b"), tree.pop("a/b"), tree.pop("x")) == ("a/b", None, None)
    assert [tree.get(name) for name in ("a", "a/b", "a/b/c")] == ["a", None, "a/b/c"]
    assert (tree.pop("a/b/c"), tree.pop("a"), tree._below) == ("a/b/c", "a", {})


@pytest.mark.parametrize(
    ("text", "parts"),
    [("$share/g/a/#", ("g", "a/#")), ("$share/g", ("g", "")), ("$shared/a", (None, "$shared/a"))],
)
def test_a_shared_filter_is_split(text, parts):
    assert split_shared(text) == parts


@pytest.mark.parametrize(
    ("topic_filter", "matching", "others"),
    [
        ("a/#", ["a", "a/b/c"], ["ab"]),
        ("+/b", ["a/b", "/b"], ["a/b/c", "b"]),
        ("#", ["a"], ["$SYS/x"]),
    ],
)
def test_topic_filters(topic_filter, matching, others):
    tree = tree_of([topic_filter])
    assert [topic for topic in matching + others if tree.match(topic)] == matching
