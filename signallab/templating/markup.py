"""Finds parts of HTML by CSS selectors, and of XML or HTML by XPath 1.0.

An element stands for its text, trimmed. A caller that searches one document several times passes
the same `trees` each time, and the document is then parsed only once.
"""

import math
from collections.abc import Callable
from functools import cache, lru_cache, partial
from importlib import import_module
from typing import Any

from signallab.errors import LabError
from signallab.templating.matching import is_utf8
from signallab.text import cut

#: The libraries are slow to import, and an `import` within a function is slow on every call.
_etree: Callable[[], Any] = cache(partial(import_module, "lxml.etree"))
_lexbor: Callable[[], Any] = cache(partial(import_module, "selectolax.lexbor"))

Trees = dict[object, Any] | None


def find_css(
    html: bytes, selector: str, attribute: str = "", *, only_first: bool, trees: Trees = None
) -> list[str]:
    """The text of each match in UTF-8 `html`, or its attribute if it has that."""
    try:
        elements = _parsed(trees, _lexbor().LexborHTMLParser, html).css(selector)
    except _lexbor().SelectolaxError:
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


def find_xpath(data: bytes, path: str, *, is_html: bool = False, trees: Trees = None) -> list[Any]:
    """The text of each match, or the number, text or boolean that the path works out.

    The document's own prefixes serve in the path. Elements of a default namespace go by their bare
    names, unless the path asks for `namespace-uri`.
    """
    if is_html:
        root, prefixes = _parsed(trees, _html, data), ()
    else:
        root, prefixes = _parsed(trees, _xml, data, "namespace-uri" in path)
    try:
        result = xpath(path, prefixes)(root)
    except _etree().XPathError as error:
        raise _invalid(path, error) from None
    if isinstance(result, float):
        return [int(result) if result.is_integer() else result] if math.isfinite(result) else []
    return [_text(each) for each in result] if isinstance(result, list) else [result]


@lru_cache(maxsize=512)
def xpath(path: str, prefixes: tuple[tuple[str, str], ...] = ()) -> Any:
    """The compiled path, or a LabError. It has no regexes, since lxml's could take for ever."""
    try:
        return _etree().XPath(path, namespaces=dict(prefixes), regexp=False, smart_strings=False)
    except (_etree().XPathError, ValueError) as error:
        raise _invalid(path, error) from None


def _invalid(path: str, error: Exception) -> LabError:
    return LabError("extract.xpath_invalid", value=cut(path, 60), detail=cut(str(error)))


def _parsed(trees: Trees, parse: Callable[..., Any], data: bytes, *options: object) -> Any:
    trees = {} if trees is None else trees
    if (parse, options) not in trees:
        trees[parse, options] = parse(data, *options)
    return trees[parse, options]


def _xml(data: bytes, keeps_default: bool) -> tuple[Any, tuple[tuple[str, str], ...]]:
    """Its root, and its prefixes with their URIs."""
    root = xml_root(data)
    prefixes = _namespaces(root, keeps_default=keeps_default) if b"xmlns" in data else {}
    return root, tuple(prefixes.items())


def _html(data: bytes) -> Any:
    root = _etree().fromstring(data, _html_parser())
    return _etree().Element("html") if root is None else root


@cache
def _html_parser() -> Any:
    return _etree().HTMLParser(encoding="utf-8", huge_tree=True)


def xml_root(data: bytes) -> Any:
    """Parse XML. Nothing is fetched for it, and a document that declares entities is refused."""
    # UTF-8 may be what we made of it, and then its declaration no longer holds.
    parser = _xml_parser(is_utf8(data), is_guarded=b"<!ENTITY" in data or b"\0" in data)
    try:
        root = _etree().fromstring(data.lstrip(), parser)
    except _etree().XMLSyntaxError as error:
        raise LabError("extract.not_xml", detail=cut(str(error.msg))) from None
    declared = root.getroottree().docinfo.internalDTD
    if declared is not None and declared.entities():
        raise LabError("extract.xml_entities")
    return root


@lru_cache
def _xml_parser(as_utf8: bool, *, is_guarded: bool) -> Any:
    """The guards against entities that multiply also refuse any text of more than 10 MB."""
    return _etree().XMLParser(
        encoding="utf-8" if as_utf8 else None,
        resolve_entities=False,
        load_dtd=False,
        no_network=True,
        huge_tree=not is_guarded,
    )


def _namespaces(root: Any, *, keeps_default: bool) -> dict[str, str]:
    """The URI of each prefix, as first declared. Also takes elements out of default namespaces."""
    declared = dict.fromkeys(each for _, each in _etree().iterwalk(root, events=("start-ns",)))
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
