"""The public interface as a set of one-line facts, worded so that a compatible addition changes none."""

import dataclasses
import inspect
import typing

import typer

import hevcl
from hevcl.cli import app

_PROTOCOLS = ("__bool__", "__enter__", "__exit__", "__getitem__", "__iter__", "__len__")
# Only hevcl makes these, from private objects, so their constructors are private too.
_NOT_CONSTRUCTED = ("Comparison", "Frame", "Profile", "SideData", "Video", "VideoInfo")


def library_facts(instances):
    """`instances` has an object of each public class, since some attributes exist only there."""
    by_class = {type(instance): instance for instance in instances}
    for name in hevcl.__all__:
        value = getattr(hevcl, name)
        yield f"{name}: is a {'class' if inspect.isclass(value) else 'function'}"
        if inspect.isclass(value):
            yield from _class_facts(name, value, by_class.get(value, value))
        else:
            yield from _signature_facts(name, value)


def every_command():
    found = typer.main.get_command(app).commands
    kernels = found.pop("kernels").commands
    return found | {f"kernels {name}": command for name, command in kernels.items()}


def command_facts():
    for name, command in every_command().items():
        types = typing.get_type_hints(inspect.unwrap(command.callback))
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        yield f"hevcl {name}: {sum(each.required for each in command.params)} required"
        for each in command.params:
            spellings = [f"argument {arguments.index(each)}"] if each in arguments else each.opts
            default = "required" if each.required else f"default {each.default!r}"
            for spelling in (*spellings, *each.secondary_opts):
                yield f"hevcl {name} {spelling}: {_value_kind(each, types[each.name])}, {default}"


def _value_kind(option, hint):
    if getattr(option, "is_flag", False):
        return "switch"
    kind = "number" if int in (hint, *typing.get_args(hint)) else "text"
    return f"repeatable {kind}" if option.multiple else kind


def _class_facts(name, cls, instance):
    inherited = set()
    if issubclass(cls, BaseException):
        inherited = set(dir(Exception))
        bases = [base for base in cls.__mro__[1:] if issubclass(base, Exception)]
        yield from (f"{name}: derives from {base.__name__}" for base in bases)
    if name not in _NOT_CONSTRUCTED and inspect.isfunction(cls.__init__):
        yield from _signature_facts(name, cls)
    fields = [field.name for field in dataclasses.fields(cls)] if dataclasses.is_dataclass(cls) else []
    for member in sorted(set(dir(instance)) - inherited):
        if member.startswith("_") and member not in _PROTOCOLS:
            continue
        value = getattr(instance, member)
        if callable(value):
            yield f"{name}.{member}: is a method"
            if member not in _PROTOCOLS:
                yield from _signature_facts(f"{name}.{member}", value)
        elif member in fields:
            yield f"{name}.{member}: is a field"
        else:
            yield f"{name}.{member}: " + (f"is {value!r}" if member.isupper() else "is an attribute")


def _signature_facts(name, function):
    parameters = inspect.signature(function).parameters.values()
    required = [
        each.name for each in parameters if each.default is each.empty and "VAR" not in each.kind.name
    ]
    yield f"{name}(): requires {', '.join(required) or 'nothing'}"
    for position, each in enumerate(parameters):
        kind = each.kind.description + ("" if each.kind is each.KEYWORD_ONLY else f" {position}")
        default = "" if each.default is each.empty else f", default {each.default!r}"
        yield f"{name}({each.name}): {kind}{default}"
