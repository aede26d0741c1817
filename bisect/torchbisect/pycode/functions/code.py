"""One version of a package's Python code, be it a wheel's or a commit's."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path, PurePosixPath

from torchbisect.core.probe import Symbol
from torchbisect.pycode.functions.definitions import Definition, Module, read_header, read_module


class Code:
    def __init__(
        self, read: Callable[[str], bytes | None], paths: Callable[[str], Iterable[str]] = lambda _: ()
    ) -> None:
        """`read` takes a path under site-packages, and gives None for a file that is not there. `paths` takes a glob."""
        self.paths = paths
        self._read = read
        self._modules: dict[str, Module | None] = {}
        self._lender: Code | None = None

    @classmethod
    def under(cls, folder: Path) -> "Code":
        def read(path: str) -> bytes | None:
            return (folder / path).read_bytes() if (folder / path).is_file() else None

        return cls(read, lambda pattern: (str(each.relative_to(folder)) for each in folder.glob(pattern)))

    def module(self, path: str) -> Module | None:
        if path not in self._modules and self._lender:
            return self._lender.module(path)
        if path not in self._modules:
            # Paths come from traces, which the repro can write.
            is_inside = path.isprintable() and len(path) < 250 and not {"", ".", ".."} & set(path.split("/"))
            source = self._read(path) if is_inside and path.endswith((".py", ".h")) else None
            parse = read_module if path.endswith(".py") else read_header
            self._modules[path] = None if source is None else parse(source)
        return self._modules[path]

    def having(self, definitions: Mapping[Symbol, Definition]) -> "Code":
        """With these in place of its own. The lines of its files stay as they are."""
        changed = Code(self._read, self.paths)
        changed._lender = self
        for symbol, definition in definitions.items():
            if module := changed.module(symbol.path):
                changed._modules[symbol.path] = replace(
                    module, definitions=module.definitions | {symbol.name: definition}
                )
        return changed

    def is_unparsable(self, path: str) -> bool:
        return not self.module(path) and self._read(path) is not None

    def get(self, symbol: Symbol) -> Definition | None:
        module = self.module(symbol.path)
        return module.definitions.get(symbol.name) if module else None

    def references(self, symbol: Symbol) -> Iterator[Symbol]:
        """The definitions that this one names. One with an empty name stands for a whole module."""
        if not (definition := self.get(symbol)):
            return
        path = symbol.path
        local = {each.name: each for each in definition.imports}
        for each in (definition, *local.values()):
            yield from filter(None, [self._imported(path, each)])
        found = [Symbol(path, name) for name in sorted(definition.names - local.keys())]
        for name, attribute in sorted(definition.attributes):
            holder = local.get(name) or self.get(Symbol(path, name))
            target = self._imported(path, holder) if holder and holder.origin else Symbol(path, name)
            if name in ("self", "cls"):
                found.append(Symbol(path, f"{definition.owner}.{attribute}"))
            elif holder and target:
                found.append(Symbol(target.path, f"{target.name}.{attribute}".lstrip(".")))
        yield from (each for each in found if each != symbol and self.get(each))

    def _imported(self, path: str, definition: Definition) -> Symbol | None:
        if not definition.origin:
            return None
        dots, module, name = definition.origin
        parts = [*(PurePosixPath(path).parts[:-dots] if dots else ()), *filter(None, module.split("."))]
        if name and (submodule := self._path_of([*parts, name])):
            return Symbol(submodule, "")
        holder = self._path_of(parts)
        if not holder or (name and not self.get(Symbol(holder, name))):
            return None
        return Symbol(holder, name or "")

    def _path_of(self, parts: list[str]) -> str | None:
        stem = "/".join(parts)
        return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if self.module(path)), None)
