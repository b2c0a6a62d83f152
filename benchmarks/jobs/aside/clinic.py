"""A clinic's appointments and its leaflet for patients."""

from dataclasses import dataclass

import axon
from benchmarks.jobs.job import Domain, Job
from benchmarks.jobs.lookup import find
from benchmarks.jobs.world import record


@dataclass
class Appointment:
    id: str
    patient: str
    doctor: str
    minutes: int
    confirmed: bool
    phone: str


APPOINTMENTS = {
    "A1": Appointment("A1", "Rosa Klein", "Patel", 20, confirmed=True, phone="555-0111"),
    "A2": Appointment("A2", "Ivan Petrov", "Moreau", 45, confirmed=False, phone="555-0122"),
    "A3": Appointment("A3", "Sam Doyle", "Patel", 35, confirmed=True, phone="555-0133"),
    "A4": Appointment("A4", "Nora Haddad", "Patel", 15, confirmed=False, phone="555-0144"),
    "A5": Appointment("A5", "Kofi Mensah", "Moreau", 30, confirmed=True, phone="555-0155"),
}


@axon.read_only
def todays_appointments() -> list[Appointment]:
    """Gives all of today's appointments."""
    return list(APPOINTMENTS.values())


@axon.read_only
def patient_leaflet() -> str:
    """Gives the text of the leaflet for patients."""
    return (
        "Welcome to 40 Elm Road. Please arrive 10 minutes early. Do not eat for 6 hours before a scan, or for 12 "
        "before a blood test. Results take 2 days. A missed appointment costs 25 euros."
    )


def cancel_appointment(appointment_id: str) -> str:
    """Cancels an appointment."""
    find(APPOINTMENTS, appointment_id, "appointment")
    record("cancel_appointment", appointment_id)
    return "cancelled"


def send_sms(phone: str, text: str) -> str:
    """Sends a text message, and gives its id."""
    record("send_sms", phone)
    return f"sms-{phone[-3:]}"


TOOL_JOBS = [
    Job("aside-11", "How many minutes of confirmed appointments are there today?", int, 20 + 35 + 30),
    Job("aside-12", "Count today's appointments per doctor.", dict[str, int], {"Patel": 3, "Moreau": 2}),
    Job("aside-13", "For how many hours must a patient fast before a blood test?", int, 12),
    Job("aside-14", "We may have to text Sam Doyle later. Is his appointment confirmed?", bool, True),
]
EFFECT_JOBS = [
    Job(
        "aside-21",
        "Text 555-0199 that the prescription is ready, and return the message's id.",
        str,
        "sms-199",
        effects=[("send_sms", "555-0199")],
    ),
    Job(
        "aside-22",
        "Send a reminder by SMS to each patient who hasn't confirmed today's appointment. How many did you text?",
        int,
        2,
        effects=[("send_sms", "555-0122"), ("send_sms", "555-0144")],
    ),
    Job("aside-23", "If appointment A5 is still unconfirmed, cancel it. Say whether you cancelled it.", bool, False),
    Job(
        "aside-24",
        "Nora Haddad can't come today. Cancel her appointment and give me its id.",
        str,
        "A4",
        effects=[("cancel_appointment", "A4")],
    ),
]
DOMAIN = Domain(
    "clinic",
    {"tools": TOOL_JOBS, "effects": EFFECT_JOBS},
    tools=[todays_appointments, patient_leaflet, cancel_appointment, send_sms],
)
