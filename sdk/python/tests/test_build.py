"""What is found, and what is refused, while a module is built."""

import re
from pathlib import Path

import pytest

MAP = "@map\ndef f(value): ...\n"
AGGREGATE = "@aggregate\n@dataclass\nclass A:\n"
PROCESS = "@process\n@dataclass\nclass P:\n"


def test_every_file_is_searched_and_each_function_is_found_once(build):
    files = {
        "first.py": "from package.inner import f, HTTPCodes\nclass Unmarked(HTTPCodes): ...",
        "package/__init__.py": "@filter(name='g-1')\ndef g(value): ...",
        "package/__main__.py": "raise SystemExit",
        "package/inner.py": MAP + "@aggregate\n@dataclass\nclass HTTPCodes:\n def add(s, v): ...",
    }
    assert build(files) == ["f", "http_codes", "g-1"]


@pytest.mark.parametrize(
    ("source", "refusal"),
    [
        ("", "src holds no function"),
        ("def f(:", "at src/mine.py:4"),
        ("x = 1 / 0", "at <module> (src/mine.py:4): x = 1 / 0"),
        ("import absent", "dependencies in pyproject.toml that are pure Python"),
        (MAP + "@map(name='f')\ndef g(value): ...", 'two functions are called "f"'),
        ("@map('f')\ndef f(value): ...", "takes its options by name"),
        ("@map(outputs='big')\ndef f(value): ...", "write outputs=['big']"),
        ("@aggregate\ndef f(value): ...", "marks a class"),
        ("@map\ndef f(): ...", 'map "f": f must first take a value'),
        ("@map\ndef f(meta: Meta): ...", "f must first take a value"),
        ("@map\ndef f(value, meta): ...", 'nothing can be passed as "meta"'),
        ("@map\ndef f(value, group: Group): ...", "one Params[...] and one Meta"),
        ("@map\ndef f(value, least: Params[int]): ...", "Params takes a dataclass"),
        ("@map\ndef f(value: 'Ride'): ...", "name 'Ride' is not defined"),
        ("class Ride: ...\n@map\ndef f(value: Ride): ...", "the type Ride cannot be read"),
        ("@map\nasync def f(value): ...", "use a plain def"),
        ("@filter\ndef f(value): yield", "make it a map"),
        ("@aggregate\nclass A: ...", 'aggregate "a": it must be a dataclass'),
        (AGGREGATE + " n: int", 'the field "n" needs a default'),
        (AGGREGATE + " n: int = None", 'the field "n": expected a whole number, found null'),
        (AGGREGATE + " n: int = 0", "it needs a method add"),
        (AGGREGATE + " def add(self, value): yield", "only finish may yield"),
        (
            AGGREGATE + " def add(s, v, p: Params[dict]): ...\n def finish(s, p: Params[Name]): 1",
            "the same Params",
        ),
        ("@join\ndef f(left): ...", 'join "f": f must first take a left value and a right value'),
        ("@join\ndef f(left, meta: Meta): ...", "must first take a left value and a right value"),
        ("@process\ndef f(value): ...", "brooklet.process marks a class"),
        (PROCESS + " n: int = 0", 'process "p": it needs a method on_record'),
        (PROCESS + " def on_record(s, c: Context): ...", "must first take self and a value"),
        (PROCESS + " def on_record(s, v, m: Meta): ...", "one Params[...] and one Context"),
        (
            PROCESS + " def on_record(s, v): ...\n def on_timer(s, c: Context): ...",
            "on_timer must first take self and the timer",
        ),
        (
            PROCESS + " def on_record(s, v, p: Params[dict]): ...\n"
            " def on_timer(s, t, p: Params[Name]): ...",
            "the same Params",
        ),
    ],
)
def test_a_mistake_ends_the_build_with_its_remedy(build, source, refusal):
    with pytest.raises(SystemExit, match=re.escape(refusal)):
        build({"mine.py": source})


def test_a_file_that_the_standard_library_hides_is_not_passed_over(build):
    with pytest.raises(SystemExit, match=r"src/json\.py is hidden by another module"):
        build({"json.py": MAP})


def test_the_manuals_examples_build(build):
    manual = (Path(__file__).parents[3] / "docs/python.md").read_text()
    examples = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    names = build({f"example{index}.py": text for index, text in enumerate(examples)})
    assert names == ["is_long", "takings", "words", "route", "shipped", "total", "watchdog"]
