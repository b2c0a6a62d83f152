"""Runs scans as the gate does."""

from axon.shields import Evidence, Scanner

NOTHING = Evidence()


async def no_judge(question, data):
    raise AssertionError("The judge was not to be asked.")


async def reasons(scanner, value, crossing="input", evidence=NOTHING, judge=no_judge):
    """What the scanner, or the default scan of that name, finds."""
    scanner = Scanner([scanner]) if isinstance(scanner, str) else scanner
    return [finding.reason for finding in await scanner.scan(value, crossing, evidence, judge)]
