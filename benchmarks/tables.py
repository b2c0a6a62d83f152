"""Markdown for the benchmarks' reports."""


def table(title, method, head, rows):
    """Prints a section: its title, a paragraph on the method, and a table."""
    lines = [f"| {' | '.join(map(str, row))} |" for row in (head, ["---"] * len(head), *rows)]
    print(f"\n## {title}\n\n{method}\n\n" + "\n".join(lines) + "\n", flush=True)


def target(claim, measured, at_most):
    """Prints whether a measured figure is within its target."""
    verdict = "Holds" if measured <= at_most else "**Missed**"
    shown = f"{measured:,}" if isinstance(measured, int) else f"{measured:.2f}"
    print(f"- {verdict}: {claim} is {shown} (at most {at_most:,}).", flush=True)
