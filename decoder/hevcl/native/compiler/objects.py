"""Turns an entry point and all the functions that it reaches into object code with a C interface."""

import importlib
import sys
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from hevcl.native import core, target
from hevcl.native.compiler import functions
from hevcl.native.marks import Compiled, specialised_entry
from hevcl.native.store import EntryName, Stored

_I64 = ir.IntType(64)
_C_LIBRARY = ("memcpy", "memmove", "memset", "memcmp", "bcmp")


def compile_entry(name: EntryName, level: str) -> Stored:
    """A process compiles for one level only, since Numba keeps each function's text."""
    functions.features["avx2"] = target.has_avx2(level)
    entry = getattr(importlib.import_module(name.module), name.function)
    if not hasattr(entry, "arity"):
        flags = {"True": True, "False": False}
        entry = specialised_entry(
            entry, *(flags[each] if each in flags else np.dtype(each) for each in name.choices)
        )
    dispatcher = functions.dispatcher_of(Compiled(entry.function, checks_bounds=True, is_inlined=False))
    dispatcher.compile(arguments := functions.argument_types(entry))
    result, machine = dispatcher.overloads[arguments], target.target_machine(level)

    module = llvm.parse_assembly(_c_interface(name.symbol, result))
    for part in _modules_of(result.library, set()):
        module.link_in(part)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != name.symbol:
            each.linkage = "internal"  # so LLVM may drop it, inline it, or change how it is called
    options = llvm.create_pipeline_tuning_options(speed_level=3)
    options.loop_vectorization, options.slp_vectorization = True, False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    return Stored(_entries_called(module), machine.emit_object(module))


def _modules_of(library: Any, seen: set[Any]) -> Iterator[Any]:
    if library in seen:
        return
    seen.add(library)
    if isinstance(library, functions.TextLibrary):
        yield from map(llvm.parse_assembly, library.texts)
        for other in library._linking_libraries:
            yield from _modules_of(other, seen)
    else:  # one of Numba's own functions, such as `min`
        yield library._get_module_for_linking().clone()


def _c_interface(symbol: str, result: Any) -> str:
    """See core.py."""
    context, signature = result.target_context, result.signature
    module = result.library.create_ir_module(symbol)
    function = ir.Function(module, ir.FunctionType(_I64, [_I64] * len(signature.args)), symbol)
    builder, callee = (
        ir.IRBuilder(function.append_basic_block()),
        context.declare_function(module, result.fndesc),
    )
    arguments = [
        word if kind == types.int64 else builder.inttoptr(word, context.get_value_type(kind))
        for word, kind in zip(function.args, signature.args, strict=True)
    ]
    status, value = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    with cgutils.if_unlikely(builder, status.is_error):
        builder.ret(builder.add(_I64(core.FAILED), builder.ptrtoint(status.excinfoptr, _I64)))
    has_value = signature.return_type != types.none
    builder.ret(context.cast(builder, value, signature.return_type, types.int64) if has_value else _I64(0))
    return str(module)


def _entries_called(module: Any) -> list[EntryName]:
    """LLVM's loader ends the process at a symbol that it cannot find, so any other is refused here."""
    undefined = {each.name for each in (*module.functions, *module.global_variables) if each.is_declaration}
    known = {*functions.called_entries, *core.INTERPRETER_FUNCTIONS, *_C_LIBRARY}
    if unknown := [name for name in undefined - known if not name.startswith("llvm.")]:
        sys.exit(f"compiled code needs {', '.join(unknown)}, which a process may not have")
    return sorted(name for symbol, name in functions.called_entries.items() if symbol in undefined)
