"""Finds parts of HTML by CSS selectors, and of XML or HTML by XPath 1.0.

Each library is imported when it is first needed. An element stands for its text, trimmed.
"""

import math
from functools import lru_cache
from typing import Any

from signallab.errors import LabError
from signallab.text import cut


def find_css(html: bytes, selector: str, attribute: str = "", *, only_first: bool) -> list[str]:
    """The text of each match in UTF-8 `html`, or its attribute if it has that."""
    from selectolax.lexbor import LexborHTMLParser, SelectolaxError

    try:
        elements = LexborHTMLParser(html).css(selector)
    except SelectolaxError:
        raise LabError("extract.css_invalid", value=cut(selector, 60)) from None
    found: list[str] = []
    # An element comes once for each selector of a list that matches it.
    for element in {each.mem_id: each for each in elements}.values():
        if not attribute:
            found.append(element.text().strip())
        elif attribute in element.attrs:
            found.append(element.attrs[attribute] or "")
        if found and only_first:
            break
    return found


def find_xpath(data: bytes, path: str, *, is_html: bool = False) -> list[Any]:
    """The text of each match, or the number, text or boolean that the path works out.

    The document's own prefixes serve in the path. Elements of a default namespace go by their bare
    names, unless the path asks for `namespace-uri`.
    """
    from lxml import etree

    root = _html(data) if is_html else xml_root(data)
    prefixes: dict[str, str] = {}
    if not is_html and b"xmlns" in data:
        prefixes = _namespaces(root, keeps_default="namespace-uri" in path)
    try:
        result = xpath(path, tuple(prefixes.items()))(root)
    except etree.XPathError as error:
        raise _invalid(path, error) from None
    if isinstance(result, float):
        return [int(result) if result.is_integer() else result] if math.isfinite(result) else []
    return [_text(each) for each in result] if isinstance(result, list) else [result]


@lru_cache(maxsize=512)
def xpath(path: str, prefixes: tuple[tuple[str, str], ...] = ()) -> Any:
    """The compiled path, or a LabError. It has no regexes, since lxml's could take for ever."""
    from lxml import etree

    try:
        return etree.XPath(path, namespaces=dict(prefixes), regexp=False, smart_strings=False)
    except (etree.XPathError, ValueError) as error:
        raise _invalid(path, error) from None


def _invalid(path: str, error: Exception) -> LabError:
    return LabError("extract.xpath_invalid", value=cut(path, 60), detail=cut(str(error)))


def _html(data: bytes) -> Any:
    from lxml import etree

    root = etree.fromstring(data, etree.HTMLParser(encoding="utf-8", huge_tree=True))
    return etree.Element("html") if root is None else root


def xml_root(data: bytes) -> Any:
    """Parse XML. Nothing is fetched for it, and a document that declares entities is refused."""
    from lxml import etree

    # UTF-8 may be what we made of it, and then its declaration no longer holds.
    parser = _xml_parser(_is_utf8(data), is_guarded=b"<!ENTITY" in data or b"\0" in data)
    try:
        root = etree.fromstring(data.lstrip(), parser)
    except etree.XMLSyntaxError as error:
        raise LabError("extract.not_xml", detail=cut(str(error.msg))) from None
    declared = root.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        raise LabError("extract.xml_entities")
    return root


@lru_cache
def _xml_parser(is_utf8: bool, *, is_guarded: bool) -> Any:
    """The guards against entities that multiply also refuse any text of more than 10 MB."""
    from lxml import etree

    return etree.XMLParser(
        encoding="utf-8" if is_utf8 else None,
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        huge_tree=not is_guarded,
    )


def _is_utf8(data: bytes) -> bool:
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def _namespaces(root: Any, *, keeps_default: bool) -> dict[str, str]:
    """The URI of each prefix, as first declared. Also takes elements out of default namespaces."""
    from lxml import etree

    declared = dict.fromkeys(each for _, each in etree.iterwalk(root, events=("start-ns",)))
    for prefix, uri in declared:
        if uri and not prefix and not keeps_default:
            for element in list(root.iter(f"{{{uri}}}*")):
                if not element.prefix:
                    element.tag = element.tag.rpartition("}")[2]
    return {prefix: uri for prefix, uri in reversed(declared) if prefix}


def _text(match: Any) -> str:
    if isinstance(match, str):
        return match
    if isinstance(match, tuple):  # A namespace, as its prefix and URI.
        return str(match[1])
    return str("".join(match.itertext()) if len(match) else match.text or "").strip()
