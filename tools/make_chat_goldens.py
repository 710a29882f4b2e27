#!/usr/bin/env python3
"""Writes what Transformers makes of the templates in tests/golden/chat.

expected_language.json has its rendering of each line of expressions.txt and of each statement below, or null where it
fails. expected_ids.json has the ids of each conversation under each *.jinja.
"""

import datetime
import json
from pathlib import Path
from typing import Any
from unittest import mock

from transformers import PreTrainedTokenizerFast
from transformers.utils import chat_template_utils

GOLDEN = Path(__file__).resolve().parent.parent / "tests" / "golden"
CHAT = GOLDEN / "chat"
TODAY = datetime.datetime(1970, 1, 1)

VARIABLES: dict[str, Any] = {
    "n": 3,
    "word": "héllo海",
    "numbers": [3, 1, 2, 1],
    "map": {"b": [1.5, None], "a": "é"},
    "people": [{"name": "Cy", "age": 30, "pet": {"name": "Rex"}}, {"name": "Bo", "age": 20}, {"name": "al", "age": 30}],
}

STATEMENTS = [
    # Whitespace
    "a\n  {% if true %}\n  b\n  {% endif %}\n c\n",
    "  {% if true %}  {% if true %}x{% endif %} \n{% endif %}\n\n",
    "a {{- ' b ' -}} \n c {%- if true -%} \n d {%- endif %}\n  {{ 'e' }}\n  {{+ 'f' }}",
    "a\n  {%+ if true +%}\nb{% endif %}",
    "a\n  {# note #}\nb {#- note -#} c {#+ note +#}\nd{#-#} e",
    "a\r\n{% if true %}\r\nb\rc{{ 'x\r\ny' }}{% endif %}\r\n",
    "{{ 1 }}  {% if true %}x{% endif %}\n\t\u00a0{% if true %}y{% endif %}",
    "  {% raw %}\n{{ x }} {% if %}\n  {% endraw %}\na {%- raw -%} b {%- endraw -%} c",
    "{ {{ '{' }} %} }} #} {{ {'a': {'b': 1}} }}{{ 5 -}} {{-1}} {",
    # Conditions and loops
    "{% for x in [1, 2, 3] %}{% if x == 1 %}a{% elif x == 2 %}b{% else %}c{% endif %}{% endfor %}",
    "{% for x in 'abc' %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last }}"
    "{% endfor %}",
    "{% for x in 'abc' %}{{ loop.length, loop.previtem, loop.nextitem, loop.cycle(1, 2), loop['depth'] }}{% endfor %}",
    "{% for x in [1, 1, 2] %}{{ loop.changed(x) }}{% endfor %}",
    "{% for x in numbers if x != 1 %}{{ x, loop.index, loop.last, loop.length }}{% endfor %}",
    "{% set s = namespace(done=false) %}{% for x in numbers if not s.done %}{{ x }}"
    "{% set s.done = x == 1 %}{% endfor %}",
    "{% for x in numbers %}{% if x == 1 %}{% continue %}{% elif x == 2 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for x in missing %}{% else %}c{% endfor %}",
    "{% for x in [1] %}a{% else %}b{% endfor %}{% for x in [1] %}{% break %}{% else %}c{% endfor %}",
    "{% for k, v in map.items() %}{{ k }}={{ v }};{% endfor %}{% for k in map: %}{{ k }}{% endfor %}",
    "{% for a, (b, c) in [(1, 'xy')] %}{{ a, b, c }}{% endfor %}{% for x in 1, 2 %}{{ x }}{% endfor %}",
    "{% for a in 'ab' %}{% set up = loop %}{% for b in 'xy' %}{{ up.index }}{{ loop.index }}{% endfor %}{% endfor %}",
    "{% for x in [1, [2, [3]]] recursive %}{{ '(' ~ loop(x) ~ ')' if x is iterable else loop.depth }}{% endfor %}",
    "{% set odd = numbers | select('odd') %}{{ odd | first }}{{ odd | list }}{{ odd | list }}",
    # Scopes
    "{% set x = 1 %}{% for i in 'ab' %}{{ x }}{% set x = x + 1 %}{{ x }}{% endfor %}{{ x }}{{ i }}",
    "{% for i in 'ab' %}{{ y is defined }}{% set y = 1 %}{% endfor %}{% if true %}{% set z = 2 %}{% endif %}{{ z }}",
    "{% set numbers = numbers[1:] %}{% set a, b = 1, 2 %}{% set c = 1, %}{{ numbers, a, b, c }}",
    "{% set s = namespace(t='a', l=[]) %}"
    "{% set t, l = s.t ~ 'b', s.l + [0] %}{{ t + 'c', t + 'd', t, l + [1], l + [2], l }}",
    "{% set s = namespace(t='') %}{% for x in numbers %}{% set s.t = s.t ~ x ~ s.t %}{% endfor %}{{ s.t }}{{ s['t'] }}",
    "{% set x %} a{{ n }} {% set n = 9 %}{% endset %}{% set y | trim | upper %}{{ x }}"
    "{% endset %}[{{ x }}|{{ y }}|{{ n }}]",
    "{% filter trim | replace('a', n) %} a {% filter upper %}ab{% endfilter %} {% endfilter %}!",
    "{% with n = 1, m = n %}{{ n, m }}{% set k = 1 %}{% endwith %}{{ n, k }}{% print n %}",
    "{% generation %}\na{% set x = 1 %}{% endgeneration %}\n{{ x }}",
    "{% set comma = joiner() %}{% for x in numbers %}{{ comma() }}{{ x }}{% endfor %}",
    # Macros
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a, b, c }}{% endmacro %}{{ m(1) }}{{ m(1, c=2) }}{{ m(b=3) | upper }}",
    "{% macro m(k) %}{{ k }}{{ m(k - 1) if k }}{% endmacro %}{{ m(20) }}",
    "{% macro m() %}{{ late }}{{ x }}{% set late = 0 %}{% endmacro %}{% set late = 1 %}"
    "{% for x in 'a' %}{{ m() }}{% endfor %}",
    "{% macro a() %}{{ b() }}{% endmacro %}{% macro b() %}b{% endmacro %}{{ a() + a() }}",
    "{% macro m(a) %}{{ varargs, kwargs }}{% endmacro %}{{ m(1, 2, 3, k=4) }}",
    "{% macro m() %}[{{ caller(1) }}]{% endmacro %}{% for y in 'a' %}{% call(x) m() %}{{ x, y }}"
    "{% endcall %}{% endfor %}",
    "{% macro m(s) %}{% set s.x = 2 %}{% endmacro %}{% set s = namespace() %}{% set _ = m(s) %}{{ s.x }}",
    "{% if false %}{{ n | nothing }}{% endif %}fine",
    # Failures
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% macro m(a) %}{% endmacro %}{{ m(1, a=2) }}",
    "{% set map.a = 1 %}",
    "{% set a, b = [1] %}",
    "{% for x in none %}{% endfor %}",
    "{% for x in [1] %}{{ loop([]) }}{% endfor %}",
    "{% break %}",
    "{% for x in [1] %}{% macro m() %}{% break %}{% endmacro %}{% endfor %}",
    "{% if true %}",
    "{% if true %}{% endfor %}",
    "{% include 'other' %}",
    "{# note",
    "{% raw %}a",
    "{{ }}",
]


def render(source: str) -> str | None:
    try:
        return str(chat_template_utils._compile_jinja_template(source).render(**VARIABLES))
    except Exception:
        return None


def write_lines(path: Path, head: dict[str, Any], cases: list[dict[str, Any]]) -> None:
    """One case to a line, so that a change is easy to read."""
    fields = "".join(f"{json.dumps(key)}: {json.dumps(value, ensure_ascii=False)},\n" for key, value in head.items())
    lines = ",\n".join(json.dumps(case, ensure_ascii=False, separators=(",", ":")) for case in cases)
    path.write_text(f'{{{fields}"cases": [\n{lines}\n]}}\n', encoding="utf-8")


def write_language() -> None:
    expressions = (CHAT / "expressions.txt").read_text(encoding="utf-8").splitlines()
    sources = ["{{ " + line + " }}" for line in expressions] + STATEMENTS
    cases = [{"template": source, "text": render(source)} for source in sources]
    write_lines(CHAT / "expected_language.json", {"variables": json.dumps(VARIABLES, ensure_ascii=False)}, cases)


def write_ids() -> None:
    conversations = json.loads((CHAT / "conversations.json").read_text(encoding="utf-8"))
    cases = []
    for name in ["byte_fallback", "split_regex"]:
        tokenizer = PreTrainedTokenizerFast.from_pretrained(GOLDEN / "tokenizers" / name)
        for path in sorted(CHAT.glob("*.jinja")):
            template = path.read_text(encoding="utf-8")
            for key, row in conversations.items():
                if "tools" in row and "tool_calls" not in template:
                    continue
                ids = tokenizer.apply_chat_template(
                    row["messages"], tools=row.get("tools"), chat_template=template, return_dict=False
                )
                cases.append({"tokenizer": name, "template": path.stem, "conversation": key, "ids": ids})
    write_lines(CHAT / "expected_ids.json", {}, cases)


if __name__ == "__main__":
    with mock.patch.object(chat_template_utils, "datetime", mock.Mock(now=lambda: TODAY)):
        write_language()
        write_ids()
