"""Decorators for byte-level kernels. Importing this imports numba, so do it only for large inputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need none of the reference counts that slow down calls with arrays.
_OPTIONS = {"nogil": True, "_nrt": False, "no_cfunc_wrapper": True}


def kernel(function: _Function) -> _Function:
    """Called from Python. Compiled on first use, and kept beside the package or in the user's cache."""
    try:
        return cast(_Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # Neither place can be written, so each process compiles for itself.
        return cast(_Function, numba.njit(**_OPTIONS)(function))


def inlined(function: _Function) -> _Function:
    """Called from kernels only."""
    return cast(_Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function))
