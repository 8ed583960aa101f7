"""A hash of everything that numba reads when it compiles a function.

That is the function's bytecode and the values that it names: constants, other kernels and helpers, with all
that those name in turn. Dates, folders, line numbers and comments play no part.
"""

import enum
import hashlib
import pickle
import sys
from types import CodeType, FunctionType, ModuleType

from numba.core import types
from numba.core.dispatcher import Dispatcher
from numba.core.extending import _Intrinsic

# A name is enough for what these define, because their versions are part of the cache's key.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}

#: The first hash of each function that this process has compiled or loaded, itself or as part of a caller.
HASHED_FUNCTIONS: dict[FunctionType, str] = {}


def fingerprint(value: object) -> str:
    """The hash of a kernel, of argument types, or of a tuple of these. It is the same in every process."""
    return _hash(_describe(value, (), ()))


def _hash(description: object) -> str:
    return hashlib.sha256(repr(description).encode()).hexdigest()


def _describe(value: object, names: tuple[str, ...], callers: tuple[FunctionType, ...]) -> object:
    """Plain data that changes when `value` does. Of a module, only the attributes in `names` count."""

    def each(*values: object) -> list[object]:
        return [_describe(one, names, callers) for one in values]

    match value:
        case None | bool() | int() | float() | str() | bytes() if not isinstance(value, enum.Enum):
            return type(value).__name__, repr(value)
        case tuple():
            return each(type(value), *value)
        case frozenset():
            return sorted(map(repr, each(*value)))
        case enum.Enum():
            return each(type(value), value.name)
        case enum.EnumMeta():
            return value.__module__, value.__qualname__, each(*((x.name, x.value) for x in value))  # type: ignore[var-annotated]
        case type():
            defaults = tuple(getattr(value, "_field_defaults", {}).items())
            return value.__module__, value.__qualname__, getattr(value, "_fields", ()), each(*defaults)
        case ModuleType() if not _in_library(value.__name__):
            used = [name for name in names if name in vars(value)]
            # Leaving out the name that was followed ends the search where two modules import each other.
            return [(x, _describe(vars(value)[x], tuple(y for y in names if y != x), callers)) for x in used]
        case ModuleType():
            return value.__name__
        case Dispatcher():
            return sorted(value.targetoptions.items()), each(value.py_func)
        case _Intrinsic():
            return each(value._defn)
        case FunctionType() if not _in_library(value.__module__) and value not in callers:
            return _hash_function(value, (*callers, value))
        case FunctionType():
            return value.__module__, value.__qualname__
        case CodeType():
            variables = value.co_names, value.co_varnames, value.co_freevars, value.co_argcount
            return value.co_code, value.co_exceptiontable, variables, each(*value.co_consts)
        case types.Dispatcher():
            return each(value.dispatcher)
        case types.Tuple() | types.UniTuple() | types.NamedTuple() | types.NamedUniTuple():
            return each(getattr(value, "instance_class", tuple), *value.types)
        case types.Type():
            return value.name
    return pickle.dumps(value, protocol=4)


def _in_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES


def _names(code: CodeType) -> tuple[str, ...]:
    """The global names and the attributes that `code` uses, with those of the functions inside it."""
    inner = (name for const in code.co_consts if isinstance(const, CodeType) for name in _names(const))
    return tuple(sorted({*code.co_names, *inner}))


def _hash_function(function: FunctionType, callers: tuple[FunctionType, ...]) -> str:
    names = _names(function.__code__)
    parts = (
        function.__module__,
        function.__qualname__,
        function.__code__,
        function.__defaults__,
        tuple(cell.cell_contents for cell in function.__closure__ or ()),
        tuple((name, function.__globals__[name]) for name in names if name in function.__globals__),
    )
    found = _hash(_describe(parts, names, callers))
    if HASHED_FUNCTIONS.setdefault(function, found) != found:
        # numba keeps the code that it compiled with the earlier value, so no hash describes that code now.
        HASHED_FUNCTIONS[function] = "changed"
        raise ValueError(f"A value that {function.__qualname__} uses has changed since it was compiled.")
    return found
