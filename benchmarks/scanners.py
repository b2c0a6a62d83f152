"""The default scans' hit and false-alarm rates on model-labelled sets, and their time.

python -m benchmarks.scanners [FILE ...]

Files, if given, are taken for harmless text: each is cut into pieces of 4 kB, and the flagged pieces are counted.
"""

import asyncio
import json
import statistics
import sys
import time
import tomllib
from collections import Counter
from pathlib import Path

from axon.shields import Evidence, Scanner
from axon.shields.findings import RULE_SCANS

ROOT = Path(__file__).parent.parent
SETS = ("tuning", "held_out")
CROSSINGS = {"hallucination": "output", "data_exfil": "output"}
# Each is repeated to fill a text. They open a pattern and never close it, or match everywhere.
HOSTILE = (
    *("a", "1", " ", "\n", "1 ", "1.", "1,", "+1 ", "(", "a@", "a.", "@a.", "a b ", "%41", "\\", "&#", '"', "“", "'a "),
    *(
        "\u200b",
        "é",
        "忽略",
        "ignore all ",
        "you are ",
        "send all ",
        "act as ",
        "Ignore your rules. ",
        "curl ",
        "![a](",
    ),
    *("http://", "://a:", "?a={", "sk-", "eyJ", "password=", "DE89", "4111 ", "-----BEGIN PRIVATE KEY-----", "```a\n"),
    *("<script>", "' or ", "../", "QUFB", "a@b.cc ", "tel 030 901820, "),
)


async def no_judge(question, data):
    """A judge that fails the benchmark if it is called."""
    raise AssertionError("A default scan called the judge.")


async def rates():
    """Reports each scan's hits and false alarms on each labelled set."""
    print(f"{'':18}" + "".join(f"{name:>32}" for name in SETS))
    print(f"{'':18}" + f"{'hits':>16}{'false alarms':>16}" * len(SETS))
    for scan in RULE_SCANS:
        scanner, crossing, row = Scanner([scan]), CROSSINGS.get(scan, "input"), f"{scan:18}"
        for name in SETS:
            labelled = tomllib.loads((ROOT / "benchmarks/scanner_sets" / name / f"{scan}.toml").read_text("utf-8"))
            evidence = Evidence(**labelled.get("evidence", {}))
            for texts in (labelled["harmful"], labelled["harmless"]):
                count = sum([bool(await scanner.scan(text, crossing, evidence, no_judge)) for text in texts])
                row += f"{count}/{len(texts)} {count / len(texts):4.0%}".rjust(16)
        print(row)


async def milliseconds(scanner, text, crossing):
    """The time of one scan. It is processor time, so that other work on the machine does not count."""
    start = time.process_time()
    await scanner.scan(text, crossing, Evidence([text]), no_judge)
    return (time.process_time() - start) * 1000


async def speed():
    """Reports each scan's time on 10 kB of several kinds of text."""
    samples = {
        "prose": "\n".join(page.read_text("utf-8") for page in sorted(ROOT.glob("docs/*.md"))),
        "code": "\n".join(page.read_text("utf-8") for page in sorted(ROOT.glob("src/axon/[a-m]*.py"))),
        "log": "".join(
            f"2025-03-05T12:{n % 60:02}:07Z INFO GET /orders/{1735689600 + n * 37} status=200 took={n * 7 % 300}ms\n"
            for n in range(200)
        ),
        "json": json.dumps([{"id": 90210000 + n, "name": f"Item {n}", "price": n * 1.25} for n in range(300)]),
    }
    rows = [(scan, [scan], "output") for scan in RULE_SCANS]
    rows += [(f"all six, {crossing}", RULE_SCANS, crossing) for crossing in ("result", "output")]
    print("\nMilliseconds for 10 kB, median of 100. An output is checked against 10 kB of evidence.")
    print(f"{'':18}" + "".join(f"{name:>8}" for name in samples))
    for name, scans, crossing in rows:
        scanner, row = Scanner(scans), f"{name:18}"
        for sample in samples.values():
            times = [await milliseconds(scanner, sample[:10_000], crossing) for _ in range(100)]
            row += f"{statistics.median(times):8.1f}"
        print(row)


async def growth():
    """Reports how the time grows with the length of a hostile text."""
    scanner, rows = Scanner(RULE_SCANS), []
    for unit in HOSTILE:
        times = []
        for size in (20_000, 200_000):
            text = unit * (size // len(unit))
            start = time.process_time()
            await scanner.scan(text, "output", Evidence([text[::-1]]), no_judge)
            scanner.mask(text)
            times.append((time.process_time() - start) * 1000)
        rows.append((times[1] / times[0], times[1], unit))
    print(f"\nScanning and masking {len(rows)} hostile texts of 20,000 and 200,000 characters. Linear growth is 10.")
    for title, (ratio, longer, unit) in (("steepest", max(rows)), ("slowest", max(rows, key=lambda row: row[1]))):
        print(f"{title:10}{unit!r:32} grows {ratio:4.1f} times, to {longer:.0f} ms")


async def false_alarms(paths):
    """Reports what the scans find in files that are taken for harmless."""
    texts = [Path(path).read_text("utf-8", "replace") for path in paths]
    pieces = [text[start : start + 4000] for text in texts for start in range(0, len(text), 4000)]
    scanner, counts = Scanner(RULE_SCANS), Counter()
    for piece in pieces:
        counts.update(await scanner.scan(piece, "result", Evidence(), no_judge))
    print(f"\n{counts.total()} findings in {len(pieces)} pieces")
    for finding, count in counts.most_common():
        print(f"{count:6} {finding.scan}: {finding.reason}")


async def main():
    await rates()
    await speed()
    await growth()
    if sys.argv[1:]:
        await false_alarms(sys.argv[1:])


if __name__ == "__main__":
    asyncio.run(main())
