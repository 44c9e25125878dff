"""Groups a log's paths into routes such as `GET /items/{id}`."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping

from signallab.text import cut

#: Only this many of the busiest routes are measured separately, and the rest together as `OTHER`.
#: With more, binning them for each snapshot would make requests late.
MAX_ROUTES = 32
OTHER = "other"
_ID = "{id}"
_MAX_DEPTH = 12
_MAX_LENGTH = 100
#: Where one segment has more than `MAX_ROUTES` different names, a name becomes `{id}` unless it has
#: this share of their requests.
_OWN_SHARE = 0.05

#: A path segment that looks like an id. `v2` and `oauth2` do not, and a file's extension is kept.
#: Route names are shown unmasked, so whatever may be a token or an address counts as an id.
_ID_SEGMENT = re.compile(
    r"""/(?:
        [^/]*?[@%{}=][^/]*+             # an address, or text that someone typed
      | [0-9][0-9.,:_-]*?               # a number or a date
      | (?=[^/]*?[0-9])[^/]{8,}?        # a hash, a UUID or a code
      | [^/]*?[A-Za-z]{24}[^/]*?        # longer than any word
    )(?=(?:\.[a-z][a-z0-9]{1,4})?(?:/|$))""",
    re.VERBOSE,
)
_PATH_PARAMETERS = re.compile(r";[^/]*")

#: A method and a path's pattern.
Pattern = tuple[str, str]


def pattern_of(target: str) -> str:
    """A target's path, with `{id}` for each segment that looks like one. A hot path."""
    path = target.partition("?")[0]
    return _ID_SEGMENT.sub(f"/{_ID}", _PATH_PARAMETERS.sub("", path) if ";" in path else path)


def routes_of(counts: Mapping[Pattern, int]) -> dict[Pattern, str]:
    """The route of each pattern, given their numbers of requests."""
    paths = {pattern: pattern[1].split("/", _MAX_DEPTH) for pattern in counts}
    # The first segment is never merged: scanners try so many that the real ones would go too.
    for depth in range(2, _MAX_DEPTH):
        _merge_names(paths, counts, depth)
    names = {key: cut(f"{key[0]} {'/'.join(path)}", _MAX_LENGTH) for key, path in paths.items()}
    totals: Counter[str] = Counter()
    for pattern, name in names.items():
        totals[name] += counts[pattern]
    busiest = dict(totals.most_common(MAX_ROUTES))
    return {pattern: name if name in busiest else OTHER for pattern, name in names.items()}


def _merge_names(
    paths: dict[Pattern, list[str]], counts: Mapping[Pattern, int], depth: int
) -> None:
    """Replace the rare names at this depth with `{id}`.

    An id that is a word, as in `/users/ann`, shows only by how many different words stand there.
    """
    below: defaultdict[str, list[Pattern]] = defaultdict(list)
    for pattern, path in paths.items():
        if len(path) > depth:
            below["/".join(path[:depth])].append(pattern)
    for patterns in (each for each in below.values() if len(each) > MAX_ROUTES):
        names: Counter[str] = Counter()
        for pattern in patterns:
            names[paths[pattern][depth]] += counts[pattern]
        least = _OWN_SHARE * names.total() if len(names) > MAX_ROUTES else 0
        for pattern in patterns:
            if names[paths[pattern][depth]] < least:
                paths[pattern][depth] = _ID
