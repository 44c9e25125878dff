"""Measured numbers, rounded for a reader."""

#: Their readers would take 1,200 for a little over one.
_DECIMAL_COMMA = ("ru", "es", "fr", "de", "pt")


def is_extreme(value: float) -> bool:
    """Whether a fixed number of decimals would lose its digits, or fill a line with them."""
    return bool(value) and not 0.01 <= abs(value) < 1e15


def number(value: float | None, language: str = "en") -> str:
    """Three significant digits, or every digit before the point."""
    if value is None:
        return "–"
    if is_extreme(value):
        return f"{value:.3g}"
    if abs(value) < 99.95:
        return f"{round(value, 4):.3g}"
    return f"{value:.0f}" if language in _DECIMAL_COMMA else f"{value:,.0f}"
