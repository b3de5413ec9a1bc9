"""Builds the columns that `transform`, `finish`, `join` and `process` return."""

from typing import Any

from wit_world.exports import functions as wit

from brooklet._decorators import Export
from brooklet._guest import payloads
from brooklet._guest.columns import Cell, column, pack_headers, unpack_headers
from brooklet._guest.failures import UnfitError, failure
from brooklet._guest.metadata import Metadata
from brooklet._records import VALID_TIMES, Record, Same


class Writer:
    """What a record sets besides its value is kept by its index, since most set nothing."""

    def __init__(self, export: Export, yields: bool, metadata: Metadata) -> None:
        self._export = export
        self._yields = yields
        self._metadata = metadata
        self._parents: list[int] = []
        self._values: list[Cell] = []
        self._keys: dict[int, Cell] = {}
        self._headers: dict[int, Cell] = {}
        self._times: dict[int, int] = {}
        self._routes: dict[int, int] = {}
        self._failures: list[wit.Failure] = []

    def __len__(self) -> int:
        return len(self._parents)

    def give(self, row: int, result: Any) -> None:
        """Takes what a function returned. After an exception the caller calls `fail`."""
        if self._yields:
            for item in result:
                self._give_one(row, item)
        else:
            self._give_one(row, result)

    def pass_null(self, row: int) -> None:
        self._parents.append(row)
        self._values.append(None)

    def fail(self, row: int, error: BaseException) -> None:
        """Takes back all that the row has given."""
        while self._parents and self._parents[-1] == row:
            self._parents.pop()
            self._values.pop()
            for changes in (self._keys, self._headers, self._times, self._routes):
                changes.pop(len(self._parents), None)
        self._failures.append(failure(row, error))

    def keep(self, indexes: list[int]) -> None:
        """Leaves only these of the records, in this order."""

        def moved(changes: dict[int, Any]) -> dict[int, Any]:
            return {new: changes[old] for new, old in enumerate(indexes) if old in changes}

        self._parents = [self._parents[at] for at in indexes]
        self._values = [self._values[at] for at in indexes]
        self._keys, self._headers = moved(self._keys), moved(self._headers)
        self._times, self._routes = moved(self._times), moved(self._routes)

    def finish(self) -> wit.Outputs:
        metadata = self._metadata
        routes = self._routes
        return wit.Outputs(
            parents=self._parents,
            values=column(self._values),
            keys=column(self._over(metadata.keys, self._keys)) if self._keys else None,
            headers=column(self._over(metadata.headers, self._headers)) if self._headers else None,
            times=self._over(metadata.lists.times, self._times) if self._times else None,
            routes=[routes.get(at, 0) for at in range(len(self._parents))] if routes else None,
            failures=self._failures,
        )

    def _over(self, inherited: list[Any], changes: dict[int, Any]) -> list[Any]:
        return [changes.get(at, inherited[row]) for at, row in enumerate(self._parents)]

    def _give_one(self, row: int, item: object) -> None:
        if item is None:
            return
        value = item.value if isinstance(item, Record) else item
        self._values.append(payloads.write(value))
        self._parents.append(row)
        if isinstance(item, Record):
            self._set_fields(len(self._parents) - 1, row, item)

    def _set_fields(self, at: int, row: int, record: Record[object]) -> None:
        if record.key is not Same.KEY:
            if not self._export.changes_keys:
                raise UnfitError("the function sets a key; give its decorator changes_keys=True")
            self._keys[at] = _raw("a key", record.key)
        headers = dict(record.headers or {})
        if record.partition is not None:
            if type(record.partition) is not int or record.partition < 0:
                raise UnfitError("a record's partition must be an int, counted from 0")
            headers["brooklet-sink-partition"] = str(record.partition)
        if headers:
            new = {
                _raw("a header's name", name) or b"": _raw("a header", value)
                for name, value in headers.items()
            }
            kept = [old for old in unpack_headers(self._metadata.headers[row]) if old[0] not in new]
            added = [(name, value) for name, value in new.items() if value is not None]
            self._headers[at] = pack_headers(kept + added)
        if record.time is not None:
            if type(record.time) is not int or record.time not in VALID_TIMES:
                raise UnfitError(
                    "a record's time must be an int of milliseconds since 1970, "
                    "within the years 1 to 9999"
                )
            self._times[at] = record.time
        if record.output is not None:
            if record.output not in self._export.outputs:
                raise UnfitError(
                    f'the function has no output "{record.output}"; '
                    "list it in its decorator's outputs"
                )
            self._routes[at] = self._export.outputs.index(record.output) + 1


def _raw(what: str, value: object) -> Cell:
    if isinstance(value, str):
        return value.encode()
    if value is None or isinstance(value, bytes):
        return value
    raise UnfitError(f"{what} must be str or bytes, not {type(value).__name__}")
