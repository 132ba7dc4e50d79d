"""Rewrites source so that ``import helpers`` means ``import package.helpers as helpers``."""

import ast
from collections.abc import Callable
from copy import replace


class ImportQualifier(ast.NodeTransformer):
    """Prefixes `package` to each imported name for which `is_owned` is true."""

    def __init__(self, package: str, is_owned: Callable[[str], bool]) -> None:
        self.package, self.is_owned = package, is_owned

    def visit_Import(self, node: ast.Import) -> ast.Import:
        return replace(
            node,
            names=[
                qualified_alias
                for alias in node.names
                for qualified_alias in self._qualify_alias(alias)
            ],
        )

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.ImportFrom:
        if not node.level and node.module and self.is_owned(node.module):
            node.module = f"{self.package}.{node.module}"
        return node

    def visit_Call(self, node: ast.Call) -> ast.AST:
        """Qualify a literal argument of ``import_module``."""
        match node:
            case ast.Call(
                ast.Attribute(ast.Name("importlib"), "import_module") | ast.Name("import_module"),
                [ast.Constant(str(name)) as argument],
            ) if not name.startswith(".") and self.is_owned(name):
                argument.value = f"{self.package}.{name}"
        return self.generic_visit(node)

    def _qualify_alias(self, alias: ast.alias) -> list[ast.alias]:
        if not self.is_owned(alias.name):
            return [alias]
        top_level = alias.name.partition(".")[0]
        # ``import a.b`` loads a.b and binds a.
        names = [alias.name] if alias.asname else dict.fromkeys([alias.name, top_level])
        return [ast.alias(f"{self.package}.{name}", alias.asname or top_level) for name in names]
