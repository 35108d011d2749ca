"""Spells sizes, times and amounts for people to read."""

from collections.abc import Sequence


def size_text(size: float) -> str:
    for unit in ("B", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.0f} {unit}" if unit == "B" or size >= 99.95 else f"{size:.1f} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def seconds_text(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s" if seconds < 9.95 else f"{seconds:.0f} s"
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes} min {seconds} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def share_text(count: float, whole: int) -> str:
    return "<0.01%" if 0 < count * 10_000 < whole else f"{count / max(whole, count, 1):.2%}"


def first_names(names: Sequence[str], total: int = 0, most: int = 3) -> str:
    """Lists the first few names, and says how many more there are: of `total`, if `names` is not all of them."""
    more = max(total, len(names)) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")
