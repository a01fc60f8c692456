"""The cache of compiled code, tried on a tiny function."""

import gc
import logging
import subprocess
import sys
import threading

import numba
import pytest

from hevcl.native import cache_key, jit
from hevcl.native.process import usable_cores
from hevcl.stages.host import interpolation


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("HEVCL_CACHE_DIR", str(tmp_path / "cache"))
    jit._report_unwritable.cache_clear()
    return tmp_path / "cache"


@jit.native
def double(number):
    return 2 * number


def compiles(argument=20):
    """Run a new dispatcher, as a new process would. Returns whether it had to compile."""

    def odd(number):
        return double(number) + 1

    odd.__module__ = jit.__name__  # loading from the cache imports it
    gc.collect()  # or Numba finds the last dispatcher's environment, as no new process would
    function = jit.entry_point()(odd)
    assert function(argument) == 2 * argument + 1
    return bool(function.stats.cache_misses)


def stored(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


def test_a_load_runs_where_no_signal_reaches_it(cache, monkeypatch):
    threads, load = [], jit._SourceKeyedCache.load_overload

    def noting(*arguments):
        threads.append(threading.get_ident())
        return load(*arguments)

    monkeypatch.setattr(jit._SourceKeyedCache, "load_overload", noting)
    monkeypatch.setattr(threading, "main_thread", threading.current_thread)
    assert [compiles(), compiles()] == [True, False]
    assert [thread == threading.get_ident() for thread in threads] == [True, False]


def test_each_signature_is_compiled_once(cache):
    assert [compiles(), compiles(), compiles(0.25), compiles(0.25), compiles()] == [
        True,
        False,
        True,
        False,
        False,
    ]
    assert len(stored(cache)) == 2


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: bytes(len(data)),
        lambda data: data[:2000] + bytes([data[2000] ^ 1]) + data[2001:],
    ],
    ids=["empty", "cut", "zeros", "one-bit"],
)
def test_a_corrupt_file_is_replaced(cache, damage):
    assert compiles()
    (path,) = stored(cache)
    path.write_bytes(damage(path.read_bytes()))
    assert compiles()
    assert not compiles()


def test_an_unwritable_folder_costs_one_warning(cache, caplog):
    cache.write_text("a file in the folder's place stops even root")
    with caplog.at_level(logging.WARNING, "hevcl"):
        assert compiles()
        assert compiles()
    (message,) = caplog.messages
    assert str(cache) in message
    assert "HEVCL_CACHE_DIR" in message


FILES = {
    "entry.py": "from hevcl.native import jit\nfrom far import away\nimport far\n"
    "@jit.entry_point()\ndef entry(x): return away.helper(x) + far.TABLE[0]",
    "far/__init__.py": "import numpy\nTABLE = numpy.array([100])\nSTEP = 10\nUNREAD = 1",
    "far/away.py": "from hevcl.native import jit\nfrom far import STEP\n"
    "@jit.inlined\ndef helper(x): return 2 * x + STEP",
}


@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("far/away.py", "2 * x", "3 * x", "113 True"),
        ("far/__init__.py", "STEP = 10", "STEP = 20", "122 True"),
        ("far/__init__.py", "[100]", "[200]", "212 True"),
        ("far/__init__.py", "UNREAD = 1", "UNREAD = 2", "112 False"),
    ],
)
def test_an_edit_compiles_again_if_it_can_be_reached(cache, tmp_path, file, old, new, expected):
    def run():
        code = "from entry import entry; print(entry(1), bool(entry.stats.cache_misses))"
        return subprocess.check_output([sys.executable, "-B", "-c", code], cwd=tmp_path, text=True).strip()

    (tmp_path / "far").mkdir()
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    assert run() == "112 True"
    (tmp_path / file).write_text(FILES[file].replace(old, new))
    assert run() == expected


def test_the_key_follows_the_methods_of_a_class(monkeypatch):
    before = cache_key.function_key(interpolation.weigh)
    monkeypatch.setattr(interpolation, "BIAS", 1)
    with_another_bias = cache_key.function_key(interpolation.weigh)
    monkeypatch.setattr(interpolation, "_VECTOR_BITS", 512)  # which only a class reads
    assert len({before, with_another_bias, cache_key.function_key(interpolation.weigh)}) == 3


SLOWEST = """from hevcl.native import jit
@jit.entry_point()
def first(x): return x + 1
@jit.entry_point(is_slowest=True)
def slowest(x): return x + 2
"""


@pytest.mark.skipif(usable_cores() == 1, reason="there is no second core")
@pytest.mark.parametrize(("switch", "expected"), [("1", "2 3 False"), ("0", "2 3 True")])
def test_a_second_process_compiles_the_slowest_function(cache, tmp_path, monkeypatch, switch, expected):
    monkeypatch.setenv("HEVCL_SECOND_COMPILER", switch)
    (tmp_path / "two.py").write_text(SLOWEST)
    code = "from two import *; print(first(1), slowest(1), bool(slowest.stats.cache_misses))"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).strip() == expected


def test_code_without_bounds_checks_is_not_left_to_later_runs(cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(numba.config, "BOUNDSCHECK", 0)
        assert compiles()
    assert compiles()
