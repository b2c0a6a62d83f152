"""The grammars of a reply that is a script, in GBNF. Each is for what follows the reply's opening.

The examples in the prompt `small_system.md` have the form that these grammars give.
"""

from collections.abc import Sequence

from axon.models.hints import Hints
from axon.models.local.gbnf import exactly, not_starting_with, one_of
from axon.models.local.literal_grammar import VALUE_RULES, literal_rules
from axon.typescript.shape import Object, Plain, Shape, Union

_SHARED_RULES = r"""
comment ::= [^\n]{1,300} "\n"
rest ::= [^\n]* "\n"
end ::= ";"? "\n"
template ::= "\n<template lang=\"json\">{{ result }}</template>"
"""

_STARTS_NO_STATEMENT = (" ", "/", "<", "`", "{{", "const ", "let result", "result =")


def look_grammar(tools: Sequence[str]) -> str:
    """What follows `console.log(await`: one call of one of these tools, with literals for its arguments."""
    call = f'{one_of(tools)} "(" (unknown (", " unknown)*)? ")"'
    return _grammar(f'root ::= " " {call} ")" end "</script>"')


def value_grammar(shape: Shape) -> str:
    """What follows `const result =` where there are no tools: a literal or, for a lone number, any expression."""
    if shape[0] == Plain("number"):
        return _grammar(r'root ::= " " [^{\n] [^\n]{0,300} "\n</script>"')
    return _grammar('root ::= " " literal end "</script>"', literal_rules(shape))


def answer_grammar(hints: Hints, shape: Shape, *, has_lead: bool, has_plan: bool) -> str:
    """Comments, and a script that sets `result`. With `has_lead`, the opening has begun the first comment."""
    head = _head(hints, has_lead=has_lead, has_plan=has_plan)
    return _grammar(f"root ::= {head} body", *_body_rules(hints, shape))


def _grammar(*rules: str) -> str:
    return "\n".join([*rules, _SHARED_RULES, VALUE_RULES])


def _head(hints: Hints, *, has_lead: bool, has_plan: bool) -> str:
    """The comments, and the declaration of `result`. A model that has named a tool seldom forgets to call it."""
    parts = []
    if has_lead:
        parts.append("comment")
    if hints.acting_tools:
        tool = one_of(hints.acting_tools)
        parts.append(rf'"// Kind of task: " ("question" | "action, with " {tool} (", " {tool}){{0,3}}) "\n"')
    elif hints.unseen_tools:
        parts.append(rf'"// Further tool to call: " ({one_of(hints.unseen_tools)} | "none") "\n"')
    if has_plan:
        parts.append('"// Plan:" comment')
    parts.append(exactly("let result: Output\n"))
    if hints.variables:
        parts.append(
            exactly(f"// These variables are already set, and need no new call: {', '.join(hints.variables)}\n")
        )
    return " ".join(parts)


def _body_rules(hints: Hints, shape: Shape) -> list[str]:
    """The rule `body`: statements that set `result`, and the end of the reply.

    Where the script puts the result of an unseen tool into a top-level constant, it must log that and stop.
    So the model writes no code for data that it has not seen.
    """
    unseen_calls = [f"await {tool}(" for tool in hints.unseen_tools]
    endings = ['assignment (line | assignment){0,30} "</script>" template']
    if unseen_calls:
        endings.append(f'"const " variable "= " {one_of(unseen_calls)} rest "console.log(" rest "</script>"')
    tools = [tool.partition(".")[0] for tool in (*hints.unseen_tools, *hints.acting_tools)]
    taken = [name + after for name in ("result", *hints.variables, *tools) for after in " :"]
    return [
        f"body ::= line{{0,30}} ({' | '.join(endings)})",
        rf'assignment ::= (" "* | "if (" [^\n]+) "result" (" = " {_start_of_value(shape)} | " += " | "." | "[") rest',
        r'line ::= (declaration | statement | " " [^\n]*) "\n"',
        f'declaration ::= "const " variable "= " {not_starting_with(unseen_calls)}',
        "variable ::= " + not_starting_with(taken, without="=\n"),
        f"statement ::= {not_starting_with(_STARTS_NO_STATEMENT)}",
    ]


def _start_of_value(shape: Shape) -> str:
    """The first character of the answer. A small model likes to wrap a number or a list in an object."""
    root = shape[0]
    parts = [root]
    if isinstance(root, Union):
        parts = [shape[index] for index in root.members]
    if any(isinstance(part, Object) or part == Plain("unknown") for part in parts):
        return r"[^ \n]"
    return r"[^{ \n]"
