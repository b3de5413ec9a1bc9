"""Accumulators and process states are stored as MessagePack with field names, as in Rust."""

import dataclasses
from typing import Any

import msgpack

from brooklet._guest.converters import STATE, first_problem, reader
from brooklet._guest.failures import UnfitError
from brooklet._guest.spellings import Written, replace_written

# The MessagePack extension that holds a number as it was written.
_WRITTEN = 1


class Codec:
    """Reads and writes the instances of one dataclass."""

    def __init__(self, cls: type) -> None:
        if "__dataclass_fields__" not in vars(cls):
            raise UnfitError("it must be a dataclass; put @dataclass under the decorator")
        for field in dataclasses.fields(cls):
            if field.default is field.default_factory is dataclasses.MISSING and field.init:
                raise UnfitError(f'the field "{field.name}" needs a default, to start from')
        self._cls = cls
        self._fields = {field.name for field in dataclasses.fields(cls)}
        self._structure = reader(STATE, cls)
        self._unstructure = STATE.get_unstructure_hook(cls)
        self._pack = msgpack.Packer().pack
        self._unpacker = _unpacker()
        self.default = self.write(cls())

    def read(self, stored: bytes | None) -> Any:
        if stored is None:
            return self._cls()
        try:
            return self._structure(self._unpack(stored), self._cls)
        except Exception as error:
            raise UnfitError(
                f"the stored state does not fit the function: {_explain(error)}; "
                "keep the fields' types, or deploy with --reset"
            ) from None

    def write(self, accumulator: Any) -> bytes:
        # Either of these would go unnoticed until a later call, and then spoil the key for good.
        if strays := getattr(accumulator, "__dict__", {}).keys() - self._fields:
            raise UnfitError(
                f'the state cannot be stored: "{min(strays)}" is not a field; '
                "declare it in the class, with a type"
            )
        try:
            plain = self._unstructure(accumulator)
            self._structure(plain, self._cls)
            if Written.alive:
                plain = replace_written(
                    plain, lambda text: msgpack.ExtType(_WRITTEN, text.encode())
                )
            packed: bytes = self._pack(plain)
        except Exception as error:
            raise UnfitError(f"the state cannot be stored: {_explain(error)}") from None
        return packed

    def _unpack(self, stored: bytes) -> Any:
        # Making an unpacker costs over half as much as using it, so one is kept until it fails.
        unpacker = self._unpacker
        try:
            end = unpacker.tell() + len(stored)
            unpacker.feed(stored)
            plain = unpacker.unpack()
            if unpacker.tell() != end:
                raise ValueError("it has bytes left over")
        except Exception:
            self._unpacker = _unpacker()
            raise ValueError("it is not MessagePack") from None
        return plain


def _unpacker() -> Any:
    return msgpack.Unpacker(strict_map_key=False, object_pairs_hook=_to_dict, ext_hook=_extension)


def _extension(code: int, data: bytes) -> Any:
    return Written(data.decode()) if code == _WRITTEN else msgpack.ExtType(code, data)


def _to_dict(pairs: list[tuple[Any, Any]]) -> dict[Any, Any]:
    try:
        return dict(pairs)
    except TypeError:
        return {_hashable(key): value for key, value in pairs}


def _hashable(key: Any) -> Any:
    """A key that was a tuple comes back as a list."""
    return tuple(_hashable(part) for part in key) if isinstance(key, list) else key


def _explain(error: Exception) -> str:
    path, problem = first_problem(error)
    return f'the field "{path}": {problem or "it is missing"}' if path else str(problem)
