"""What componentize-py runs, once, before it saves the interpreter's memory as the module.

`brooklet build` lays out one folder: this SDK, the user's `src`, and the installed `packages`.
"""

import gc
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path[1:1] = [str(ROOT / "src"), str(ROOT / "packages")]

from brooklet._guest import loader, logs  # noqa: E402
from brooklet._guest.module import Module  # noqa: E402

MODULE = Module(loader.load_or_exit(ROOT))
logs.send_to_host()
# Otherwise each instance's first collection would write to, and so copy, the whole saved heap.
gc.collect()
gc.freeze()


def Functions() -> Module:  # noqa: N802
    """componentize-py calls this once for each export, and all must share what `configure` set."""
    return MODULE
