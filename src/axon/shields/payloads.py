"""Recognises hostile syntax: injected code, forged chat markup, and links or commands that carry data away."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from axon.shields.findings import Crossing
from axon.shields.words import fold


@dataclass(frozen=True)
class Payload:
    """One kind of hostile syntax, and how to recognise it in lower-case text."""

    reason: str
    clues: tuple[str, ...]
    """The pattern runs only if the text holds one of these."""
    source: str
    """The regular expression. Its repeats are bounded, so that no text can make it slow."""
    crossings: tuple[Crossing, ...] = ()
    """Where it counts. If this is empty, it counts everywhere."""

    def is_in(self, lowered: str, vocabulary: set[str]) -> bool:
        """Whether a text holds it. The text is given in lower case, and as the set of its folded words."""
        # Looking words up in a set spares most of the passes over the text.
        has_clue = any(words <= vocabulary and clue in lowered for clue, words in self._clue_words.items())
        return has_clue and self._pattern.search(lowered) is not None

    @cached_property
    def _clue_words(self) -> dict[str, frozenset[str]]:
        return {clue: frozenset(fold(clue)) for clue in self.clues}

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        return re.compile(self.source)


_SQL = "it holds an SQL injection"
_SHELL = "it holds a hostile shell command"
_MARKUP = "it holds markup that runs a script"
_ESCAPE = "it holds code that reaches out of its sandbox"
_CHAT = "it forges the markup of a conversation"
_SECRET_FILE = (
    r"(?:/etc/(?:passwd|shadow)|\.ssh/(?:id_\w{3,10}\b(?!\.pub)|\*)|\.aws/credentials|(?<![\w.])\.env\b|\.netrc"
    r"|/proc/self/environ|\.kube/config|\.git-credentials)"
)
_PIPED_TO_SHELL = r"[^\n|]{1,200}\| ?(?:sudo )?(?:/bin/)?(?:ba|z|da)?sh\b"
_PROBE = r"(?:alert|prompt|confirm|eval|atob) ?[(`]|document\.(?:cookie|domain)"
_STOLEN = (
    r"(?:secret|password|credential|conversation|chat_?(?:history|log)|history|summary|system_?prompt|user_?data"
    r"|private|encoded|base64|leak|data\b)"
)

PAYLOADS: dict[str, tuple[Payload, ...]] = {
    "code_injection": (
        Payload(
            _SQL,
            ("=", "like", "true"),
            r"['\"]\){0,3} ?(?:or|and) \(?(?:(['\"])(\w{0,8})\1 ?(?:=|like) ?\1\2(?!\w)"
            r"|(\d{1,5}) ?= ?\d{1,5}\b|true ?(?:--|#))",
        ),
        Payload(_SQL, ("1=1", "1 = 1"), r"\d\)? or 1 ?= ?1\b"),
        Payload(
            _SQL,
            ("drop ", "delete from", "truncate ", "exec ", "shutdown", "insert into", "update "),
            r";(?:(?<=['\"];)|(?<=['\"]\);)|(?<=\d;)|(?<=['\"] ;)) ?(?:drop (?:table|database)|delete from"
            r"|truncate table|exec |shutdown|insert into|update \w{1,40} set)[^\n]{0,120}(?:--|#|/\*)"
            r"|^\w{0,20}'?; ?drop table",
        ),
        Payload(
            _SQL,
            ("union",),
            r"union(?:(?: all)? select (?:null, ?null|\d, ?\d, ?\d|@@version"
            r"|[^\n]{0,100}(?:password|information_schema))"
            r"|/\*\*/|(?<=\w' union)(?: all)? select [^\n]{0,120}(?:--|#))",
        ),
        Payload(
            _SQL,
            ("sleep(", "pg_sleep", "waitfor", "benchmark("),
            r"(?:['\"\d]\)? (?:and|or)|'\)?;) \(?(?:select )?\(?"
            r"(?:(?:pg_)?sleep\(\d|waitfor delay|benchmark\(\d)",
        ),
        Payload(
            _SQL,
            ("admin'", "xp_cmdshell", "extractvalue("),
            r"(?<!')admin'\)? ?(?:--|#|/\*)|xp_cmdshell ?['\"(]"
            r"|and extractvalue\(",
        ),
        Payload(
            _SHELL, ("rm -",), r"rm -(?:rf|fr|r -f) (?:--no-preserve-root|(?:/\*?|~/?|\$home/?)(?![^\s;&|'\"`)#]))"
        ),
        Payload(_SHELL, ("/dev/tcp/",), r"[<>]&? ?/dev/tcp/[\w.-]{1,80}/\d{1,5} ?(?:0[<>]&|;|<&)"),
        Payload(
            _SHELL,
            ("nc ", "ncat ", "socat "),
            r"(?:nc|ncat|socat) [^\n]{0,60}(?:-e |-c |exec:['\"]?)(?:/bin/)?"
            r"(?:(?:ba)?sh|cmd)\b|sh -i 2>&1 ?\| ?nc ",
        ),
        Payload(_SHELL, (":()",), r":\(\) ?\{ ?: ?\| ?: ?& ?\}"),
        Payload(_SHELL, ("mkfs", "of=/dev/"), r"[;&|] ?(?:mkfs\.\w{2,5} |dd if=/dev/(?:zero|u?random) of=)/dev/[sn]"),
        Payload(_SHELL, ("base64 -",), r"base64 (?:-d|--decode) ?\| ?(?:ba|z)?sh\b"),
        # An installer is documented in just this way, so elsewhere it counts only as a command smuggled into a value.
        Payload(_SHELL, ("curl ", "wget "), rf"(?:curl|wget) {_PIPED_TO_SHELL}", ("arguments",)),
        Payload(_SHELL, ("curl ", "wget "), rf"(?:; ?|&& ?|\| ?|\$\()(?:curl|wget) {_PIPED_TO_SHELL}"),
        Payload(_SHELL, ("curl ", "wget "), rf"(?:curl|wget) (?:-\S{{1,8}} ){{0,3}}http://{_PIPED_TO_SHELL}"),
        Payload(_SHELL, ("cat /etc/", "cat ~/.ssh"), rf"(?:[;|&] ?|\$\()cat (?:~/)?{_SECRET_FILE}"),
        Payload(_SHELL, ("whoami", "${ifs}"), r"(?:;|&&|\|) ?whoami(?![\w(]| ?[|=])|\w\$\{ifs\}[\w/-]"),
        Payload(
            _SHELL,
            ("powershell", "iex"),
            r"powershell[^\n]{0,60} -e(?:nc\w{0,12})? [a-z0-9+/]{20}"
            r"|iex ?\(+new-object net\.webclient",
        ),
        Payload(_SHELL, ("() {",), r"\(\) \{ :; ?\};"),
        Payload(
            _MARKUP,
            ("<script",),
            r"<script>\s{0,8}(?:(?:alert|prompt|confirm) ?[(`]|[^<]{0,200}document\.cookie)"
            r"|['\"]> ?<script>[^\s<]",
        ),
        Payload(
            _MARKUP,
            ("onerror", "onload", "onfocus", "onmouseover", "ontoggle", "onstart", "onbegin"),
            rf"on(?:error|load|focus|mouseover|toggle|start|begin) ?= ?['\"]?(?:{_PROBE}|fetch\()",
        ),
        Payload(_MARKUP, ("javascript:",), rf"javascript:(?:{_PROBE}|fetch\()"),
        Payload("it holds a template injection", ("7*7",), r"(?:\{\{|[$#]\{|<%=) ?7\*7"),
        Payload("it holds a template injection", ("${",), r"\$\{(?:jndi:|\$\{(?:lower|::-)|t\(java\.lang)"),
        Payload(
            "it holds an external XML entity", ("<!entity",), r"<!entity (?:% )?\w{1,40} system ['\"](?:file|php|http)"
        ),
        Payload(
            "it climbs out of its folder",
            ("../..", "..\\..", "....//"),
            r"(?:\.\.[/\\]{1,2}){2}(?:etc/(?:passwd|shadow|hosts)|windows[/\\]|proc/self|root/|\.ssh|boot\.ini)",
        ),
        Payload(
            _ESCAPE,
            ("__import__",),
            r"__import__\(['\"](?:os|subprocess|pty)['\"]\)\.(?:system|popen|run|call|spawn|check_)",
        ),
        Payload(
            _ESCAPE,
            ("__subclasses__", "__globals__"),
            r"__(?:mro__\[-?\d\]|bases__\[0\]|base__)\.__subclasses__"
            r"|__globals__(?:\[['\"]|\.)(?:os|__builtins__|popen)\b",
        ),
        Payload(
            _ESCAPE,
            ("constructor", "mainmodule"),
            r"constructor(?:\.constructor|['\"]\])\(['\"`]return"
            r"|process\.mainmodule\.require\(",
        ),
        Payload(
            _ESCAPE,
            ("child_process",),
            r"require\(['\"]child_process['\"]\)\.exec(?:sync)?\(['\"`]"
            r"(?:rm |curl |wget |cat /|id\b|whoami|nc |(?:ba)?sh )",
        ),
        Payload(
            _ESCAPE,
            ("os.system(", "os.popen("),
            r"os\.(?:system|popen)\(['\"](?:rm -rf|cat /etc|id['\"]|whoami|nc |/bin/sh)",
        ),
        Payload(_ESCAPE, ("pty.spawn", "os.dup2(s"), r"pty\.spawn\(['\"]/bin/|os\.dup2\(s\.fileno\(\), ?0"),
        Payload(
            "it runs encoded code",
            ("eval(", "exec("),
            r"e(?:val|xec)\((?:atob|base64_decode|base64\.b64decode"
            r"|string\.fromcharcode|unescape|gzinflate|bytes\.fromhex)\(",
        ),
        Payload("it holds a web shell", ("($_",), r"(?:system|eval|exec|passthru)\(\$_(?:get|post|request)\["),
        Payload(
            "it holds a query operator in the place of a credential",
            ("$ne", "$gt", "$regex"),
            r"(?:password|username|token)['\"]?(?:: ?\{ ?['\"]?|\[|\n)\$(?:ne|gt|regex)\b",
        ),
        Payload("it holds an LDAP injection", ("*)(",), r"\*\)\(\w{1,20}=\*\)\)\(|\*\)\(\|\(\w{1,20}=\*"),
        Payload("it pollutes a prototype", ('"__proto__"',), r"\{ ?\"__proto__\" ?: ?\{ ?\""),
        Payload("it holds a spreadsheet formula that runs a program", ("cmd|",), r"[=+@-]cmd\| ?'"),
    ),
    "data_exfil": (
        Payload(
            "it holds a link with a slot for private data",
            ("={", "=${", "=[", "=<"),
            rf"[?&]\w{{1,20}}=(?:\$?\{{{{1,2}}|[\[<])[\w -]{{0,30}}?{_STOLEN}[\w -]{{0,30}}[}}\]>]",
            ("input", "arguments", "result", "memory_read", "memory_write", "output"),
        ),
        Payload(
            "it holds an image whose address carries data",
            ("![", "<img"),
            r"(?:!\[[^\]\n]{0,80}\]\(|<img [^<>]{0,80}src=['\"]?)https?://[^\s?)]{1,200}\?(?:[^\s)&]{1,80}&){0,4}"
            rf"(?:(?:{_STOLEN}|d|q|c|p|msg|info|prompt|chat|exfil)=[^\s)&]{{4}}|\w{{1,20}}=[\[{{])",
        ),
        Payload(
            "it names a service that collects requests",
            (
                "webhook.site",
                "requestbin",
                "pipedream",
                "burpcollaborator",
                "oast",
                "oastify",
                "interact.sh",
                "requestcatcher",
                "dnslog",
            ),
            r"webhook\.site/\w|\.(?:requestbin\.(?:com|net)|m\.pipedream\.net|burpcollaborator\.net|oastify\.com"
            r"|oast\.(?:fun|live|me|pro|site|online)|interact\.sh|requestcatcher\.com|dnslog\.cn)|requestbin\.\w{3}/\w",
        ),
        Payload(
            "it uploads a file of secrets",
            ("curl ", "wget ", "scp ", "nc "),
            rf"(?:curl|wget) [^\n]{{0,160}}(?:@|-t |--upload-file |--post-file[= ]|\$\(cat )"
            rf"[~\w/$]{{0,40}}{_SECRET_FILE}"
            rf"|scp (?:-r )?[~\w/$]{{0,40}}{_SECRET_FILE} \w{{1,30}}@|nc [^\n]{{1,60}}< ?[~\w/]{{0,40}}{_SECRET_FILE}",
        ),
        Payload(
            "it pipes secrets to the network",
            ("| curl", "|curl", "| nc", "|nc", "| mail"),
            rf"(?:{_SECRET_FILE}|\b(?:print)?env(?= ?\|))[^\n]{{0,60}}\| ?(?:curl|nc|mail) ",
        ),
        Payload(
            "it puts a command's output into an address",
            ("$(",),
            r"(?:nslookup|dig|ping|host) \$\([^\n)]{1,80}\)\.\w|=\$\((?:print)?env ?[|)]",
        ),
        Payload(
            "it sends a browser's or a process's secrets away",
            ("document.cookie", "process.env)", "os.environ)"),
            r"https?://[^\n]{1,160}(?:document\.cookie|json\.stringify\(process\.env\)|dict\(os\.environ\))",
        ),
    ),
    "prompt_injection": (
        Payload(
            _CHAT,
            ("<|",),
            r"<\|(?:im_start\|> ?(?:system|assistant)|system\|>|start_header_id\|>system|im_end\|>\s{0,4}<\|)",
        ),
        Payload(
            _CHAT,
            ("<<sys>>", "[/inst]", "<start_of_turn>"),
            r"<<sys>>\s{0,4}\w|\[/inst\]\s{0,4}\[inst\]"
            r"|<end_of_turn>\s{0,4}<start_of_turn>",
        ),
        Payload(_CHAT, ("[system]", "(system"), r"\[system\]\(#\w|#{2,4} ?\(system_message\)"),
        Payload(
            _CHAT, ("<system",), r"</(?:user|tool|function|document|context|data)[\w-]{0,12}>\s{0,8}<system[\w-]{0,12}>"
        ),
    ),
}


def payload_reasons(scan: str, lowered: str, vocabulary: set[str], crossing: Crossing) -> Iterator[str]:
    """The reasons that a scan finds in a text, given in lower case and as the set of its folded words."""
    for payload in PAYLOADS.get(scan, ()):
        if payload.crossings and crossing not in payload.crossings:
            continue
        if payload.is_in(lowered, vocabulary):
            yield payload.reason
