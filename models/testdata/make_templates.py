"""Writes random templates with what transformers makes of them, as lines of JSON. A text of null is an error.

usage: make_templates.py COUNT SEED

models/internal/jinja/testdata/generated.jsonl is the output for 1500 and 0.
"""

import copy
import json
import random
import sys
import warnings
from collections.abc import Callable

from transformers.utils.chat_template_utils import _cached_compile_jinja_template as compile_template

VARIABLES = {
    "s": " Hello, <b>wörld</b> \n a:b:c ",
    "t": "it's",
    "n": 7,
    "f": 2.5,
    "l": [3, 1, 2, 1],
    "w": ["b", "A", "a", ""],
    "d": {"b": "<", "a": 1, "items": [1], "c": {"d": None}},
    "m": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": " Yes\n", "n": 2}],
}

# In these forms, a capital letter after @ stands for an expression: a String, Integer, Float, Boolean, List, Dict or Any.
LEAVES = {
    "S": [
        "s", "t", "''", "'a'", "':'", "' '", "'ab cd-ef'", '"q\'"', "'\"'", r"'\u00fc\n'", "'é東🦩'", "'12'", "' 1.5 '", "'a' 'b'",
        r"'\t\x01\101\q'", "'ß Σ'", r"'a\r\nb\n\nc'", "'<&>'", "'role'", "'}}'", "m[0].content", "m.1.role", "w[1]",
    ],
    "I": ["n", "0", "1", "2", "3", "-1", "-2", "10", "0x1f", "1_000", "l[0]", "d.a", "9007199254740993"],
    "F": ["f", "0.0", "1.5", "-0.5", "1e3", "1e-7", "1e16", "0.1", "2.675"],
    "B": ["true", "false", "True"],
    "L": ["l", "w", "m", "[]", "()", "d['items']", "range(3)"],
    "D": ["d", "{}", "m[0]", "d.c"],
    "A": ["none", "missing", "x", "y", "d.missing", "ns.v", "l[9]", "loop.index", "d.items", "l.append", "d['keys']"],
}
FORMS = {
    "S": [
        "@S + @S", "@A ~ @A", "@S * 2", "@S[@I]", "@S[@I:]", "@S[:@I]", "@S[@I:@I:@I]", "@S[::-1]", "@S.strip()", "@S.lstrip(@S)",
        "@S.rstrip(@S)", "@S.upper()", "@S.lower()", "@S.title()", "@S.capitalize()", "@S.replace(@S, @S)",
        "@S.replace(@S, @S, @I)", "@S.join(@L)", "@S.removeprefix(@S)", "@S.removesuffix(@S)", "@A|string", "@A|trim",
        "@S|trim(@S)", "@A|upper", "@A|lower", "@S|title", "@S|capitalize", "@A|replace(@A, @A)", "@S|replace(@S, @S, 1)",
        "@S|indent", "@S|indent(2, @B, @B)", "@S|indent(width='>', first=true)", "@L|join", "@L|join(@S)",
        "m|join(',', attribute='role')", "@A|tojson", "@A|tojson(indent=2)", "@D|tojson(sort_keys=true, indent=0)",
        "@A|tojson(ensure_ascii=true)", "@A|tojson(separators=(',', ':'))", "@A|safe", "@A|e", "@S|reverse", "@S|first",
        "@S|last", "'<%s>' % @A", "'%s=%r' % (@A, @A)", "'%03d%%' % @I", "'%-4s|%5.1f' % (@S, @F)", "'%(a)s' % @D",
        "'%s.%d'|format(@A, @I)", "'{}-{}'.format(@A, @A)", "'{1}{{{0}}}{k}'.format(@A, @A, k=@A)", "@S % @A", "mac(@A)",
        "mac(@A, b=@A)",
    ],
    "I": [
        "@I + @I", "@I - @I", "@I * @I", "@I // @I", "@I % @I", "@I ** 2", "-@I", "+@B", "@L|length", "@S|count", "@D|length",
        "@A|int", "@S|int(5)", "@I|abs", "@L|sum", "@L|min", "@L|max", "@S.find(@S)", "@S.rfind(@S)", "@S.count(@S)",
        "@S.index(@S)", "@L.index(@A)", "@L.count(@A)", "@I|round", "@B + @I",
    ],
    "F": ["@F + @I", "@F * @F", "@I / @I", "@F // @F", "@F % @F", "@I - @F", "-@F", "@A|float", "@F|abs", "@F|round(@I)"],
    "B": [
        "@A == @A", "@A != @A", "@I < @F", "@I <= @I < @I", "@S > @S", "@L >= @L", "@A in @L", "@S in @S", "@A not in @D",
        "@A in @A", "not @A", "@A is defined", "@A is undefined", "@A is not none", "@A is string", "@A is number",
        "@A is integer", "@A is float", "@A is boolean", "@A is mapping", "@A is iterable", "@A is sequence", "@A is callable",
        "@A is true", "@A is false", "@A is odd", "@I is even", "@I is divisibleby 3", "@A is eq(@A)", "@A is in @L",
        "@A is sameas false", "@S is lower", "@A is upper", "@S.startswith(@S)", "@S.endswith((@S, @S))", "@S.isspace()",
        "@S.isdigit()", "@S.isalpha()",
    ],
    "L": [
        "[@A, @A]", "[@S, @S, @S,]", "[@I, @I]", "(@A,)", "(@A, @A)", "@L + @L", "@L * 2", "@L[@I:]", "@L[@I:@I]", "@L[::@I]",
        "@S.split()", "@S.split(@S)", "@S.split(@S, @I)", "@S.rsplit(@S, 1)", "@S.rsplit(none, @I)", "@S.split(maxsplit=1)",
        "@S.splitlines()", "@S.splitlines(true)", "@S.partition(@S)", "@S.rpartition(@S)", "@A|list", "@D.items()",
        "@D.keys()|list", "@D.values()|list", "@A|items|list", "@D|dictsort", "@D|dictsort(true, 'value', true)", "@L|sort",
        "@L|sort(reverse=true)", "m|sort(attribute='role')", "@L|unique|list", "@L|reverse|list", "@L|reverse",
        "@L|map('string')|list", "@L|map(attribute='role')|list", "@L|map(attribute='n', default=@A)|list",
        "@L|map('replace', @S, @S)", "@L|select|list", "@L|reject('odd')|list", "@L|select('gt', @I)",
        "@L|selectattr('role', 'equalto', 'user')|list", "@L|rejectattr('n')|list", "@L|selectattr('n', 'defined')",
        "range(@I, 5)|list", "range(4, @I, -2)|list",
    ],
    "D": ["{@S: @A}", "{'b': @A, 'a': @A}", "{@I: @A, @F: @A, @B: @A}", "dict(a=@A)", "dict(@D, z=@A)", "dict(@L)"],
    "A": [
        "@A if @A else @A", "@A if @B", "@A or @A", "@A and @A", "@A|default(@A)", "@A|d(@A, true)", "@D.get(@S)",
        "@D.get(@A, @A)", "@A[@A]", "@L[@I]", "@D[@S]", "@A.role", "@A.count", "@L|first", "@L|last", "@A + @A", "@A * @I",
        "@A < @A", "@A|nothing",
    ],
}

# Here @T stands for more of the template, and @J for what may also break or continue. < and > are a tag's ends.
STATEMENTS = [
    "{{ @A }}", "{{ @S }}", "{{- x -}}", "{{ y }}", "{{ n }}", "{{ ns.v }}", "{{ @I, @S }}", "{#- note #}", "{# note -#}", "{# a #}",
    "< set x = @A >", "< set y = @S >", "< set n = @I >", "< set x, y = @A, @A >", "< set x, y = @L >", "< set ns.v = @A >",
    "< set x >@T< endset >", "< set y | trim >@T< endset >", "< if @A >@J< endif >", "< if @B >@J< elif @A >@J< else >@J< endif >",
    "< for x in @L >@J< endfor >", "< for y in @A >@J< else >@T< endfor >", "< for x in l if x != ns.v >@J{{ loop.last }}< endfor >",
    "< for x, y in @D.items() >@J< endfor >", "< for x in @S >{{ loop.revindex }}{{ loop.previtem }}{{ loop.nextitem }}< endfor >",
    "< for x in @L >{{ loop.cycle(1, 2) }}{{ loop.changed(x) }}{{ loop.first }}{{ loop.length }}< endfor >",
    "< macro own(x, y=@A) >@T< endmacro >", "{{ own(@A) }}", "< with x = @A >@T< endwith >", "< filter upper >@T< endfilter >",
    "< generation >@T< endgeneration >", "< raw > {{ a }}\n < endraw >",
]
DATA = ["", "", "a", " ", "\n", "  \n  ", "\n\n", "\t", "b\n", "\r\n", " c ", "}"]
PRELUDE = "{% set ns = namespace(v=1) %}{% macro mac(a, b='z') %}[{{ a }}|{{ b }}]{% endmacro %}"


def fill(form: str, make: Callable[[str], str]) -> str:
    first, *others = form.split("@")
    return first + "".join(make(part[0]) + part[1:] for part in others)


def expression(kind: str, depth: int) -> str:
    if kind == "A" and random.random() < 0.7 or random.random() < 0.02:
        kind = random.choice("SSSIIFBLLD")
    if depth <= 0 or random.random() < 0.15:
        return random.choice(LEAVES[kind])

    def operand(inner: str) -> str:
        text = expression(inner, depth - random.randint(1, 2))
        return text if text.isalpha() or random.random() < 0.2 else f"({text})"

    return fill(random.choice(FORMS[kind]), operand)


def statements(depth: int, may_jump: bool) -> str:
    text = random.choice(DATA)
    for _ in range(random.randint(0, 3) if depth > 0 else 0):
        form = random.choice(STATEMENTS + ["< break >", "< continue >"] * may_jump)
        jumps = may_jump or form.startswith("< for")
        while "< " in form:
            form = form.replace("< ", "{%" + random.choice(["", "", "-", "+"]) + " ", 1)
            form = form.replace(" >", " " + random.choice(["", "", "", "-"] + ["+"] * ("raw" not in form)) + "%}", 1)
        text += fill(form, lambda kind: statements(depth - 1, kind == "J" and jumps) if kind in "TJ" else expression(kind, 1))
        text += random.choice(DATA)
    return text


def render(source: str) -> str | None:
    try:
        return str(compile_template(source).render(**copy.deepcopy(VARIABLES)))  # the filter indent changes a list
    except Exception:
        return None


def main() -> None:
    warnings.simplefilter("ignore")
    random.seed(int(sys.argv[2]))
    print(json.dumps({"variables": VARIABLES}))
    for i in range(int(sys.argv[1])):
        source = statements(3, False) if i % 3 == 0 else "{{ " + expression("A", 1 + i % 4) + " }}"
        if "9007199254740993" in source and ("*" in source or "range" in source):  # Python would fill the memory
            source = source.replace("9007199254740993", "4")
        if "ns." in source or "mac(" in source:
            source = PRELUDE + source
        print(json.dumps({"source": source, "text": render(source)}))


main()
