"""The cache of compiled code, tried on a tiny function."""

import gc
import logging

import pytest

from hevcl import host, jit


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

    odd.__module__ = host.__name__  # loading from the cache imports it
    gc.collect()  # or Numba finds the last dispatcher's environment, as no new process would
    function = jit.entry_point()(odd)
    assert function(argument) == 2 * argument + 1
    return bool(function.stats.cache_misses)


def stored(cache):
    return [path for path in cache.rglob("*") if path.is_file()]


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


@pytest.mark.parametrize(
    ("edited", "matters"), [("host/callee.py", True), ("plan.py", True), ("entropy/other.py", False)]
)
def test_an_edit_to_a_possible_callee_compiles_again(cache, tmp_path, monkeypatch, edited, matters):
    monkeypatch.setattr(jit, "_PACKAGE", tmp_path / "package")
    monkeypatch.setattr(jit, "_build_key", jit._build_key.__wrapped__)
    source = jit._PACKAGE / edited
    source.parent.mkdir(parents=True)
    source.write_text("before")
    assert compiles()
    source.write_text("after")
    assert compiles() == matters


def test_code_without_bounds_checks_is_not_left_to_later_runs(cache, monkeypatch):
    monkeypatch.setattr(jit, "_build_key", jit._build_key.__wrapped__)
    with monkeypatch.context() as patch:
        patch.setattr(jit.config, "BOUNDSCHECK", 0)
        assert compiles()
    assert compiles()
