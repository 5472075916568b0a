"""Formulas as CUDA device functions. Anything outside their language is refused."""

from __future__ import annotations

import ast
import contextlib
import inspect
import textwrap
from collections.abc import Callable
from typing import Any, get_args, get_type_hints

import numpy as np

from detpost_ros.core.formulas import scalar
from detpost_ros.core.formulas.scalar import Run, f32

Formula = Callable[..., Any]

# As in `scalar`: through double, but for those that IEEE 754 already rounds exactly.
_PRIMITIVES: dict[Any, str] = {
    scalar.exp: '(float)exp((double){})',
    scalar.log: '(float)log((double){})',
    scalar.sin: '(float)sin((double){})',
    scalar.cos: '(float)cos((double){})',
    scalar.atan2: '(float)atan2((double){}, (double){})',
    scalar.sqrt: 'sqrtf({})',
    scalar.floor: 'floorf({})',
}
_ARITHMETIC = {ast.Add: '+', ast.Sub: '-', ast.Mult: '*', ast.Div: '/'}
_COMPARISONS = {
    ast.Lt: '<', ast.LtE: '<=', ast.Gt: '>', ast.GtE: '>=', ast.Eq: '==', ast.NotEq: '!='
}  # fmt: skip


class Translation:
    """The source of some formulas and of all that they call, in `namespace formulas`."""

    def __init__(self) -> None:
        self._names: dict[Formula, str] = {}
        self._definitions: list[str] = []

    def add(self, formula: Formula) -> str:
        """Translate a formula if it is new, and return its name in the namespace."""
        if formula not in self._names:
            name = formula.__name__
            if name in self._names.values():
                name += f'_{len(self._names)}'
            self._names[formula] = name
            self._definitions.append(_Function(self, formula).definition(name))
        return self._names[formula]

    def source(self) -> str:
        return '\n'.join(
            [
                'template <int N> struct floats { float at[N]; };',
                'namespace formulas {',
                *self._definitions,
                '}',
                '',
            ]
        )


class _Function:
    def __init__(self, translation: Translation, formula: Formula) -> None:
        self._translation, self._formula = translation, formula
        tree = ast.parse(textwrap.dedent(inspect.getsource(formula))).body[0]
        if not isinstance(tree, ast.FunctionDef):
            raise self._refusal(tree)
        self._tree = tree
        self._parameters = [argument.arg for argument in tree.args.args]
        stored = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
        names = {node.id for node in stored if isinstance(node.ctx, ast.Store)}
        self._locals = sorted(names - set(self._parameters))

    def definition(self, name: str) -> str:
        hints = get_type_hints(self._formula)
        returns = hints.get('return')
        results = get_args(returns)
        types = [hints.get(name) for name in inspect.signature(self._formula).parameters]
        is_plain = len(types) == len(self._parameters) and not self._tree.args.defaults
        if not is_plain or {*types} - {f32, Run} or {*(results or [returns])} != {f32}:
            raise SyntaxError(
                f'{name} must take and return f32 values only, or take runs, without defaults'
            )
        # The underscore keeps variables clear of C++'s keywords and of the functions.
        parameters = [f'{parameter}_' for parameter in self._parameters]
        if self._formula in _PRIMITIVES:
            call = _PRIMITIVES[self._formula].format(*parameters)
            body = [f'return {call.replace(name, f"::{name}")};']
        else:
            body = [f'float {local}_;' for local in self._locals] + self._block(self._tree.body)
        result = f'floats<{len(results)}>' if results else 'float'
        signature = ', '.join(
            f'{"const Run&" if kind == Run else "float"} {parameter}'
            for kind, parameter in zip(types, parameters)
        )
        start = 'template <class Run> ' * (Run in types) + '__device__ inline'
        return '\n'.join([f'{start} {result} {name}({signature}) {{', *body, '}'])

    def _block(self, statements: list[ast.stmt]) -> list[str]:
        return [line for statement in statements for line in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[str]:
        match node:
            case ast.Expr(ast.Constant(str())):
                return []
            case ast.Assign([ast.Name(name)], value):
                return [f'{name}_ = {self._value(value)};']
            case ast.AugAssign(ast.Name(name) as target, operator, value):
                return [f'{name}_ = {self._value(ast.BinOp(target, operator, value))};']
            case ast.Assign([ast.Tuple(targets)], value):
                return [
                    f'{{ const floats<{len(targets)}> all = {self._values(value)};',
                    *(f'{self._value(name)} = all.at[{i}];' for i, name in enumerate(targets)),
                    '}',
                ]
            case ast.Return(ast.expr() as value):
                return [f'return {self._values(value)};']
            case ast.If(test, body, otherwise):
                head = f'if ({self._truth(test)}) {{'
                return [head, *self._block(body), '} else {', *self._block(otherwise), '}']
            case ast.While(test, body, []):
                return [f'while ({self._truth(test)}) {{', *self._block(body), '}']
            case ast.For(ast.Name(name), ast.Name(run), body, []) if run in self._parameters:
                head = (
                    f'for (int i = 0; i < {run}_.size; i++) {{ {name}_ = read_run_value({run}_, i);'
                )
                return [head, *self._block(body), '}']
        raise self._refusal(node)

    def _values(self, node: ast.expr) -> str:
        if isinstance(node, ast.Tuple):
            return f'floats<{len(node.elts)}>{{{", ".join(map(self._value, node.elts))}}}'
        return self._value(node)

    def _value(self, node: ast.expr) -> str:
        match node:
            case ast.Name(name) if name in self._parameters or name in self._locals:
                return f'{name}_'
            case ast.Name(name) if type(self._global(name)) is f32:
                return _literal(self._global(name))
            case ast.Call(ast.Name(name), [number]) if self._global(name) is f32:
                with contextlib.suppress(ValueError):  # it is no literal
                    return _literal(f32(ast.literal_eval(number)))
            case ast.Call(ast.Name('abs'), [value], []):
                return f'fabsf({self._value(value)})'
            case ast.Call(ast.Name(name), values, []) if inspect.isfunction(self._global(name)):
                callee = self._translation.add(self._global(name))
                return f'{callee}({", ".join(map(self._value, values))})'
            case ast.BinOp(left, operator, right) if type(operator) in _ARITHMETIC:
                return f'({self._value(left)} {_ARITHMETIC[type(operator)]} {self._value(right)})'
            case ast.UnaryOp(ast.USub(), value):
                return f'(-{self._value(value)})'
            case ast.IfExp(test, value, otherwise):
                return f'({self._truth(test)} ? {self._value(value)} : {self._value(otherwise)})'
        raise self._refusal(node)

    def _truth(self, node: ast.expr) -> str:
        match node:
            case ast.Compare(first, operators, rest) if set(map(type, operators)) <= {
                *_COMPARISONS
            }:
                sides = [self._value(side) for side in (first, *rest)]
                signs = [_COMPARISONS[type(operator)] for operator in operators]
                return f'({" && ".join(map(" ".join, zip(sides, signs, sides[1:])))})'
            case ast.BoolOp(operator, tests):
                joint = ' && ' if isinstance(operator, ast.And) else ' || '
                return f'({joint.join(map(self._truth, tests))})'
            case ast.UnaryOp(ast.Not(), test):
                return f'!{self._truth(test)}'
        return f'({self._value(node)} != 0.0f)'

    def _global(self, name: str) -> Any:
        return self._formula.__globals__.get(name)

    def _refusal(self, node: ast.AST) -> SyntaxError:
        first_line = ast.unparse(node).splitlines()[0]
        return SyntaxError(f'{self._formula.__name__} cannot run on a GPU, for `{first_line}`')


def _literal(value: np.float32) -> str:
    if np.isfinite(value):
        return f'({float(value)!r}f)'
    return f'__uint_as_float({int(value.view(np.uint32)):#x}u)'
