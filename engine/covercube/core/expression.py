"""Arithmetic on named arrays. The text is parsed and walked; it is never run as code."""

import ast
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from covercube.core.errors import choices

LONGEST = 2000
DEEPEST = 100

Values = NDArray[np.float32]


def _test(test: Callable[..., Any]) -> Callable[..., Any]:
    """A truth is 1 or 0, and missing if what it asks about is."""
    return lambda *args: np.where(reduce(np.logical_or, map(np.isnan, args)), np.nan, test(*args))


_OPERATORS: dict[type[ast.AST], Callable[..., Any]] = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Mod: np.mod,
    ast.Pow: lambda base, power: np.where(np.isnan(base) | np.isnan(power), np.nan, np.power(base, power)),
    ast.USub: np.negative,
    ast.UAdd: np.positive,
    ast.Lt: _test(np.less),
    ast.LtE: _test(np.less_equal),
    ast.Gt: _test(np.greater),
    ast.GtE: _test(np.greater_equal),
    ast.Eq: _test(np.equal),
    ast.NotEq: _test(np.not_equal),
    ast.And: _test(np.logical_and),
    ast.Or: _test(np.logical_or),
    ast.Not: _test(np.logical_not),
}
_FUNCTIONS: dict[str, tuple[int, Callable[..., Any]]] = {
    "abs": (1, np.abs),
    "sqrt": (1, np.sqrt),
    "exp": (1, np.exp),
    "log": (1, np.log),
    "log10": (1, np.log10),
    "sin": (1, np.sin),
    "cos": (1, np.cos),
    "tan": (1, np.tan),
    "min": (2, np.minimum),
    "max": (2, np.maximum),
    "clip": (3, np.clip),
    "where": (3, lambda test, yes, no: np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))),
    "fill": (2, lambda value, other: np.where(np.isnan(value), other, value)),
}
_CONSTANTS = {"nan": np.nan, "pi": np.pi}


@dataclass(frozen=True)
class Expression:
    """Raises ValueError for anything but arithmetic, comparisons and the listed functions."""

    text: str

    def __post_init__(self) -> None:
        if not self.names:
            raise ValueError(f"'{self.text}' uses no band or layer")

    @property
    def names(self) -> tuple[str, ...]:
        """The arrays that it reads."""
        return tuple(sorted(_parse(self.text)[1]))

    def __str__(self) -> str:
        """The same text for any spacing or needless brackets."""
        return ast.unparse(_parse(self.text)[0])

    def __call__(self, arrays: Mapping[str, Values]) -> Values:
        """Missing inputs, division by zero and overflow all give NaN."""
        with np.errstate(all="ignore"):
            return _evaluate(_parse(self.text)[0], arrays)


@lru_cache(maxsize=1024)
def _parse(text: str) -> tuple[ast.expr, set[str]]:
    if len(text) > LONGEST:
        raise ValueError(f"the expression has {len(text)} characters, and the limit is {LONGEST}")
    try:
        tree = ast.parse(" ".join(text.replace("^", "**").split()), mode="eval").body
    except (SyntaxError, RecursionError, MemoryError) as error:
        raise ValueError(f"'{text}' is not an expression: {getattr(error, 'msg', 'too deeply nested')}") from None
    return tree, _names(tree, 0)


def _names(node: ast.expr, depth: int) -> set[str]:
    if depth > DEEPEST:
        raise ValueError(f"the expression nests more than {DEEPEST} operations. Split it into layers")
    if isinstance(node, ast.Name):
        return {node.id} - _CONSTANTS.keys()
    if isinstance(node, ast.Constant) and type(node.value) in (int, float) and abs(node.value) < 1e38:  # type: ignore[arg-type]
        return set()
    return set().union(*(_names(operand, depth + 1) for operand in _operation(node)[1]))


def _operation(node: ast.expr) -> tuple[Callable[..., Any], list[ast.expr]]:
    match node:
        case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [left, right]
        case ast.UnaryOp(op, operand) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)], [operand]
        case ast.BoolOp(op, operands):
            return lambda *args: reduce(_OPERATORS[type(op)], args), operands
        case ast.Compare(left, [op, *ops], [middle, *rest]) if ops:
            return _OPERATORS[ast.And], [ast.Compare(left, [op], [middle]), ast.Compare(middle, ops, rest)]
        case ast.Call(ast.Name(name), operands, []):
            if name.lower() not in _FUNCTIONS:
                raise ValueError(f"there is no function '{name}'. {choices(name, _FUNCTIONS)}")
            count, function = _FUNCTIONS[name.lower()]
            if len(operands) != count:
                raise ValueError(f"{name} takes {count} argument{'s' * (count > 1)}, not {len(operands)}")
            return function, operands
    raise ValueError(
        f"'{ast.unparse(node)}' is not arithmetic. Use names, numbers, + - * / ** %, comparisons and functions"
    )


def _evaluate(node: ast.expr, arrays: Mapping[str, Values]) -> Values:
    if isinstance(node, ast.Name):
        return np.asarray(_CONSTANTS[node.id] if node.id in _CONSTANTS else arrays[node.id], np.float32)
    if isinstance(node, ast.Constant):
        return np.asarray(node.value, np.float32)
    function, operands = _operation(node)
    result = np.asarray(function(*(_evaluate(operand, arrays) for operand in operands)), np.float32)
    result[np.isinf(result)] = np.nan
    return result
