"""Headers as scripts read and change them."""

from collections.abc import Iterable, Iterator, MutableMapping


class Headers(MutableMapping[str, str]):
    """Case-insensitive headers. The values of a repeated name are joined with commas."""

    def __init__(self, raw: Iterable[tuple[bytes, bytes]] = ()) -> None:
        #: By name in lower case: the name as it was written, and the value.
        self.fields: dict[str, tuple[str, str]] = {}
        for name, value in raw:
            written, text = name.decode(errors="replace"), value.decode(errors="replace")
            earlier = self.fields.get(key := written.lower())
            self.fields[key] = written, f"{earlier[1]}, {text}" if earlier else text

    def __getitem__(self, name: str) -> str:
        if name.lower() not in self.fields:
            raise KeyError(name)
        return self.fields[name.lower()][1]

    def __setitem__(self, name: str, value: str) -> None:
        self.fields[name.lower()] = name, value

    def __delitem__(self, name: str) -> None:
        del self.fields[name.lower()]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self.fields.values())

    def __len__(self) -> int:
        return len(self.fields)

    def __repr__(self) -> str:
        return repr(dict(self))
