"""The grammar of one declaration.

It has no lexer of its own: `tokens` cuts the text, and `parser` feeds `_ERROR` where it skips a fault.
"""

from functools import cache

from lark import Lark

_GRAMMAR = r"""
?start: KIND NAME "{" (field | rule | "," | _ERROR)* "}"            -> block
      | "flow" NAME "(" _list{field}? ")" ["->" value] flow_body    -> flow
      | "daemon" NAME "{" (listen | _ERROR)* "}"                    -> daemon
      | _INTERPOLATION expression

field: (KEY | TYPE_KEY) ":" value
rule: RULE_KEY ":" expression
?value: word | atom
      | "[" _list{value}? "]"                                       -> values
      | "<" _list{word} ">"                                         -> values
word: path [argument] [bounds] [OPTIONAL]
?argument: "<" value ">"
bounds: "(" atom ".." atom ")"
atom: STRING | MINUS? (NUMBER | QUANTITY)
path: NAME ("." NAME)*

listen: "listen" STRING ["as" NAME] body
flow_body: "{" [shield] (statement | _ERROR)* "}"
shield: SHIELD_KEY ":" NAME
body: "{" (statement | _ERROR)* "}"
?statement: "let" NAME "=" expression                               -> let
      | NAME "=" expression                                         -> assign
      | "for" NAME "in" expression body                             -> loop
      | "return" [expression]                                       -> return
      | "step" NAME ["use" NAME] "{" (item | "," | _ERROR)* "}"     -> step
      | branch
branch: "if" expression body ["else" (body | branch)]
item: TYPE_KEY ":" value                                            -> field
      | KEY ":" expression                                          -> operand
      | path "(" _list{expression}? ")"                             -> invocation

?expression: conjunction | expression OR conjunction                -> binary
?conjunction: negation | conjunction AND negation                   -> binary
?negation: comparison | NOT negation                                -> unary
?comparison: sum | sum COMPARE sum                                  -> binary
?sum: product | sum (PLUS | MINUS) product                          -> binary
?product: signed | product TIMES signed                             -> binary
?signed: primary | MINUS signed                                     -> unary
?primary: NAME                                                      -> variable
      | (STRING | NUMBER | CONSTANT)                                -> constant
      | primary "." NAME                                            -> member
      | "[" _list{expression}? "]"                                  -> items
      | "{" _list{entry}? "}"                                       -> entries
      | "(" expression ")"
      | TOTAL "(" expression ")"                                    -> total
entry: (KEY | TYPE_KEY) ":" expression

_list{x}: x ("," x)* ","?

%declare NAME KEY TYPE_KEY RULE_KEY SHIELD_KEY TOTAL KIND STRING NUMBER QUANTITY CONSTANT _ERROR _INTERPOLATION
%declare OPTIONAL OR AND NOT COMPARE PLUS MINUS TIMES
"""

_DECLARED_TERMINALS = {
    "OPTIONAL": ("?",),
    "OR": ("or",),
    "AND": ("and",),
    "NOT": ("not",),
    "COMPARE": ("==", "!=", "<", "<=", ">", ">=", "in"),
    "PLUS": ("+",),
    "MINUS": ("-",),
    "TIMES": ("*", "/", "%"),
    "CONSTANT": ("true", "false", "null"),
    "KIND": ("agent", "ensemble", "memory", "persona", "psyche", "shield", "tool", "type"),
}
"""The words and signs that each declared terminal stands for."""


@cache
def grammar() -> Lark:
    """Returns the LALR parser. It is built on first use."""
    return Lark(_GRAMMAR, parser="lalr", lexer="basic", propagate_positions=True)


@cache
def spellings() -> dict[str, tuple[str, ...]]:
    """Returns the words and signs that each terminal stands for, with the terminals that lark made of quoted words."""
    return {terminal.name: (terminal.pattern.value,) for terminal in grammar().terminals} | _DECLARED_TERMINALS


@cache
def terminals() -> dict[str, list[str]]:
    """Returns the terminals that each word or sign can be. Where it stands decides."""
    found: dict[str, list[str]] = {}
    for terminal, texts in spellings().items():
        for text in texts:
            found.setdefault(text, []).append(terminal)
    return found
