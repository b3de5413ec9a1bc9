"""The exported interface: lists a module's functions, and hands each call to the configured one."""

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import functions as wit
from wit_world.imports import host

from brooklet._guest.columns import cells
from brooklet._guest.events import Process
from brooklet._guest.failures import CAUGHT, describe
from brooklet._guest.fold import Aggregate
from brooklet._guest.metadata import Metadata
from brooklet._guest.transform import Filter, Join, Map

Function = Map | Filter | Join | Aggregate | Process


class Module(exports.Functions):
    def __init__(self, functions: list[Function]) -> None:
        self._functions = {function.declaration.name: function for function in functions}
        self._chosen: Function | None = None
        self._params: object = None
        self._inputs: list[str] = []

    def describe(self) -> list[wit.Declaration]:
        marked = [
            (name, function.state_params)
            for name, function in self._functions.items()
            if isinstance(function, Aggregate | Process) and function.state_params
        ]
        if marked:
            host.state_parameters(marked)
        unordered = [
            name
            for name, function in self._functions.items()
            if isinstance(function, Aggregate) and function.merges_in_any_order
        ]
        if unordered:
            host.merges_in_any_order(unordered)
        return [function.declaration for function in self._functions.values()]

    def configure(self, name: str, params: str, inputs: list[str]) -> None:
        if name not in self._functions:
            raise Err("is not in this module")
        try:
            self._params = self._functions[name].params.read(params)
        except CAUGHT as error:
            raise Err(describe(error)) from None
        self._chosen, self._inputs = self._functions[name], inputs

    def transform(self, records: wit.Records) -> wit.Outputs:
        assert isinstance(self._chosen, Map | Filter), "the function is no map or filter"
        return self._chosen.transform(cells(records.values), self._params, self._metadata(records))

    def fold(
        self, accumulators: wit.Column, records: wit.Records, groups: wit.Groups, retracted: bytes
    ) -> wit.Folded:
        values, metadata = cells(records.values), self._metadata(records)
        return self._aggregate().fold(
            cells(accumulators), values, groups, retracted, self._params, metadata
        )

    def merge(self, accumulators: wit.Column, ends: list[int]) -> wit.Folded:
        return self._aggregate().merge(cells(accumulators), ends, self._params)

    def finish(self, records: wit.Records) -> wit.Outputs:
        accumulators = cells(records.values)
        return self._aggregate().finish(accumulators, self._params, self._metadata(records))

    def join(self, records: wit.Records, partners: wit.Column) -> wit.Outputs:
        assert isinstance(self._chosen, Join), "the function is no join"
        lefts, rights = cells(records.values), cells(partners)
        return self._chosen.join(lefts, rights, self._params, self._metadata(records))

    def process(
        self, states: wit.Column, records: wit.Records, events: wit.Events, now: int
    ) -> wit.Processed:
        assert isinstance(self._chosen, Process), "the function is no process function"
        values, metadata = cells(records.values), self._metadata(records)
        return self._chosen.process(cells(states), values, events, now, self._params, metadata)

    def _aggregate(self) -> Aggregate:
        assert isinstance(self._chosen, Aggregate), "the function is no aggregate"
        return self._chosen

    def _metadata(self, records: wit.Records) -> Metadata:
        return Metadata(records.metadata, self._inputs)
