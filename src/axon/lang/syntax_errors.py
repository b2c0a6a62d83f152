"""Says why the grammar refused a token, in the terms of what people meant to write."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from lark import Token

from axon.lang.diagnostics import Report, either
from axon.lang.grammar import spellings
from axon.lang.tokens import is_sign

_STATEMENTS = ("step", "let", "if", "else", "for", "return")
_STATEMENTS_HINT = "a flow holds `step`, `let`, `if`, `for` and `return`"
_NOUNS = {"NAME": "a name", "STRING": "a string", "NUMBER": "a number", "KEY": "a field (`name: …`)"}
_CLOSERS = {"RSQB": "]", "RPAR": ")", "MORETHAN": ">"}
_CONTINUATIONS = frozenset({"DOT", "LESSTHAN", "OPTIONAL", "OR", "AND", "COMPARE", "PLUS", "MINUS", "TIMES"})


class Explanation(NamedTuple):
    """Where a syntax error is, what it is, and how to fix it."""

    token: Token
    message: str
    hint: str


def explain(tokens: Sequence[Token], index: int, accepted: Collection[str], report: Report) -> Explanation:
    """Explains why the token at `index` was refused. `accepted` are the terminals that could have stood there.

    The common mistakes are tried in order, and the first that fits wins.
    """
    earlier = tokens[max(index - 2, 0)]
    before = tokens[index - 1]
    token = tokens[index]
    after = tokens[min(index + 1, len(tokens) - 1)]
    is_key = token.type == "NAME" and is_sign(after, ":")
    ends_a_field = is_key or is_sign(token, "}") or token.type == "$END"
    field_may_start = "KEY" in accepted
    in_expression = "COMPARE" in accepted or "TIMES" in accepted

    if is_sign(before, ":") and ends_a_field:
        return Explanation(earlier, f"`{earlier}` has no value", "give it one, or remove it")
    if is_key and token.value == "shield" and "LET" in accepted:
        hint = "a flow has one, before its first statement; a listener can call such a flow"
        return Explanation(token, "`shield:` cannot stand here", hint)
    if token.type == "NUMBER" and is_sign(before, ",") and earlier.type == "NUMBER" and field_may_start:
        return Explanation(before, "a number has no comma in it", "write thousands as `32000` and fractions as `1.50`")
    if token.type == "NUMBER" and before.type == "NUMBER" and field_may_start:
        return Explanation(token, "a number has no space in it", f"write `{before}{token}`")
    if token.type == "NAME" and is_sign(after, "?") and field_may_start:
        return Explanation(after, "the `?` goes after the type", f"write `{token}: String?`")
    if is_sign(token, "[") and is_sign(after, "]") and "OPTIONAL" in accepted:
        return Explanation(token, "a list type is written with `List`", f"write `List<{before}>`")
    if is_sign(token, "-") and before.type == after.type == "NAME" and before.end_pos == token.start_pos:
        return Explanation(token, "a name has no `-` in it", f"write `{before}_{after}`")
    if is_sign(token, "{") and (is_sign(before, "->") or (is_sign(before, ":") and "QUANTITY" in accepted)):
        hint = 'declare a `type`, or quote TypeScript: "{ … }"'
        return Explanation(token, "braces do not make a value or a type here", hint)
    if is_sign(token, "{") and index == 2 and tokens[0].value == "flow":
        return Explanation(token, "a flow needs its parameter list", f"write `flow {before}()`")
    if is_sign(token, "(") and before.type == "NAME" and in_expression and tokens[0].value == "tool":
        return Explanation(before, f"a rule has no function `{before}`", "it has only `total(…)`")
    if is_sign(token, "(") and before.type == "NAME" and (in_expression or "EQUAL" in accepted):
        hint = f"write `step Name {{ {before}(…) }}` and read `Name.output`"
        return Explanation(before, "a call is a step of its own", hint)
    if is_sign(token, "=") and in_expression:
        return Explanation(token, "`=` does not compare", "write `==`")
    if before.type == "NAME" and set(accepted) == {"EQUAL"}:
        hint = report.suggest(before, _STATEMENTS, _STATEMENTS_HINT)
        return Explanation(before, f"`{before}` does not start a statement", hint)
    if token.type == "NAME" and not is_key and field_may_start and "NAME" not in accepted:
        if is_sign(after, "=") or token.line != before.line or is_sign(before, "{", "(", ","):
            return Explanation(token, f"`{token}` needs a colon after it", f"write `{token}: …`")
        return Explanation(token, f"`{token}` follows a complete value", "text goes in quotes, and a list in `[…]`")
    closers = [sign for terminal, sign in _CLOSERS.items() if terminal in accepted]
    if ends_a_field and closers:
        hint = f"add `{closers[0]}`"
        if is_key:
            hint += ", or a `,` if more follows"
        return Explanation(before, f"a `{closers[0]}` is missing after this", hint)

    hint = ""
    if "LET" in accepted and "NUMBER" not in accepted:
        hint = _STATEMENTS_HINT
    return Explanation(token, f"expected {_expected(accepted)}, but found {_found(token)}", hint)


def _found(token: Token) -> str:
    if token.type == "$END":
        return "nothing more"
    if token.type == "STRING":
        return "a string"
    return f"`{token[:40]}`"


def _expected(accepted: Collection[str]) -> str:
    if "CONSTANT" in accepted:
        return "an expression"
    if "STRING" in accepted and "QUANTITY" in accepted:
        return "a value"
    if "LET" in accepted:
        return "a statement or `}`"
    if "KEY" in accepted:
        return _NOUNS["KEY"]
    # What could only lengthen a finished value is seldom what was meant.
    likely = set(accepted) - _CONTINUATIONS
    if "OPTIONAL" in accepted:
        likely.discard("LPAR")
    words = []
    for terminal in sorted(likely or accepted):
        if terminal in _NOUNS:
            words.append(_NOUNS[terminal])
        elif terminal in spellings():
            words.append(f"`{spellings()[terminal][0]}`")
    if not words:
        return "the end"
    return either(words)
