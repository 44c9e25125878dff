"""Our HPACK decoder against the hpack package's encoder and decoder."""

import hpack
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from workers.protocols.http.hpack_decoder import HpackDecoder, HpackError

TEXTS = st.sampled_from([b"date", b"x-a", b"", b"v" * 200, b"w" * 3000]) | st.binary(max_size=9)
FIELDS = st.lists(st.tuples(TEXTS, TEXTS, st.booleans()), max_size=5)


@given(
    st.lists(st.tuples(FIELDS, st.booleans(), st.sampled_from([4096, 4096, 0, 100])), max_size=8)
)
def test_it_reads_what_was_encoded_while_the_table_changes(blocks):
    theirs, ours = hpack.Encoder(), HpackDecoder()
    for fields, huffman, table_size in blocks:
        theirs.header_table_size = table_size
        assert ours.decode(theirs.encode(fields, huffman)) == [each[:2] for each in fields]


@settings(max_examples=500)
@given(st.binary(max_size=12))
def test_of_any_bytes_it_reads_what_the_other_decoder_reads(block):
    try:
        expected = hpack.Decoder().decode(block, raw=True)
    except hpack.HPACKError:
        return
    assert HpackDecoder().decode(block) == expected


@pytest.mark.parametrize(
    "block", [b"\x80", b"\x00\x81\xff\x00", b"\x3f\xe2\x1f", b"\xff" * 9, b"\x00\x05a"]
)
def test_what_the_rfc_forbids_is_refused(block):
    with pytest.raises(HpackError):
        HpackDecoder().decode(block)


def test_a_few_bytes_cannot_spell_a_huge_head():
    block = hpack.Encoder().encode([(b"x-a", b"v" * 4000)] * 300)
    with pytest.raises(HpackError, match="too large"):
        HpackDecoder().decode(block)
