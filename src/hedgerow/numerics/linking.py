"""Compile a function that only kernels call as far as LLVM's code, and no further.

Numba optimises every function and turns it into machine code, together with all that it calls, so a
function five calls deep is compiled six times. Only the kernel's own copy ever runs. This builds on
Numba's private `JITCodeLibrary`, as `cache` does on its `FunctionCache`.
"""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _NotLoaded:
    """The code generator, for a library that has no address in memory."""

    def __init__(self, codegen: Any) -> None:
        self._codegen = codegen

    def set_env(self, name: str, environment: Any) -> None:
        """Kernels use no Python objects, so they need no environment."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._codegen, name)


class _LinkedLibrary(JITCodeLibrary):  # type: ignore[misc]
    @property
    def codegen(self) -> _NotLoaded:
        return _NotLoaded(self._codegen)

    def _optimize_final_module(self) -> None:
        """The kernel that links this code optimises it."""

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class LinkingCompiler(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Any) -> Any:
        self.state.library = _LinkedLibrary(self.state.targetctx.codegen(), function.__qualname__)
        return super().compile_extra(function)
