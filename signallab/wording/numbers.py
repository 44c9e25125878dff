"""Measured numbers, rounded for a reader."""

#: Their readers would take 1,200 for a little over one.
_DECIMAL_COMMA = ("ru", "es", "fr", "de", "pt")


def number(value: float | None, language: str = "en") -> str:
    """Three significant digits, or every digit before the point."""
    if value is None:
        return "–"
    if abs(value) < 99.95:
        return f"{round(value, 4):.3g}"
    return f"{value:.0f}" if language in _DECIMAL_COMMA else f"{value:,.0f}"
