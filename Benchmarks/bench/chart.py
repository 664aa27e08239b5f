"""The bar chart of signing rates."""

from xml.sax.saxutils import escape

from .figures import Figure, rounded

WIDTH: int = 760
LABELS: int = 230
BARS: int = 460
STEP: int = 28
TOP: int = 56


def draw(figures: list[Figure]) -> str:
    ordered: list[Figure] = sorted(figures, key=lambda figure: -figure.median)
    scale: float = BARS / max(max(figure.values) for figure in figures)
    height: int = TOP + STEP * len(ordered) + 8
    parts: list[str] = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" width="{WIDTH}"'
        ' font-family="sans-serif" font-size="13" fill="#222">',
        f'<rect width="{WIDTH}" height="{height}" fill="#fff"/>',
        '<text x="12" y="22" font-size="15" font-weight="bold">P-256 signatures a second, one client</text>',
        '<text x="12" y="41" fill="#555">Bars are medians. Lines run from the slowest round to the fastest.</text>',
    ]
    for index, figure in enumerate(ordered):
        top: int = TOP + STEP * index
        low, high = (LABELS + scale * value for value in (min(figure.values), max(figure.values)))
        colour: str = "#2a6fb0" if figure.name.startswith("keystored") else "#b4b9bf"
        parts += [
            f'<text x="{LABELS - 8}" y="{top + 14}" text-anchor="end">{escape(figure.name)}</text>',
            f'<rect x="{LABELS}" y="{top}" width="{scale * figure.median:.1f}" height="20" fill="{colour}"/>',
            f'<path d="M{low:.1f} {top + 10}H{high:.1f}" stroke="#222"/>',
            f'<text x="{high + 6:.1f}" y="{top + 14}">{rounded(figure.median)}</text>',
        ]
    return "\n".join([*parts, "</svg>\n"])
