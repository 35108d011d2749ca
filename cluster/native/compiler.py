"""`python -m cluster.native.compiler PACKAGE` writes the package's compiled kernels to standard output.

With `--assembly [TRIPLE PROCESSOR FEATURES]` it writes assembly text, to see what the loops have become.
"""

from __future__ import annotations

import gc
import importlib.util
import os
import pkgutil
import sys
import typing
from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir

from cluster.native.library import host, target_machine

# All that kernels may call. Anything else would be a part of numba's runtime, which is not there when they run.
_C_LIBRARY = {"memcmp", "bcmp", "memcpy", "memmove", "memset"}


def _skip_parents(package: str) -> None:
    """Enters the packages above this one without running them: a wheel is built without the libraries they import."""
    parent = package.rpartition(".")[0]
    if parent and parent not in sys.modules:
        _skip_parents(parent)
        spec = importlib.util.find_spec(parent)
        assert spec
        sys.modules[parent] = importlib.util.module_from_spec(spec)


def import_kernels(package: str, target: tuple[str, str, str]) -> list[Any]:
    # numba would optimise each helper again in each of its callers. We optimise once, at the end.
    os.environ["NUMBA_OPT"] = "0"
    from cluster.native import language

    language.target = target
    _skip_parents(package)
    for module in pkgutil.iter_modules(importlib.import_module(package).__path__):
        importlib.import_module(f"{package}.{module.name}")
    return language.KERNELS


def _entry_point(kernel: Any) -> str:
    """A C function of integers around numba's function, which returns a status and writes its result to a pointer."""
    (compiled,) = kernel.overloads.values()
    word = ir.IntType(64)
    module = ir.Module()
    inner = compiled.target_context.declare_function(module, compiled.fndesc)
    result_pointer, error_pointer, *kinds = inner.function_type.args
    outer = ir.Function(module, ir.FunctionType(word, [word] * len(kinds)), f"kernel_{kernel.__name__}")
    builder = ir.IRBuilder(outer.append_basic_block())
    result, error = builder.alloca(word), builder.alloca(word)
    builder.store(word(0), result)
    pairs = zip(outer.args, kinds, strict=True)
    values = [value if kind == word else builder.inttoptr(value, kind) for value, kind in pairs]
    builder.call(inner, [builder.bitcast(result, result_pointer), builder.bitcast(error, error_pointer), *values])
    builder.ret(builder.load(result))
    return str(module)


def _constants() -> str:
    from cluster.native.language import CONSTANTS

    escaped = {symbol: "\\" + data.hex("\\") for symbol, data in CONSTANTS.items()}
    return "\n".join(
        f'@{name} = constant [{len(text) // 3} x i8] c"{text}", align 64' for name, text in escaped.items()
    )


def optimised_module(kernels: list[Any], machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(_constants())
    for kernel in kernels:
        (compiled,) = kernel.overloads.values()
        part = llvm.parse_assembly(compiled.library.get_llvm_str())
        for function in part.functions:
            if not function.is_declaration:
                function.linkage = "weak_odr"  # kernels share helpers
        module.link_in(llvm.parse_assembly(_entry_point(kernel)))
        module.link_in(part)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and not value.name.startswith("kernel_"):
            value.linkage = "internal"
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=2))
    passes.getModulePassManager().run(module, passes)
    called = {value.name for value in (*module.functions, *module.global_variables) if value.is_declaration}
    if foreign := {name for name in called - _C_LIBRARY if not name.startswith("llvm.")}:
        raise TypeError(f"a kernel needs numba's runtime: {', '.join(sorted(foreign))}")
    return module


def _entry(kernel: Any) -> str:
    *arguments, _ = typing.get_type_hints(kernel.py_func).values()
    return f"{kernel.__name__}:{''.join(str(getattr(kind, 'item_bytes', 0)) for kind in arguments)}"


def main(package: str, option: str = "", triple: str = "", processor: str = "", features: str = "") -> None:
    target = (triple, processor, features) if triple else host()
    kernels = import_kernels(package, target)
    # Or some uses of `select` would become branches. An LLVM that lacks the option ignores it.
    llvm.set_option("", "-aarch64-select-opt=false")
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = target_machine(*target)
    module = optimised_module(kernels, machine)
    if option == "--assembly":
        print(machine.emit_assembly(module))
    else:
        sys.stdout.buffer.write(" ".join(map(_entry, kernels)).encode() + b"\n" + machine.emit_object(module))


if __name__ == "__main__":
    gc.disable()  # a seventh of the time, to save little memory
    try:
        main(*sys.argv[1:])
    except Exception as error:
        sys.exit(f"{type(error).__name__}: {error}")
