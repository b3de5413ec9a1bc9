"""Stream functions for Brooklet.

Mark functions with `map`, `filter` or `join`, and classes with `aggregate` or `process`. The marks
change nothing, so tests call them like any other Python.
"""

from brooklet._decorators import Name, Params, aggregate, camel_case, filter, join, map, process
from brooklet._fates import Late, Skip
from brooklet._process import Context, Timer, millis
from brooklet._records import Group, Meta, Origin, Record, Window

__all__ = [
    "Context",
    "Group",
    "Late",
    "Meta",
    "Name",
    "Origin",
    "Params",
    "Record",
    "Skip",
    "Timer",
    "Window",
    "aggregate",
    "camel_case",
    "filter",
    "join",
    "map",
    "millis",
    "process",
]
