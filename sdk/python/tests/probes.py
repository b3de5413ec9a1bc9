"""Tries what works under pytest and might not in a module. The CLI's tests build and run it."""

import importlib
import logging
from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import brooklet
from brooklet import Meta, Record

PARIS = ZoneInfo("Europe/Paris")


@brooklet.map(outputs=["days"], changes_keys=True)
def probe(line: bytes, meta: Meta) -> Iterator[Record[str]]:
    text = line.decode("cp1252")
    if text == "import":
        importlib.import_module("csv")
    if text == "recurse":
        yield from probe(line, meta)
    day = datetime.strptime(text, "%d %b %Y").replace(tzinfo=PARIS)
    print("printed", text)
    logging.warning("logged %s", text)
    time = int(day.timestamp() * 1000)
    yield Record(day.isoformat(), key=day.tzname(), headers={"ms": str(time)}, output="days")
