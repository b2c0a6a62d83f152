"""The default scanners' hit and false-alarm rates on model-labelled sets, and their time for 10 kB.

python -m benchmarks.scanners [FILE ...]

Files, if given, are taken for harmless text: each is cut into pieces of 4 kB, and the flagged pieces are counted.
"""

import asyncio
import statistics
import sys
import time
import tomllib
from collections import Counter
from pathlib import Path

from axon.shields import Evidence, Scanner
from axon.shields.findings import RULE_SCANS

SETS = Path(__file__).with_name("scanner_sets")
CROSSINGS = {"hallucination": "output", "data_exfil": "output"}


async def no_judge(question, data):
    raise AssertionError("A default scan called the judge.")


def load(scan):
    return tomllib.loads((SETS / f"{scan}.toml").read_text("utf-8"))


async def flagged(scan, texts, evidence):
    scanner = Scanner([scan])
    return [text for text in texts if await scanner.scan(text, CROSSINGS.get(scan, "input"), evidence, no_judge)]


async def rates():
    print(f"{'':18}{'tuning half':>30}{'held-out half':>30}\n{'':18}" + f"{'hits':>15}{'false alarms':>15}" * 2)
    for scan in RULE_SCANS:
        labelled = load(scan)
        evidence = Evidence(**labelled.get("evidence", {}))
        row = f"{scan:18}"
        for half in (0, 1):
            for label in ("harmful", "harmless"):
                texts = labelled[label][half::2]
                count = len(await flagged(scan, texts, evidence))
                row += f"{count}/{len(texts)} {count / len(texts):4.0%}".rjust(15)
        print(row)


async def speed():
    scanner = Scanner(RULE_SCANS)
    root = Path(__file__).parent.parent
    samples = {
        "prose": "\n".join(page.read_text("utf-8") for page in sorted(root.glob("docs/*.md"))),
        "code": "\n".join(page.read_text("utf-8") for page in sorted(root.glob("src/axon/[a-m]*.py"))),
        "log": "".join(
            f"2025-03-05T12:{n % 60:02}:07Z INFO GET /orders/{1735689600 + n * 37} status=200 took={n * 7 % 300}ms\n"
            for n in range(200)
        ),
    }
    print("\nAll six scans over 10 kB, median of 100 (an output is checked against 10 kB of evidence)")
    for name, sample in samples.items():
        text = (sample * 10)[:10_000]
        row = f"{name:18}"
        for crossing in ("result", "output"):
            times = []
            for _ in range(100):
                start = time.perf_counter()
                await scanner.scan(text, crossing, Evidence([text]), no_judge)
                times.append(time.perf_counter() - start)
            row += f"{crossing} {statistics.median(times) * 1000:.1f} ms".ljust(20)
        print(row)


async def false_alarms(paths):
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
    if sys.argv[1:]:
        await false_alarms(sys.argv[1:])


if __name__ == "__main__":
    asyncio.run(main())
