"""Prints seeded random SQL, rows for it as JSON, and what DuckDB makes of them.

In a form, `<int>` stands for any expression of that type. The forms keep clear of the
differences that docs/sql.md lists.
"""

import json
import math
import random
import re
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb

KIND, COUNT, SEED = sys.argv[1], int(sys.argv[2]), int(sys.argv[3])
CHANCE = random.Random(SEED)

TEXTS = ["", "a", "abc", "a,b,,c", " Zürich ", "12", "-2.5", "ß%_", "AbAb", "true", "2024-02-29"]
INTEGERS = [0, 1, 2, -1, -7, 12, 255, 1000, 123456789012]
TIMES = ["2024-01-31T23:59:59.5", "2024-03-31T01:30:00", "1969-12-31T12:00:00.000001"]
TIMES += ["2023-10-29T02:30:00", "2021-01-03T00:00:00"]
COLUMNS = {
    "i": ("HUGEINT", INTEGERS),
    "j": ("HUGEINT", INTEGERS),
    "d": ("DECIMAL(20,2)", [Decimal(it) for it in ["0.00", "2.50", "-0.05", "1234.56", "-7.00"]]),
    "f": ("DOUBLE", [0.0, 0.5, -2.5, 0.1, 1e20, 3.25e-7]),
    "s": ("VARCHAR", TEXTS),
    "t": ("VARCHAR", TEXTS),
    "b": ("BOOLEAN", [True, False]),
    "ts": ("TIMESTAMP", [datetime.fromisoformat(it) for it in TIMES]),
    "l": ("HUGEINT[]", [[], [3], [2, None, -1, 2], [5, 4, 7]]),
    "o": ("STRUCT(n HUGEINT, s VARCHAR)", [{"n": 4, "s": "x"}, {"n": None, "s": "abc"}]),
}
LEAVES = {
    "int": "i; j; I; o.n; o['n']; 3::HUGEINT; 0::HUGEINT",
    "dec": "d; 0.25::DECIMAL(20,2)",
    "dbl": "f; 1.5e0",
    "text": "s; t; o.s; 'a'; ','; ''",
    "bool": "b; true; false",
    "time": "ts::TIMESTAMP; TIMESTAMP '2024-03-14 09:05:00'",
    "date": "ts::DATE; DATE '2023-12-31'",
    "list": "l",
    "small": "0; 1; 2; 3; 7; -1; -2; -5",
    "unit": "'year'; 'quarter'; 'month'; 'week'; 'day'; 'hour'; 'minute'; 'second'",
    "span": "INTERVAL 1 MONTH; INTERVAL 36 HOUR; INTERVAL '7 days'; INTERVAL '90 minutes'",
    "zone": "'Europe/Berlin'; 'America/New_York'",
    "regex": r"'a'; '^(a)(b)?'; '\d+'; '\w+'; '[,\s]'; '(.)\b'; '(?i)ab'; 'b*'",
    "order": "=; <>; <; <=; >; >=",
    "any": "<int>; <dec>; <dbl>; <text>; <bool>; <time>; <date>",
    "exact": "<int>; <dec>",
    "num": "<int>; <dec>; <dbl>",
}
FORMS = {
    "int": """(<int> + <int>); (<int> - <int> * <int>); (<int> // <int>); (<int> % <int>);
        (- <int>); (<int> * <int> - <int> + 1); abs(<int>); sign(<num>)::HUGEINT;
        round(<int>, <small>); length(<text>)::HUGEINT; strpos(<text>, <text>)::HUGEINT;
        position(<text> IN <text>)::HUGEINT; CAST(<num> AS HUGEINT);
        TRY_CAST(<text> AS INTEGER)::HUGEINT; CAST(<text> AS BIGINT)::HUGEINT;
        TRY_CAST(<num> AS TINYINT)::HUGEINT; CAST(<int> AS UTINYINT)::HUGEINT; <bool>::HUGEINT;
        (<list>)[<small>]; len(<list>)::HUGEINT; list_sum(<list>); list_min(<list>);
        list_max(<list>); date_part(<unit>, <time>)::HUGEINT; extract(dow FROM <time>)::HUGEINT;
        isodow(<date>)::HUGEINT; dayofyear(<time>)::HUGEINT;
        date_part('millisecond', <time>)::HUGEINT; strlen(<text>)::HUGEINT;
        date_diff(<unit>, <time>, <time>)::HUGEINT; epoch_ms(<time>)::HUGEINT;
        epoch_us(<time>)::HUGEINT; (<date> - <date>)::HUGEINT;
        list_position(<list>, <int>)::HUGEINT; try(<int> // <int>)""",
    "dec": """(<dec> + <dec>); (<dec> - <int>); (d * <int>); (- <dec>); abs(<dec>); (<dec> % <dec>);
        round(<dec>, <small>); floor(<dec>); ceil(<dec>); trunc(<dec>); (d * d);
        TRY_CAST(<num> AS DECIMAL(20,3)); CAST(<dec> AS DECIMAL(4,1));
        TRY_CAST(<text> AS DECIMAL(20,1))""",
    "dbl": """(<dbl> + <num>); (<num> - <dbl>); (<dbl> * <num>); (<num> / <num>); (f % <dbl>);
        abs(<dbl>); round(<dbl>); round(<dbl>, <small>); floor(<dbl>); ceil(<dbl>); sqrt(<num>);
        ln(<num>); log(<num>); exp(<num>); pow(<num>, <small>); (- <dbl> ^ 2 * 3); sin(f);
        atan2(f, <int>); <num>::DOUBLE; TRY_CAST(<text> AS DOUBLE); epoch(<time>);
        epoch(<time> - <time>)""",
    "text": r"""(<text> || <text>); (<text> || <int> + 1); concat(<text>, <int>, <bool>);
        upper(<text>); concat_ws(<text>, <text>, <text>); lower(<text>); trim(<text>);
        ltrim(<text>, <text>); rtrim(<text>); trim(BOTH 'a' FROM <text>);
        substring(<text>, <small>); left(<text>, <small>);
        substring(<text> FROM <small> FOR <small>); right(<text>, <small>); repeat(<text>, <small>);
        lpad(<text>, <small>, <text>); rpad(<text>, <small>, 'xy'); replace(<text>, <text>, <text>);
        reverse(<text>); split_part(<text>, ',', <small>); string_split(<text>, 'b')[<small>];
        (<text>)[<small>: <small>]; md5(<text>); sha1(<text>); sha256(<text>); <int>::VARCHAR;
        d::VARCHAR; f::VARCHAR; <time>::VARCHAR; <date>::VARCHAR; (<time> - <time>)::VARCHAR;
        <bool>::VARCHAR; regexp_extract(<text>, <regex>); regexp_extract(<text>, '(a)(b)?', 1);
        regexp_replace(<text>, <regex>, '<\0>'); regexp_replace(<text>, '(a)|\d', '\1\1', 'gi');
        array_to_string(regexp_extract_all(<text>, '\w+'), '|');
        strftime(<time>, '%Y-%m-%d %H:%M:%S.%f %g %j %a %b %y %I %p')""",
    "bool": """(<num> <order> <num>); (<text> <order> <text>); (<time> <order> <date>);
        (NOT <bool>); (<bool> AND <bool>); (<bool> OR <bool> AND NOT <bool>); (<any> IS NULL);
        (<any> IS NOT NULL); (<bool> IS NOT TRUE); (<bool> IS FALSE);
        (<int> IS DISTINCT FROM <exact>); (NOT <int> = <int>); (<int> IN (<int>, 1, <dec>));
        (<text> NOT IN ('a', <text>)); (<num> BETWEEN <num> AND <num>); (<text> LIKE <text> || '%');
        (<text> NOT ILIKE '%a_%'); (<text> LIKE '%!%_' ESCAPE '!'); (<text> SIMILAR TO <regex>);
        regexp_matches(<text>, <regex>); contains(<text>, <text>); starts_with(<text>, <text>);
        ends_with(<text>, <text>); list_contains(<list>, <int>); TRY_CAST(<text> AS BOOLEAN);
        <num>::BOOLEAN; (<int> + 1 > <int> IS NULL); isfinite(<dbl>)""",
    "time": """(<time> + <span>); (<time> - <span>); (<date> + <span>); date_trunc(<unit>, <time>);
        time_bucket(<span>, <time>); epoch_ms(i::BIGINT); <date>::TIMESTAMP;
        TRY_CAST(s AS TIMESTAMP); (<time>::TIMESTAMPTZ AT TIME ZONE <zone>);
        timezone(<zone>, <time>)::TIMESTAMP; to_timestamp(d)::TIMESTAMP;
        try_strptime(t, '%Y-%m-%d'); (<time> + <span> * <small>)""",
    "date": "(<date> + <small>); <time>::DATE; make_date(2023, <small>, 29)",
    "list": "[<int>, <int>]; list_sort(<list>); (<list>)[<small>: <small>]; ([i] || [j, <int>])",
}
OF_EVERY_TYPE = """CASE WHEN <bool> THEN <same> ELSE <same> END; coalesce(<same>, <same>);
    CASE <int> WHEN 1 THEN <same> WHEN j THEN <same> END; nullif(<same>, <same>);
    greatest(<same>, <same>); least(<same>, <same>, <same>); if(<bool>, <same>, NULL)"""
AGGREGATES = """count(*); count(<any>); count(DISTINCT <any>); sum(<exact>); sum(DISTINCT <exact>);
    avg(<exact>); avg(DISTINCT <int>); sum(abs(f)); min(<any>); max(<any>); stddev_samp(<exact>);
    arg_min(<any>, id); arg_max(<any>, id); arg_max(id, i * 1000 + id)"""
# These can fail, and SQL leaves it open whether a part that decides nothing is evaluated.
FALLIBLE = re.compile(r"//| % |(?<!_)CAST\(|lpad|make_date")


def pick(forms):
    return CHANCE.choice(forms.split(";")).strip()


def expand(form, depth, may_fail=False):
    def part(found):
        kind = found[1]
        if kind not in FORMS or depth == 0 or CHANCE.random() < 0.25:
            return expand(pick(LEAVES[kind]), depth, may_fail)
        inner = pick(FORMS[kind])
        if kind != "list" and CHANCE.random() < 0.15:
            same = "TRY_CAST(<dec> AS DECIMAL(20,2))" if kind == "dec" else found[0]
            inner = pick(OF_EVERY_TYPE).replace("<same>", same)
        return expand(inner, depth - 1) if may_fail or not FALLIBLE.search(inner) else part(found)

    return re.sub(r"<([a-z]+)>", part, form)


def as_json(value):
    match value:
        case float() if math.isnan(value):
            return '"NaN"'
        case float() if math.isinf(value):
            return '"Infinity"' if value > 0 else '"-Infinity"'
        case float():
            return f"{value:.16e}"
        case Decimal():
            return f"{value:f}"
        case datetime():
            text = value.astimezone(UTC).isoformat() if value.tzinfo else value.isoformat()
            return json.dumps(text.rstrip("0") if value.microsecond else text)
        case date():
            return json.dumps(value.isoformat())
        case list():
            return f"[{','.join(map(as_json, value))}]"
        case _:
            return json.dumps(value, ensure_ascii=False)


def as_document(row):
    """A null is as often absent."""
    fields = [it for it in row.items() if it[1] is not None or CHANCE.random() < 0.5]
    return "{" + ",".join(f'"{name}":{as_json(value)}' for name, value in fields) + "}"


def main():
    database = duckdb.connect(config={"threads": 1})
    database.execute("SET timezone = 'UTC'; PRAGMA disable_optimizer")
    types = ", ".join(f"{name} {kind}" for name, (kind, _) in COLUMNS.items())
    database.execute(f"CREATE TABLE records (id INTEGER, {types})")
    documents = []
    for number in range(200):
        row = {name: CHANCE.choice([*values, None]) for name, (_, values) in COLUMNS.items()}
        row = {"id": number, **row}
        database.execute(
            f"INSERT INTO records VALUES ({', '.join('?' * len(row))})", [*row.values()]
        )
        documents.append(as_document(row))

    def ask(sql, first, count):
        rows = f"FROM records WHERE id >= {first} AND id < {first + count}"
        try:
            return [as_json(it[0]) for it in database.execute(f"SELECT {sql} {rows}").fetchall()]
        except (duckdb.DataError, duckdb.InvalidInputException):
            if count == 1:
                return [None]
            return [ask(sql, it, 1)[0] for it in range(first, first + count)]

    cases = []
    for _ in range(COUNT):
        first, count = CHANCE.randrange(180), 6
        if KIND == "groups":
            sql, count = expand(pick(AGGREGATES), 1), CHANCE.randint(1, 20)
            sql += expand(pick("; ; FILTER (WHERE <bool>)"), 1)
        else:
            sql = expand(f"<{CHANCE.choice([*FORMS])}>", CHANCE.randint(1, 3), may_fail=True)
        rows = documents[first : first + count]
        cases.append({"sql": sql, "rows": rows, "results": ask(sql, first, count)})
    json.dump(cases, sys.stdout)


main()
