"""The kinds of national id, with the forms, names and checks of each."""

from dataclasses import dataclass
from importlib import import_module


@dataclass(frozen=True)
class NationalId:
    """One country's kind of identity number, and how to recognise it."""

    validator: str = ""
    """A module of python-stdnum, or nothing where the number has no check digit."""
    distinct: str = ""
    """The pattern of the written form that is enough by itself."""
    bare: str = ""
    """The pattern of the form, without separators, that needs one of the names before it."""
    names: str = ""
    """The pattern of what people call the number."""

    def is_valid(self, number: str) -> bool:
        """Whether the number passes its check, if it has one."""
        return not self.validator or bool(import_module(f"stdnum.{self.validator}").is_valid(number))


NATIONAL_IDS = (
    NationalId("us.ssn", distinct=r"\d{3}-\d\d-\d{4}"),
    NationalId(bare=r"(?!000)\d{9}", names=r"ssn|social (?:security|number)|ss#"),
    NationalId("us.itin", distinct=r"9\d\d-\d\d-\d{4}", bare=r"9\d{8}", names="itin|tin"),
    NationalId("ca.sin", bare=r"\d{9}", names="sin|social insurance|nas"),
    # UK National Insurance.
    NationalId(distinct=r"[A-CEGHJ-PR-TW-Z][A-CEGHJ-NPR-TW-Z](?:\d{6}|(?: \d\d){3} )[A-D]"),
    NationalId("gb.nhs", bare=r"\d{10}", names="nhs"),
    NationalId("ie.pps", bare=r"\d{7}[A-W][A-W]?", names="ppsn?"),
    NationalId(
        "fr.nir", distinct=r"[12] \d\d \d\d \d\d \d{3} \d{3} \d\d", bare=r"[12]\d{14}", names="nir|insee|s[eé]cu\\w*"
    ),
    NationalId("de.idnr", bare=r"\d{11}", names=r"steuer\w*|idnr|identifikationsnummer"),
    NationalId("es.dni", distinct=r"\d{8}-?[A-Z]"),
    NationalId("es.nie", distinct=r"[XYZ]-?\d{7}-?[A-Z]"),
    NationalId("it.codicefiscale", distinct=r"[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]"),
    NationalId("nl.bsn", bare=r"\d{9}", names="bsn|burgerservicenummer"),
    NationalId(
        "be.nn", distinct=r"\d\d\.\d\d\.\d\d-\d{3}\.\d\d", bare=r"\d{11}", names=r"rijksregister\w*|registre national"
    ),
    NationalId("ch.ssn", distinct=r"756\.?\d{4}\.?\d{4}\.?\d\d"),
    NationalId("pl.pesel", bare=r"\d{11}", names="pesel"),
    NationalId("se.personnummer", distinct=r"(?:19|20)?\d{6}-\d{4}", bare=r"\d{10}|\d{12}", names="personnummer"),
    NationalId("no.fodselsnummer", bare=r"\d{11}", names="f[øo]dselsnummer"),
    NationalId("dk.cpr", bare=r"\d{10}", names="cpr"),
    NationalId("fi.hetu", distinct=r"\d{6}[-+A]\d{3}[A-Y]", bare=r"\d{6}A?\d{3}[\dA-Y]", names="hetu|henkilötunnus"),
    NationalId("tr.tckimlik", bare=r"\d{11}", names="kimlik|tckn"),
    NationalId("br.cpf", distinct=r"\d{3}\.\d{3}\.\d{3}-\d\d", bare=r"\d{11}", names="cpf"),
    NationalId("mx.curp", distinct=r"[A-Z]{4}\d{6}[HM][A-Z]{5}[A-Z\d]\d"),
    NationalId("cl.rut", distinct=r"\d\d?\.\d{3}\.\d{3}-\d", bare=r"\d{7,8}[\dK]", names="rut"),
    NationalId("in_.aadhaar", distinct=r"[2-9]\d{3} \d{4} \d{4}", bare=r"\d{12}", names="aadhaa?r|uidai"),
    NationalId("in_.pan", distinct=r"[A-Z]{3}P[A-Z]\d{4}[A-Z]"),
    NationalId("cn.ric", distinct=r"[1-8]\d{5}(?:19|20)\d{9}[\dX]"),
    NationalId("kr.rrn", distinct=r"\d{6}-[1-4]\d{6}"),
    NationalId("au.tfn", bare=r"\d{8,9}", names="tfn|tax file"),
    NationalId("za.idnr", bare=r"\d{13}", names="south african id|sa id"),
    NationalId(bare=r"[A-Z]{0,5}\d{6}[A-Z\d]{0,9}|[A-Z]\d\d[A-Z\d]{6}", names=r"passport|driv\w+(?:['’]s)? licen[cs]e"),
)

TAX_NAMES = r"tax (?:id|number)|taxpayer"
"""What a person's tax number is called, and a company's too."""
GENERAL_NAMES = rf"national id\w*|id (?:number|card)|identity|{TAX_NAMES}"
"""The names that fit any of the kinds."""
