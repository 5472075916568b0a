"""Imports point one way."""

import ast
import graphlib
import importlib.util
from pathlib import Path

PACKAGE = Path(__file__).parents[1] / 'detpost_ros'

MAY_IMPORT = {
    'core': set(),
    'messages': {'core'},
    'onnx_export': {'core'},
    'importers': {'core'},
    'nodes': {'core', 'messages'},
    'offline': {'core', 'messages'},
    'cli': {'core', 'messages'},
    'demo': {'core', 'messages', 'nodes', 'offline'},
}


def name_of(path):
    return '.'.join(path.relative_to(PACKAGE.parent).with_suffix('').parts).removesuffix(
        '.__init__'
    )


def imports_of(path):
    """Yield every module that a file imports, in a function or not."""
    package = '.'.join(path.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(path.read_text('utf-8'))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name('.' * node.level + (node.module or ''), package)
            for alias in node.names:
                yield f'{base}.{alias.name}' if f'{base}.{alias.name}' in MODULES else base


MODULES = {name_of(path): path for path in PACKAGE.rglob('*.py')}
IMPORTS = {name: set(imports_of(path)) for name, path in MODULES.items()}


def edges(depth, within='detpost_ros'):
    """Return which parts of a package import which others."""
    graph = {}
    for name, imported in IMPORTS.items():
        if name.startswith(f'{within}.'):
            parts = {
                other.split('.')[depth] for other in imported if other.startswith(f'{within}.')
            }
            graph.setdefault(name.split('.')[depth], set()).update(parts - {name.split('.')[depth]})
    return graph


def test_each_layer_imports_only_those_below_it():
    for layer, imported in edges(1).items():
        assert imported <= MAY_IMPORT[layer], layer


def test_no_modules_or_folders_import_each_other():
    graphs = [{name: imported & MODULES.keys() for name, imported in IMPORTS.items()}]
    packages = [name for name, path in MODULES.items() if path.name == '__init__.py']
    graphs += [edges(name.count('.') + 1, name) for name in packages]
    for graph in graphs:
        assert len([*graphlib.TopologicalSorter(graph).static_order()]) >= len(graph)


def test_the_back_ends_do_not_know_each_other():
    backends = edges(3, 'detpost_ros.core.backends')
    assert 'cuda' not in backends['cpu'] and 'cpu' not in backends['cuda']


def test_only_nodes_demo_and_load_import_rclpy():
    needing = {name for name, imported in IMPORTS.items() if any('rclpy' in n for n in imported)}
    assert {name.split('.')[1] for name in needing} == {'nodes', 'demo', 'cli'}


def test_the_tests_do_not_import_the_benchmarks_which_use_their_helpers():
    for path in Path(__file__).parent.rglob('*.py'):
        uses = any(name.split('.')[0] == 'benchmarks' for name in imports_of(path))
        assert not uses, path
