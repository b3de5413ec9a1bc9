import sys

import pytest

from brooklet._guest import loader

IMPORTS = "from dataclasses import dataclass\nimport brooklet\nfrom brooklet import *\n"


@pytest.fixture
def build(tmp_path, monkeypatch):
    def build(files):
        for name, text in files.items():
            path = tmp_path / "src" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(IMPORTS + text)
        monkeypatch.syspath_prepend(tmp_path / "src")
        return [function.declaration.name for function in loader.load_or_exit(tmp_path)]

    yield build
    for name, module in list(sys.modules.items()):
        if str(tmp_path) in repr(module):
            del sys.modules[name]
