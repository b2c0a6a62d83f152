"""Says why the grammar refused a token, in the terms of what people meant to write."""

from collections.abc import Collection, Sequence

from lark import Token

from axon.lang.diagnostics import Report, either
from axon.lang.grammar import spellings
from axon.lang.tokens import is_sign

_STATEMENTS = ("step", "let", "if", "else", "for", "return")
_NOUNS = {"NAME": "a name", "STRING": "a string", "NUMBER": "a number", "KEY": "a field (`name: …`)"}
_CLOSERS = {"RSQB": "]", "RPAR": ")", "MORETHAN": ">"}


def explain(tokens: Sequence[Token], index: int, accepted: Collection[str], report: Report) -> tuple[Token, str, str]:
    """Where the fault is, what it is, and how to fix it."""
    token, before = tokens[index], tokens[index - 1]
    earlier, after = tokens[max(index - 2, 0)], tokens[min(index + 1, len(tokens) - 1)]
    is_key = token.type == "NAME" and is_sign(after, ":")
    ends = is_key or is_sign(token, "}") or token.type == "$END"
    in_expression = "COMPARE" in accepted or "TIMES" in accepted

    if is_sign(before, ":") and ends:
        return earlier, f"`{earlier}` has no value", "give it one, or remove it"
    if token.type == "NUMBER" and is_sign(before, ",") and earlier.type == "NUMBER" and "KEY" in accepted:
        return before, "a number has no comma in it", "write thousands as `32000` and fractions as `1.50`"
    if token.type == "NUMBER" and before.type == "NUMBER" and "KEY" in accepted:
        return token, "a number has no space in it", f"write `{before}{token}`"
    if token.type == "NAME" and is_sign(after, "?") and "KEY" in accepted:
        return after, "the `?` goes after the type", f"write `{token}: String?`"
    if is_sign(token, "[") and is_sign(after, "]") and "OPTIONAL" in accepted:
        return token, "a list type is written with `List`", f"write `List<{before}>`"
    if is_sign(token, "-") and before.type == after.type == "NAME" and before.end_pos == token.start_pos:
        return token, "a name has no `-` in it", f"write `{before}_{after}`"
    if is_sign(token, "{") and (is_sign(before, "->") or (is_sign(before, ":") and "QUANTITY" in accepted)):
        return token, "braces do not make a value or a type here", 'declare a `type`, or quote TypeScript: "{ … }"'
    if is_sign(token, "{") and index == 2 and tokens[0].value == "flow":
        return token, "a flow needs its parameter list", f"write `flow {before}()`"
    if is_sign(token, "(") and before.type == "NAME" and (in_expression or "EQUAL" in accepted):
        return before, "a call is a step of its own", f"write `step Name {{ {before}(…) }}` and read `Name.output`"
    if is_sign(token, "=") and in_expression:
        return token, "`=` does not compare", "write `==`"
    if before.type == "NAME" and set(accepted) == {"EQUAL"}:
        return before, f"`{before}` does not start a statement", report.suggest(before, _STATEMENTS, _statements())
    if token.type == "NAME" and not is_key and "KEY" in accepted and "NAME" not in accepted:
        if is_sign(after, "=") or token.line != before.line or is_sign(before, "{", "(", ","):
            return token, f"`{token}` needs a colon after it", f"write `{token}: …`"
        return token, f"`{token}` follows a complete value", "text goes in quotes, and a list in `[…]`"
    if ends and (closer := next((sign for name, sign in _CLOSERS.items() if name in accepted), None)):
        hint = f"add `{closer}`, or a `,` if more follows" if is_key else f"add `{closer}`"
        return before, f"a `{closer}` is missing after this", hint

    found = "nothing more" if token.type == "$END" else "a string" if token.type == "STRING" else f"`{token[:40]}`"
    hint = _statements() if "LET" in accepted and "NUMBER" not in accepted else ""
    return token, f"expected {_expected(accepted)}, but found {found}", hint


def _statements() -> str:
    return "a flow holds `step`, `let`, `if`, `for` and `return`"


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
    extras = {"DOT", "LESSTHAN", "OPTIONAL", "OR", "AND", "COMPARE", "PLUS", "MINUS", "TIMES"}
    extras |= {"LPAR"} if "OPTIONAL" in accepted else set()
    names = sorted(set(accepted) - extras) or sorted(accepted)
    words = [_NOUNS.get(name) or f"`{spellings()[name][0]}`" for name in names if name in _NOUNS | spellings()]
    return either(words or ["the end"])
