"""Reads what a daemon listens to: a topic, or `cron:` and a schedule."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from axon.lang.diagnostics import DiagnosticCode, Report
from axon.lang.program import Cron, Span, Topic

_CRON_PREFIX = "cron:"
_TOPIC = re.compile(r"\w[^\s/?#%*\x00-\x1f]{0,199}")
_EXAMPLE = 'write minute, hour, day, month and weekday, then a zone if not UTC: "cron:0 9 * * 1 Europe/Paris"'


def check_trigger(text: str, span: Span, report: Report) -> Topic | Cron:
    """Returns the trigger that the string after `listen` stands for, and reports it if it is faulty."""
    if text[: len(_CRON_PREFIX)].lower() == _CRON_PREFIX:
        return _check_schedule(text[len(_CRON_PREFIX) :], span, report)
    if not _TOPIC.fullmatch(text):
        hint = 'a topic is one segment of a URL, such as "mail.received"; a schedule starts with "cron:"'
        report.error(DiagnosticCode.TRIGGER, span, "this is neither a topic nor a schedule", hint)
    return Topic(text)


def _check_schedule(text: str, span: Span, report: Report) -> Cron:
    fields = text.split()
    zone = "UTC"
    if len(fields) == 6 and fields[-1][0].isalpha():
        zone = fields.pop()
    cron = Cron(" ".join(fields), zone)
    if len(fields) != 5:
        report.error(DiagnosticCode.TRIGGER, span, f"a schedule has 5 fields, but this has {len(fields)}", _EXAMPLE)
    elif fault := _fault_of(cron.expression):
        report.error(DiagnosticCode.TRIGGER, span, f"this schedule cannot work: {fault}", _EXAMPLE)
    elif zone != "UTC" and not _is_zone(zone):
        hint = "use an IANA name, such as `Europe/Paris`"
        report.error(DiagnosticCode.TRIGGER, span, f"`{zone}` is not a time zone", hint)
    return cron


def _fault_of(expression: str) -> str | None:
    from cronsim import CronSim, CronSimError

    try:
        first_time = next(CronSim(expression, datetime(2000, 1, 1, tzinfo=UTC)), None)
    except CronSimError as error:
        return str(error).lower()
    except (ValueError, TypeError, AssertionError):  # cronsim lets these escape.
        return "it is not cron syntax"
    if first_time is None:
        return "its time never comes"
    return None


def _is_zone(name: str) -> bool:
    try:
        ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        return False
    return True
