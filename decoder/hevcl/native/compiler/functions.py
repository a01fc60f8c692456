"""Hands marked functions to Numba, which infers their types and writes LLVM's text for each.

Numba would go on to optimise each function and make machine code for it, and then again in every caller.
Here its libraries only keep the text, and objects.py does the rest once.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
from llvmlite import ir
from numba.core import callconv, cgutils, codegen, compiler, types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, typeof_impl

from hevcl.native.compiler import builtins
from hevcl.native.marks import Builtin, Compiled, Entry, Operation, Routine
from hevcl.native.records import RecordType
from hevcl.native.store import EntryName

_I64 = ir.IntType(64)
_njit: Any = numba.njit  # its stubs lack the private options

features = {"avx2": False}  # of the level that this process compiles for
called_entries: dict[str, EntryName] = {}  # by symbol


class TextLibrary(codegen.JITCodeLibrary):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.texts: list[str] = []

    @property
    def codegen(self) -> Any:
        return self

    def set_env(self, name: str, environment: Any) -> None:
        pass

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)

    def add_ir_module(self, module: Any) -> None:
        self.texts.append(str(module))

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        return 0


class _TextCompiler(compiler.Compiler):
    def define_pipelines(self) -> Any:
        self.state.library = TextLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        return super().define_pipelines()


@cache
def dispatcher_of(mark: Compiled) -> Any:
    dispatcher = _njit(
        mark.function,
        pipeline_class=_TextCompiler,
        boundscheck=mark.checks_bounds,
        forceinline=mark.is_inlined,
        _nrt=False,  # reference counts would more than double the time a bin. So nothing can be allocated
        error_model="numpy",
        no_cpython_wrapper=True,
        no_cfunc_wrapper=True,
    )
    resolve = dispatcher.get_call_template
    # Numba would compile it again for each constant that it is called with.
    dispatcher.get_call_template = lambda kinds, named: resolve(tuple(map(types.unliteral, kinds)), named)
    return dispatcher


def _intrinsic_type(typer: Callable[..., Any], arity: int | None = None) -> Any:
    if arity is not None:
        names = [
            inspect.Parameter(f"a{at}", inspect.Parameter.POSITIONAL_OR_KEYWORD) for at in range(arity + 1)
        ]
        typer.__signature__ = inspect.Signature(names)  # type: ignore[attr-defined]
    function = intrinsic(prefer_literal=typer is builtins.field_address)(typer)
    _kept.append(function)
    cpu_target.typing_context.refresh()
    return cpu_target.typing_context.resolve_value_type(function)


_kept: list[object] = []  # Numba refers to them weakly


def argument_types(entry: Entry) -> tuple[Any, ...]:
    return (
        *(numba.from_dtype(each.dtype) for each in entry.records),
        *[types.int64] * (entry.arity - len(entry.records)),
    )


@cache
def _type_of(mark: Compiled | Operation | Routine | Builtin | Entry) -> Any:
    if isinstance(mark, Compiled):
        return types.Dispatcher(dispatcher_of(mark))
    if isinstance(mark, Builtin):
        return _intrinsic_type(getattr(builtins, mark.name))

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if isinstance(mark, Entry):
            called_entries[mark.name.symbol] = mark.name
            kind = ir.FunctionType(_I64, [_I64] * mark.arity)
            callee = cgutils.get_or_insert_function(builder.module, kind, mark.name.symbol)
            return builtins.checked_call(
                context,
                builder,
                callee,
                [builder.ptrtoint(each, _I64) if each.type != _I64 else each for each in arguments],
            )
        if isinstance(mark, Routine):
            bits = [each.dtype.bitwidth for each in signature.args if isinstance(each, types.DType)]
            return mark.emit(builder, features["avx2"], bits, arguments[len(bits) :])
        result = mark.emit(builder, *arguments)
        return result if result is not None and result.type == _I64 else _I64(0)

    def type_routine(context: Any, *kinds: Any) -> Any:
        return types.int64(
            *(each if isinstance(each, types.DType) else types.int64 for each in kinds)
        ), generate

    if isinstance(mark, Routine):
        return _intrinsic_type(type_routine, len(inspect.signature(mark.write).parameters))
    kinds = argument_types(mark) if isinstance(mark, Entry) else (types.int64,) * mark.arity
    return _intrinsic_type(lambda *_: (types.int64(*kinds), generate), mark.arity)


for _kind in (Compiled, Operation, Routine, Builtin, Entry):
    typeof_impl.register(_kind)(lambda mark, context: _type_of(mark))
typeof_impl.register(RecordType)(lambda kind, context: types.DType(numba.from_dtype(kind.dtype)))


def _note_exception(
    convention: Any, builder: Any, exc: type, exc_args: Any = None, loc: Any = None, func_name: Any = None
) -> None:
    """Numba would pickle it, for the interpreter. See core.py for the text that stands in its place."""
    place = f"{func_name}, line {loc.line}" if loc else builder.module.name
    text = "\n".join([exc.__module__, exc.__name__, place, *(exc_args or [""])])
    slot = convention._get_excinfo_argument(builder.function)
    constant = convention.context.insert_const_string(builder.module, text)
    builder.store(builder.bitcast(constant, slot.type.pointee), slot)


callconv.CPUCallConv.set_static_user_exc = _note_exception  # type: ignore[method-assign, assignment]
