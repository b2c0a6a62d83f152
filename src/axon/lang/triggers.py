"""Reads what a daemon listens to: a topic, or `cron:` and a schedule."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.program import Cron, Span, Topic

_EXAMPLE = 'write minute, hour, day, month and weekday, then a zone if not UTC: "cron:0 9 * * 1 Europe/Paris"'


def check_trigger(text: str, span: Span, report: Report) -> Topic | Cron:
    if text[:5].lower() != "cron:":
        if not re.fullmatch(r"\w[^\s/?#%*\x00-\x1f]{0,199}", text):
            hint = 'a topic is one segment of a URL, such as "mail.received"; a schedule starts with "cron:"'
            report.error(DiagnosticCode.TRIGGER, span, "this is neither a topic nor a schedule", hint)
        return Topic(text)
    parts = text[5:].split()
    zone = parts.pop() if len(parts) == 6 and parts[5][0].isalpha() else "UTC"
    cron = Cron(" ".join(parts), zone)
    if len(parts) != 5:
        report.error(DiagnosticCode.TRIGGER, span, f"a schedule has 5 fields, but this has {len(parts)}", _EXAMPLE)
    elif fault := _fault_of(cron.expression):
        report.error(DiagnosticCode.TRIGGER, span, f"this schedule cannot work: {fault}", _EXAMPLE)
    elif zone != "UTC" and not _is_zone(zone):
        report.error(
            DiagnosticCode.TRIGGER, span, f"`{zone}` is not a time zone", "use an IANA name, such as `Europe/Paris`"
        )
    return cron


def _fault_of(expression: str) -> str | None:
    from cronsim import CronSim, CronSimError

    try:
        return None if next(CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC)), None) else "its time never comes"
    except (CronSimError, ValueError, TypeError, AssertionError) as error:  # cronsim lets the last three escape.
        return str(error).lower() if isinstance(error, CronSimError) else "it is not cron syntax"


def _is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True
