"""The grammars of a reply that is a script, in GBNF. Each is for what follows the reply's opening.

The examples in the prompt `small_system.md` have the form that these grammars give.
"""

import json
from collections.abc import Sequence

from axon.models.hints import AnswerKind, Hints
from axon.models.local.gbnf import exactly, not_starting_with, one_of, other_than
from axon.models.local.literal_grammar import VALUE_RULES, literal_rules
from axon.typescript.shape import Object, Plain, Shape, Union

_SHARED_RULES = r"""
comment ::= [^\n]{1,300} "\n"
rest ::= [^\n]* "\n"
end ::= ";"? "\n"
arguments ::= ([^()"\n] | string | "(" arguments ")")*
rest-of-look ::= "(" (unknown (", " unknown)*)? "))" end "</script>"
template ::= "\n<template lang=\"json\">{{ result }}</template>"
"""

# The whole word `const` is barred. A model that may write it, but no space after it, joins it to the name.
_STARTS_NO_STATEMENT = (" ", "/", "<", "`", "{{", "const", "let ", "var ", "result =")
_FIRST_VALUES = ("[]", "{}", "0", '""', "false", "null")

READING_LEAD = "// The text says that"
RECORDS_LEAD = "// This needs"

UNFENCED_GRAMMAR = r'root ::= [^`] ([^`] | "`" [^`\n]+ "`")*'
"""A reply with no fence."""

PROSE_GRAMMAR = r"root ::= [^<`]+"
"""A reply with no tag and no fence."""

END_GRAMMAR = 'root ::= "</script>"'
"""What follows an opening that is a whole script."""


def look_grammar(tools: Sequence[str]) -> str:
    """What follows `console.log(await`: one call of one of these tools, with literals for its arguments."""
    return _grammar(f'root ::= " " {one_of(tools)} rest-of-look')


def value_grammar(shape: Shape) -> str:
    """What follows `const result =` where there are no tools: a literal or, for a lone number, any expression."""
    if shape[0] == Plain("number"):
        return _grammar(r'root ::= " " [^{\n] [^\n]{0,300} "\n</script>"')
    return _grammar('root ::= " " literal end "</script>"', literal_rules(shape))


def answer_grammar(hints: Hints, shape: Shape, *, has_lead: bool, has_plan: bool) -> str:
    """Comments, and a script that sets `result`. With `has_lead`, the opening has begun the first comment."""
    head = _head(hints, has_lead=has_lead, has_plan=has_plan)
    return _grammar(f"root ::= {head} body", *_body_rules(hints, shape))


def records_grammar(hints: Hints, shape: Shape) -> str:
    """What follows `// This needs`: the model's choice between code and its own judgement, and a script to match."""
    return _grammar(f"root ::= {_head_after_records(hints)} body", *_body_rules(hints, shape))


def choice_grammar(hints: Hints, shape: Shape) -> str:
    """The name of the tool that has the task's data, and then a script to suit its result, or a look at it."""
    heads: dict[AnswerKind, str] = {
        "answer": _head(hints, has_lead=False, has_plan=True),
        "reading": f"{exactly(READING_LEAD)} {_head(hints, has_lead=True, has_plan=True)}",
        "records": f"{exactly(RECORDS_LEAD)} {_head_after_records(hints)}",
    }
    choices = [rf'{exactly(tool)} "\n" {heads[kind]} body' for tool, kind in hints.sources]
    for tool in _unseen_reads(hints):
        choices.append(exactly(f"{tool}\nconsole.log(await {tool}") + " rest-of-look")
    return _grammar(f'root ::= " " ({" | ".join(choices)})', *_body_rules(hints, shape))


def _head_after_records(hints: Hints) -> str:
    by_code = [exactly(" code that filters or counts.\n"), _head(hints, has_lead=False, has_plan=True)]
    by_judgement = [
        exactly(" my judgement of what each text means.\n"),
        exactly(READING_LEAD),
        _head(hints, has_lead=True, has_plan=True),
        exactly("// I write what I found as a literal, with no search.\n"),
    ]
    return f"({' '.join(by_code)} | {' '.join(by_judgement)})"


def _grammar(*rules: str) -> str:
    return "\n".join([*rules, _SHARED_RULES, VALUE_RULES])


def _head(hints: Hints, *, has_lead: bool, has_plan: bool) -> str:
    """The comments, and the declaration of `result`. A model that has named a tool seldom forgets to call it."""
    parts = []
    if has_lead:
        parts.append("comment")
    plan = '"// Plan:" comment' if has_plan else ""
    of_question = _further_tool(hints, has_plan=has_plan) if _unseen_reads(hints) else plan
    if hints.acting_tools:
        tool = one_of(hints.acting_tools)
        action = rf'"action, with " {tool} (", " {tool}){{0,3}} "\n" {plan}'
        parts.append(rf'"// Kind of task: " ("question\n" {of_question} | {action})')
    else:
        parts.append(of_question)
    parts.append(rf'"let result: Output" (" = " {one_of(_FIRST_VALUES)})? "\n"')
    if hints.variables:
        parts.append(
            exactly(f"// These variables are already set, and need no new call: {', '.join(hints.variables)}\n")
        )
    return " ".join(parts)


def _unseen_reads(hints: Hints) -> list[str]:
    """The unseen tools that have no effect. A reply may be made to call only these."""
    return [tool for tool in hints.unseen_tools if tool not in hints.acting_tools]


def _further_tool(hints: Hints, *, has_plan: bool) -> str:
    """The comment that names an unseen read-only tool, or none, and a plan to call it.

    After a list of names, the plan is for one of those or for each. A small model would make up another.
    """
    tools = _unseen_reads(hints)
    if not has_plan:
        return rf'"// Further tool to call: " {one_of([*tools, "none"])} "\n"'
    call = one_of(f"{tool}\n// Plan: call {tool}" for tool in tools)
    if hints.names:
        quoted = [json.dumps(name, ensure_ascii=False) for name in hints.names]
        call += f' " on " {one_of(["each", *quoted])}'
    return rf'"// Further tool to call: " ({call} | "none\n// Plan:") comment'


def _body_rules(hints: Hints, shape: Shape) -> list[str]:
    """The rule `body`: statements that set `result`, and the end of the reply.

    Where the script puts the result of an unseen tool into a top-level variable, it must log that and stop.
    So the model writes no code for data that it has not seen.
    Such variables are declared with `let`, since a small model writes `const total = 0` and then adds to it.
    """
    unseen_calls = _awaited(hints.unseen_tools)
    endings = ['(assignment line*){1,4} "</script>" template']
    if unseen_calls:
        # Only a log may follow. A grammar that offered a second call here would push the model into making it.
        endings.append(f'"let " variable " = " {one_of(unseen_calls)} rest "console.log(" rest "</script>"')
    namespaces = [tool.partition(".")[0] for tool in hints.tools]
    name = other_than(["", "result", *hints.variables, *namespaces], without=" :;=[{\n")
    return [
        f"body ::= line{{0,30}} ({' | '.join(endings)})",
        r'assignment ::= " "* ("if (" [^\n]+)? "result" change rest',
        f'change ::= " = " {_start_of_value(shape)} | " += " | "++" | "." | "["',
        r'line ::= (declaration | statement | " " [^\n]*) "\n"',
        f'declaration ::= "let " variable (" = " {_initializer(hints)} | ";")?',
        rf'variable ::= ({name} | [\[{{] [^=\n]* [\]}}]) (": " [^=\n]* [^= \n])?',
        f"statement ::= {not_starting_with(_STARTS_NO_STATEMENT)}",
    ]


def _initializer(hints: Hints) -> str:
    """The value of a variable that is not logged at once, and so is not the result of an unseen tool.

    The call of a read-only tool ends its statement, since `await read().filter(…)` would filter a promise.
    """
    others = {*hints.unseen_tools, *hints.acting_tools}
    seen_reads = _awaited([tool for tool in hints.tools if tool not in others])
    any_other = not_starting_with([*_awaited(hints.unseen_tools), *seen_reads])
    if not seen_reads:
        return any_other
    return f'({any_other} | {one_of(seen_reads)} arguments ");")'


def _awaited(tools: Sequence[str]) -> list[str]:
    return [f"await {tool}(" for tool in tools]


def _start_of_value(shape: Shape) -> str:
    """The first character of the answer. A small model likes to wrap a number or a list in an object."""
    root = shape[0]
    parts = [root]
    if isinstance(root, Union):
        parts = [shape[index] for index in root.members]
    if any(isinstance(part, Object) or part == Plain("unknown") for part in parts):
        return r"[^ \n]"
    return r"[^{ \n]"
