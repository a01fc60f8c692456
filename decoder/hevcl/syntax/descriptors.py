"""The descriptors of 7.2 as `construct` fields, to declare syntax the way the standard's tables do.

The fields read from a BitReader. As in the standard, a syntax structure has one flat namespace: a condition
or a range can name any element before it, at any depth, and an absent element has its inferred value.
Any bound, count or condition is a constant or a function of that namespace, such as `this.x + 1`.
"""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from construct import Construct, Container, If

from hevcl.syntax.bits import MAX_UE, BitReader, check_range

# No parameter set has this much syntax. What lies beyond is extension data, and stays out of the caches.
MAX_PARAMETER_SET_BYTES = 1 << 16

Expression = int | Callable[[Container], int]
Record = TypeVar("Record")


def _evaluate(expression: Expression, values: Container) -> int:
    return expression(values) if callable(expression) else expression


class _Element(Construct):
    """A field that is read by a function of the reader, the values so far, and the field's name."""

    def __init__(self, read: Callable[[BitReader, Container, str], Any]) -> None:
        super().__init__()
        self._read = read

    def _parse(self, stream: BitReader, context: Container, path: str) -> Any:
        return self._read(stream, context, path.rpartition(" ")[2])


class Syntax(Construct):
    """Fields in order. Unlike `construct.Struct`, it opens no namespace of its own."""

    def __init__(self, *fields: Construct) -> None:
        super().__init__()
        self._fields = fields

    def _parse(self, stream: BitReader, context: Container, path: str) -> None:
        for field in self._fields:
            value = field._parsereport(stream, context, path)
            if field.name:
                context[field.name] = value

    def read(self, reader: BitReader, values: Container) -> None:
        """Add the elements to `values`. After an error, it holds those before the fault."""
        self._parse(reader, values, "")


flag = _Element(lambda reader, values, name: reader.flag(name))


def u(bits: Expression, high: Expression = 2**64 - 1) -> Construct:
    return _Element(
        lambda reader, values, name: check_range(
            name, reader.u(name, _evaluate(bits, values)), 0, _evaluate(high, values)
        )
    )


def ue(high: Expression = MAX_UE, *, low: Expression = 0) -> Construct:
    return _Element(
        lambda reader, values, name: check_range(
            name, reader.ue(name), _evaluate(low, values), _evaluate(high, values)
        )
    )


def se(low: int, high: int) -> Construct:
    return _Element(lambda reader, values, name: reader.se(name, low, high))


def call(read: Callable[[BitReader, Container], Any]) -> Construct:
    """A syntax structure that a plain function reads, because it derives values as it goes."""
    return _Element(lambda reader, values, name: read(reader, values))


def when(condition: Expression, *fields: Construct) -> Construct:
    return If(condition, Syntax(*fields))


def inferred_values(record: Any) -> Container:
    """A namespace that starts with the defaults of a dataclass."""
    fields = dataclasses.fields(record)
    return Container({f.name: f.default for f in fields if f.default is not dataclasses.MISSING})


def to_record(record: type[Record], values: Mapping[str, Any]) -> Record:
    """The dataclass filled from those `values` that it has fields for, with arrays as tuples."""
    names = (field.name for field in dataclasses.fields(record))  # type: ignore[arg-type]
    chosen = {name: values[name] for name in names if name in values}
    return record(**{name: tuple(v) if isinstance(v, list) else v for name, v in chosen.items()})
