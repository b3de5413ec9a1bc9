"""Stream functions for Brooklet.

Mark functions with `map` or `filter`, and classes with `aggregate`. The marks change nothing, so
tests call them like any other Python.
"""

from brooklet._decorators import Name, Params, aggregate, camel_case, filter, map
from brooklet._records import Group, Meta, Origin, Record, Window

__all__ = [
    "Group",
    "Meta",
    "Name",
    "Origin",
    "Params",
    "Record",
    "Window",
    "aggregate",
    "camel_case",
    "filter",
    "map",
]
