"""The stored form of events. It is hashed into every audit chain, so a failure here means a new format."""

import json
from dataclasses import fields

from axon.events import EVENT_TYPES, Called, Event, decode, encode
from axon.position import Position

STORED = {
    "accepted": "name declared program output tenant session budgets after listener after_rows python_type streams",
    "attached": "name media_type base64",
    "claimed": "",
    "resumed": "budgets by",
    "ended": "status output stuck_on error stalled",
    "started": "name declared input budgets output goal strategy memories",
    "stalled": "reason policy detail enough",
    "continued": "stall guidance afresh",
    "voted": "member value abstained",
    "counted": "camps quorum reached",
    "posed": "thread purpose prompt output seed date",
    "images_shown": "model images",
    "asked": "model tokens cost cost_known",
    "text": "text",
    "withdrawn": "",
    "billed": "input_tokens output_tokens cost fault cost_known estimated",
    "replied": "text spoiled iteration prompt",
    "checked": "source answers js variables lines kept clock seed rewrites",
    "called": "tool arguments read_only child lane again repeats keyed written",
    "image_returned": "tool image media_type size",
    "returned": "tool outcome clock value error arguments source",
    "heldback": "tool arguments reason",
    "observed": "text threw lost undone",
    "rejected": "diagnostics logs lost free undone held_back",
    "answered": "value logs",
    "breached": "shield crossing findings policy",
    "set_aside": "reason item step",
    "untrusted": "source reason",
    "escalated": "lane reason message tool arguments named_arguments signature asked expires doubtful",
    "reviewed": "verdict value by arguments expired",
}


def test_each_event_keeps_its_wire_name_and_its_fields():
    actual = {kind: [field.name for field in fields(event_type)] for kind, event_type in EVENT_TYPES.items()}
    assert actual == {kind: ["at", *names.split()] for kind, names in STORED.items()}


def test_every_type_of_event_has_a_wire_name():
    assert set(Event.__subclasses__()) == set(EVENT_TYPES.values())


def test_an_event_is_stored_under_its_wire_name_with_its_fields_in_order():
    event = Called("/0/1/0", "pay", [5], read_only=False, child=False, lane="")
    assert encode(event) == (
        '{"kind":"called","at":"/0/1/0","tool":"pay","arguments":[5],"read_only":false,"child":false,"lane":"",'
        '"again":false,"repeats":null,"keyed":false,"written":null}'
    )


def test_a_decoded_event_has_positions():
    event = Called("/0/2/0", "pay", [5], read_only=False, child=False, lane="", repeats="/0/1/0")
    decoded = decode(json.loads(encode(event)))
    assert decoded == event
    assert {type(decoded.at), type(decoded.lane), type(decoded.repeats)} == {Position}
