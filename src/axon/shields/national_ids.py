"""Tells whether a number is a person's national id."""

import re

from axon.shields.id_kinds import GENERAL_NAMES, NATIONAL_IDS, TAX_NAMES
from axon.shields.number_context import LABEL_GAP, Context

_DISTINCT = re.compile("|".join(f"({kind.distinct or '(?!)'})" for kind in NATIONAL_IDS))
_DATED_SERIAL = re.compile(r"(?:20)?[23]\d[01]\d[0-3]\d-\d+|[0-3]\d[01]\d[23]\d-0\d+")
"""A date from 2020 to 2039 and a counter, as in 241105-0004. Documents are numbered so, and some ids look the same."""
_VAGUE_LABEL = re.compile(r"id|ref|case")

_TAX_LABEL = re.compile(rf"{TAX_NAMES}|tin\b|steuern")
_COMPANY_TAX_NUMBER = re.compile(
    r"\d\d-\d{7}"  # An employer's number in the United States.
    r"|[A-Z]{2,3} ?\d{8,12}(?:B\d\d)?"  # A VAT number, which starts with its country.
    r"|\d{2,3}/\d{3,4}/\d{4,5}"  # The tax office's number on a German invoice.
    r"|\d\d\.\d{3}\.\d{3}/\d{4}-\d\d"  # A company's number in Brazil.
)
_VAT_COUNTRY = re.compile(r"\b(?:AT|B[EG]|C[YZ]|D[EK]|E[ELS]|F[IR]|GB|H[RU]|I[ET]|L[TUV]|MT|NL|P[LT]|RO|S[EIK]) \Z")
_COMPANY_BEFORE = re.compile(r"\b(?:company|business|corporate|employer|vat)(?:['’]s)?[ /-]\Z")


def is_national_id(number: str, before: Context) -> bool:
    """Whether the number is a valid id that has a label or a distinctive form."""
    cue = before.national_id
    if cue and not _is_company_tax_number(number, cue, before) and _is_named_id(number, cue):
        return True
    if not _DISTINCT.fullmatch(number):
        return False
    if not cue and _is_labelled_otherwise(number, before):
        return False
    if not cue and _DATED_SERIAL.fullmatch(number):
        return False
    kinds = (kind for kind in NATIONAL_IDS if kind.distinct and re.fullmatch(kind.distinct, number))
    return any(kind.is_valid(number) for kind in kinds)


def _is_labelled_otherwise(number: str, before: Context) -> bool:
    """Whether a label such as `SKU` says what the number is. `ID` says too little to outweigh a check letter."""
    if not before.something_else:
        return False
    return number[-1].isdigit() or not _VAGUE_LABEL.match(before.something_else[0])


def _is_company_tax_number(number: str, cue: re.Match[str], before: Context) -> bool:
    """Whether a number under a tax label is a company's, by its form or by the word before the label."""
    if not _TAX_LABEL.match(cue[0]):
        return False
    if _COMPANY_TAX_NUMBER.fullmatch(number) or _VAT_COUNTRY.search(before.words):
        return True
    return bool(_COMPANY_BEFORE.search(cue.string, 0, cue.start()))


def _is_named_id(number: str, cue: re.Match[str]) -> bool:
    """Whether the number is a valid id of a kind that the words before it name."""
    compact = re.sub(r"[ ./-]", "", number)
    for kind in NATIONAL_IDS:
        if not (re.fullmatch(kind.bare, compact) and re.search(f"{kind.names}|{GENERAL_NAMES}", cue[0])):
            continue
        # With no check digit to go by, the name must be the number's own label.
        if not (kind.validator or LABEL_GAP.fullmatch(cue["gap"])):
            continue
        if kind.is_valid(compact) or kind.is_valid(number):
            return True
    return False
