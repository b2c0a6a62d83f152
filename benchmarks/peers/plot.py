"""The one plot: a panel of bars for each figure, as SVG."""

from html import escape

from benchmarks.peers.harness import AXON, EVERYONE

_LABELS, _PANEL, _BAR, _ROW, _TOP = 185, 240, 170, 26, 48


def draw(panels):
    """Returns the plot as SVG. A panel is a title, a format for its numbers, and the contenders' numbers."""
    width, height = _LABELS + _PANEL * len(panels), _TOP + _ROW * len(EVERYONE) + 32
    rows = {each: _TOP + _ROW * row for row, each in enumerate(EVERYONE)}
    parts = [f'<rect width="{width}" height="{height}" fill="white"/>']
    parts += [_text(_LABELS - 10, y + 13, each.name, 'text-anchor="end"') for each, y in rows.items()]
    for column, (title, form, values) in enumerate(panels):
        x = _LABELS + _PANEL * column
        parts.append(_text(x, _TOP - 18, title, 'font-weight="bold"'))
        for each, y in rows.items():
            if each not in values:
                parts.append(_text(x, y + 13, "runs no tools", 'fill="#6b7280"'))
                continue
            length, colour = _BAR * values[each] / max(values.values()), "#2563eb" if each is AXON else "#9ca3af"
            parts.append(f'<rect x="{x}" y="{y}" width="{length:.1f}" height="18" fill="{colour}"/>')
            parts.append(_text(x + length + 6, y + 13, format(values[each], form)))
    note = "Shorter is better. From make bench, against an instant provider with scripted replies."
    parts.append(_text(_LABELS, height - 12, note, 'fill="#6b7280"'))
    font = 'font-family="sans-serif" font-size="13"'
    head = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" {font}>'
    return "\n".join([head, "<title>Axon beside its peers</title>", *parts, "</svg>\n"])


def _text(x, y, text, attributes=""):
    return f'<text x="{x:.0f}" y="{y}" {attributes}>{escape(text)}</text>'
