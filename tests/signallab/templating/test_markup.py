"""CSS selectors and XPath."""

import pytest

from signallab.errors import LabError
from signallab.templating.markup import find_css, find_xpath

PAGE = """<title>Thé</title><form><INPUT name=csrf VALUE="Ab&#x2B;d"><input name=ok checked></form>
<ul><li> <a href="/1?a=1&amp;b=2">one <b>!</b></a><li><a>two</a></ul>""".encode()
SOAP = b"""
<?xml version="1.0"?><s:Envelope xmlns:s="urn:soap"><s:Body><Prices xmlns="urn:shop">
<Price sku="a">2.5</Price><Price sku="b"><![CDATA[4]]></Price></Prices></s:Body></s:Envelope>"""


@pytest.mark.parametrize(
    ("selector", "attribute", "matches"),
    [
        ("title", "", ["Thé"]),
        ("input[name=csrf]", "value", ["Ab+d"]),
        ("input", "checked", [""]),
        ("li, ul > li", "", ["one !", "two"]),
        ("a", "href", ["/1?a=1&b=2"]),
        ("table", "", []),
    ],
)
def test_css_gives_texts_or_attributes_as_a_browser_reads_them(selector, attribute, matches):
    assert find_css(PAGE, selector, attribute, only_first=False) == matches
    assert find_css(PAGE, selector, attribute, only_first=True) == matches[:1]


@pytest.mark.parametrize(
    ("path", "matches"),
    [
        ("//s:Body/Prices/Price", ["2.5", "4"]),
        ("//Price[last()]/@sku", ["b"]),
        ("//*[namespace-uri() = 'urn:shop']/@sku", ["a", "b"]),
        ("count(//Price)", [2]),
        ("sum(//Price) > 6", [True]),
        ("number(//Nothing)", []),
        ("//Body", []),
    ],
)
def test_xpath_knows_the_documents_namespaces(path, matches):
    assert find_xpath(SOAP, path) == matches


def test_searches_that_share_their_trees_do_not_disturb_each_other():
    trees = {}
    for _ in range(2):
        assert find_xpath(SOAP, "count(//Price)", trees=trees) == [2]
        assert find_xpath(SOAP, "count(//*[namespace-uri() = 'urn:shop'])", trees=trees) == [3]
        assert find_css(SOAP, "price", "sku", only_first=False, trees=trees) == ["a", "b"]
    assert len(trees) == 3


def test_xpath_reads_html_and_declared_encodings():
    assert find_xpath(PAGE, "//input[@name='csrf']/@value | //title", is_html=True) == [
        "Thé",
        "Ab+d",
    ]
    assert find_xpath(b"", "//a", is_html=True) == []
    written = '<?xml version="1.0" encoding="ISO-8859-1"?><a>é</a>'
    assert (
        find_xpath(written.encode("latin-1"), "/a") == find_xpath(written.encode(), "/a") == ["é"]
    )


def test_xml_reads_no_file_and_expands_no_entity(tmp_path):
    (tmp_path / "private").write_text("private")
    (tmp_path / "outer.dtd").write_text('<!ENTITY e "from the file">')
    for declared in ('"inner"', f'SYSTEM "{(tmp_path / "private").as_uri()}"'):
        with pytest.raises(LabError) as raised:
            find_xpath(f"<!DOCTYPE a [<!ENTITY e {declared}>]><a>&e;</a>".encode(), "/a")
        assert raised.value.code == "extract.xml_entities"
    outer = f'<!DOCTYPE a SYSTEM "{(tmp_path / "outer.dtd").as_uri()}"><a>x&e;</a>'
    assert find_xpath(outer.encode(), "string(/a)") == ["x"]


@pytest.mark.parametrize(
    ("body", "path", "code"),
    [
        (b"<a>", "/a", "extract.not_xml"),
        (b"", "/a", "extract.not_xml"),
        (b"<a/>", "//x:a", "extract.xpath_invalid"),
        (b"<a/>", "//a[", "extract.xpath_invalid"),
    ],
)
def test_what_xpath_cannot_read_is_an_error_and_not_a_miss(body, path, code):
    with pytest.raises(LabError) as raised:
        find_xpath(body, path)
    assert raised.value.code == code
