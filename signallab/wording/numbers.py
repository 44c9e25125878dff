"""Measured numbers, rounded for a reader."""

#: These write 2,5. Their thousands get no mark, which one reader or another would misread.
_DECIMAL_COMMA = ("ru", "es", "fr", "de", "pt")


def is_extreme(value: float) -> bool:
    """Whether a fixed number of decimals would lose its digits, or fill a line with them."""
    return bool(value) and not 0.01 <= abs(value) < 1e15


def in_language(digits: str, language: str) -> str:
    """A number that Python has formatted, with the language's decimal mark."""
    return digits.replace(".", ",") if language in _DECIMAL_COMMA else digits


def number(value: float | None, language: str = "en") -> str:
    """Three significant digits, or every digit before the point."""
    if value is None:
        return "–"
    if is_extreme(value):
        return in_language(f"{value:.3g}", language)
    if abs(value) < 99.95:
        return in_language(f"{round(value, 4):.3g}", language)
    return f"{value:.0f}" if language in _DECIMAL_COMMA else f"{value:,.0f}"
