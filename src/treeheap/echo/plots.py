"""Heatmaps of the attention matrix before and after training. Rows are queries, and columns are keys."""

import numpy as np

SHADES = " ·░▒▓█"
SHADE_THRESHOLDS = (0.002, 0.05, 0.25, 0.5, 0.9)
PANEL_SIZE = 400
MARGIN = 30
WIDTH = 2 * PANEL_SIZE + 3 * MARGIN
HEIGHT = PANEL_SIZE + 2 * MARGIN
SVG_HEADER = (
    f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" font-family="sans-serif">\n'
    f'<rect width="{WIDTH}" height="{HEIGHT}" fill="white"/>'
)
# The prefix that identifies an earlier plot, which `--picture` may replace.
SVG_SIGNATURE = f'{SVG_HEADER}\n<text x="{MARGIN}" y="20">Before training: diagonal mass '.encode()


def render_text_heatmaps(initial: np.ndarray, final: np.ndarray, max_tokens: int = 10) -> str:
    """Render the first `max_tokens` rows and columns of both matrices, side by side."""

    def render_row(weights: np.ndarray) -> str:
        return "".join(2 * SHADES[index] for index in np.digitize(weights[:max_tokens], SHADE_THRESHOLDS))

    rows = zip(initial[:max_tokens], final[:max_tokens], strict=True)
    return "\n".join(f"  |{render_row(left)}|  |{render_row(right)}|" for left, right in rows)


def render_svg_heatmaps(initial: np.ndarray, final: np.ndarray) -> str:
    """Render both matrices in full as an SVG document."""
    elements = [
        SVG_HEADER,
        *_render_panel(initial, "Before training", left=MARGIN),
        *_render_panel(final, "After training", left=PANEL_SIZE + 2 * MARGIN),
        "</svg>",
    ]
    return "\n".join(elements) + "\n"


def _render_panel(weights: np.ndarray, title: str, left: int) -> list[str]:
    elements = [
        f'<text x="{left}" y="20">{title}: diagonal mass {weights.diagonal().mean():.4f}</text>',
        f'<rect x="{left}" y="{MARGIN}" width="{PANEL_SIZE}" height="{PANEL_SIZE}" '
        'fill="none" stroke="grey"/>',
        f'<g transform="translate({left} {MARGIN}) scale({PANEL_SIZE / len(weights)})" stroke="navy">',
    ]
    opacities = np.sqrt(weights, dtype=np.float64).round(2)  # the square root keeps uniform weights visible
    for opacity in np.unique(opacities[opacities > 0]):
        cells = "".join(f"M{column} {row}.5h1" for row, column in np.argwhere(opacities == opacity))
        elements.append(f'<path opacity="{opacity}" d="{cells}"/>')
    return [*elements, "</g>"]
