"""Fails if any Rust source files import each other in a circle.

A name that a module only passes on counts for the file that defines it.
"""

import re
import sys
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

ModulePath = tuple[str, ...]

NOT_CODE = re.compile(r'//.*|pub\(in [^)]*\)|r#".*?"#|\'\\?.\'|"(?:\\[\s\S]|[^"\\])*"')
USE = re.compile(r"\buse\s+([^;]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super|self)(?:::\w+)+")


def code_of(file: Path) -> str:
    return NOT_CODE.sub("", file.read_text()).split("#[cfg(test)]\nmod tests {")[0]


def flatten(tree: str) -> Iterator[tuple[str, ModulePath]]:
    """Each name that a `use` brings in, with its path."""
    prefixes: list[list[str]] = [[]]
    path: list[str] = []
    alias = ""
    for token in re.findall(r"as \w+|\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = []
        elif token in ",}":
            if path:
                whole = prefixes[-1] + (path[:-1] if path[-1] == "self" else path)
                yield alias or whole[-1], tuple(whole)
            path, alias = [], ""
            if token == "}":
                prefixes.pop()
        elif token.startswith("as "):
            alias = token[3:]
        else:
            path.append(token)


def names_used(module: ModulePath, code: str) -> dict[str, ModulePath]:
    """Leaves out what an inline module, such as a prelude, takes from its own file."""
    used = (name for tree in USE.findall(code) for name in flatten(tree))
    return {name: path for name, path in used if path != ("crate", *module, name)}


class Crate:
    def __init__(self, source: Path) -> None:
        self.files: dict[ModulePath, Path] = {}
        for file in source.rglob("*.rs"):
            parts = file.relative_to(source).with_suffix("").parts
            self.files[parts[:-1] if parts[-1] in ("lib", "main", "mod") else parts] = file
        self.code = {module: code_of(file) for module, file in self.files.items()}
        self.uses = {module: names_used(module, code) for module, code in self.code.items()}

    def is_foreign(self, first: str, module: ModulePath) -> bool:
        return first not in ("crate", "super", "self") and (*module, first) not in self.files

    def home_of(self, path: ModulePath, module: ModulePath) -> ModulePath | None:
        """The module that defines what `path` means in `module`. None for another crate's."""
        for index, part in enumerate(path):
            if part == "crate":
                module = ()
            elif part == "super":
                module = module[:-1]
            elif (*module, part) in self.files:
                module = (*module, part)
            elif passed_on := self.uses[module].get(part):
                if self.is_foreign(passed_on[0], module):
                    return None
                return self.home_of(passed_on + path[index + 1 :], module)
            elif part != "self":
                return module if index else None
        return module

    def imports(self, module: ModulePath) -> set[Path]:
        rest = USE.sub("", self.code[module])
        body = re.sub(r"\bmod \w+;", "", rest)
        words = set(re.findall(r"\w+", body))
        paths = [path for name, path in self.uses[module].items() if name in words]
        written = INLINE_PATH.findall(body) + re.findall(r"(?<![:\w])\w+(?:::\w+)+", body)
        paths += [tuple(path.split("::")) for path in written]
        homes = {self.home_of(path, module) for path in paths}
        return {self.files[home] for home in homes if home is not None and home != module}


def circles(crate: Crate) -> Iterator[list[Path]]:
    graph = {file: crate.imports(module) for module, file in crate.files.items()}
    while True:
        try:
            TopologicalSorter(graph).prepare()
        except CycleError as error:
            circle = error.args[1][::-1]
            graph[circle[0]].discard(circle[1])
            yield circle
        else:
            return


if __name__ == "__main__":
    root = Path(__file__).parent.parent
    sources = [*root.glob("runtime/*/src"), *root.glob("functions/*/src"), root / "sdk/src"]
    found = [circle for source in sorted(sources) for circle in circles(Crate(source))]
    for circle in found:
        print(" -> ".join(str(file.relative_to(root)) for file in circle))
    sys.exit(bool(found))
