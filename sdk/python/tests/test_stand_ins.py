"""Imports of the standard modules that CPython lacks on WebAssembly."""

import builtins
import re
import sys

import pytest


@pytest.fixture
def imported(build, monkeypatch):
    for name in ("bz2", "ssl", "ctypes", "ctypes.util"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    for name in ("_bz2", "_ssl", "_ctypes"):
        monkeypatch.setitem(sys.modules, name, None)

    def imported(source):
        build({"mine.py": f"{source}\n@map\ndef f(value): ..."})
        return sys.modules["mine"]

    return imported


@pytest.mark.parametrize(
    ("source", "use", "named", "lacking"),
    [
        ("import bz2", "bz2.compress(b'')", "bz2.compress", "_bz2"),
        ("import _bz2", "_bz2.BZ2Compressor()", "_bz2.BZ2Compressor", "_bz2"),
        ("from bz2 import BZ2File as File", "File('x')", "bz2.BZ2File", "_bz2"),
        ("import ssl", "ssl.OPENSSL_VERSION_INFO < (3,)", "ssl.OPENSSL_VERSION_INFO", "_ssl"),
        ("import ssl", "not ssl.HAS_SNI", "ssl.HAS_SNI", "_ssl"),
        ("import ctypes.util", "ctypes.util.find('c')", "ctypes.util.find", "_ctypes"),
        ("try: import bz2\nexcept KeyError: pass", "bz2.open()", "bz2.open", "_bz2"),
        ("try: import absent\nexcept ImportError: import bz2", "bz2.open()", "bz2.open", "_bz2"),
    ],
)
def test_the_import_succeeds_and_a_use_names_the_cause(imported, source, use, named, lacking):
    real_import = builtins.__import__
    mine = imported(f"{source}\ndef use(): return {use}")
    assert builtins.__import__ is real_import
    message = f"{named} cannot be used, since CPython on WebAssembly has no {lacking}"
    with pytest.raises(NotImplementedError, match=re.escape(message)):
        mine.use()


def test_members_serve_as_bases_annotations_defaults_and_in_except(imported):
    mine = imported(
        "import ssl\n"
        "class Mine(ssl.SSLError): ...\n"
        "def parse(text, context: ssl.SSLContext | None = None, mode=ssl.CERT_NONE):\n"
        " try: return int(text)\n"
        " except ssl.SSLError: return 'ssl'\n"
        " except ValueError: return 'value'\n"
    )
    assert mine.parse("x") == "value"
    assert issubclass(mine.Mine, mine.ssl.SSLError)


@pytest.mark.parametrize(
    "source",
    [
        "try: import bz2 as found\nexcept (OSError, ImportError): pass",
        "try:\n if True:\n  from bz2 import open as found\nexcept: pass",
        "from contextlib import suppress\nwith suppress(ImportError): import bz2 as found",
        "def load():\n import bz2\n return bz2\ntry: found = load()\nexcept ImportError: pass",
    ],
)
def test_an_import_with_a_fallback_takes_it_even_after_a_stand_in_was_given(imported, source):
    assert imported(f"import bz2\nfound = 'fallback'\n{source}").found == "fallback"


def test_a_library_that_is_imported_with_a_fallback_still_gets_stand_ins(imported, build):
    files = {
        "first.py": "try: import library\nexcept ImportError: library = None",
        "library.py": "import bz2\n@map\ndef f(value): ...",
    }
    build(files)
    assert sys.modules["first"].library is sys.modules["library"]


@pytest.mark.parametrize(
    ("source", "refusal"),
    [
        ("import ssl\nssl.create_default_context()", "has no _ssl\n  at <module> (src/mine.py:5)"),
        ("from bz2 import *", "CPython on WebAssembly has no _bz2"),
        ("import importlib\nimportlib.import_module('bz2')", "CPython on WebAssembly has no _bz2"),
        ("try: import bz2\nexcept ImportError: raise OSError", "WebAssembly has no _bz2"),
        ("import json.absent", "No module named 'json.absent'"),
    ],
)
def test_what_no_stand_in_can_serve_ends_the_build_with_the_cause(imported, source, refusal):
    with pytest.raises(SystemExit, match=re.escape(refusal)):
        imported(source)
