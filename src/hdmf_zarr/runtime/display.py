"""Sizes and users' text, made fit for a terminal."""


def format_size(nbytes: float) -> str:
    for unit in ("B", "kB", "MB", "GB", "TB"):
        if nbytes < 999.95 or unit == "TB":
            break
        nbytes /= 1000
    return f"{nbytes:.0f} B" if unit == "B" else f"{nbytes:.1f} {unit}"


def printable(text: str) -> str:
    """Text on one line, with control characters spelled out so that a terminal does not act on them."""
    return "".join(char if char.isprintable() else char.encode("unicode_escape").decode() for char in text)
