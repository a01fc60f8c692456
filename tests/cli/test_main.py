import io
import json
import logging
import os
import subprocess
import sys
import warnings
from functools import partial
from pathlib import Path

import pytest

from hevcl.errors import DecodeWarning, InputError
from hevcl.opencl import bandwidth
from hevcl.stages import STAGES
from tests.support.timelines import pipeline, stand_in


@pytest.fixture
def decoder(monkeypatch):
    """Stand a function in for the decoder. What it returns changes the run's settings."""

    def install(action=lambda source, options: None):
        def measure(source, **options):
            stages = () if options["offload"] == "none" else STAGES
            settings = dict(source=source, transfer=options["transfer"], md5="aa")
            return pipeline(20, stages, entropy=8, settings=settings | (action(source, options) or {}))

        stand_in(monkeypatch, measure)

    return install


def raising(error):
    def action(source, options):
        raise error

    return action


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (InputError("cannot read a\nb"), 1, "hevcl: cannot read a\\nb"),
        (MemoryError(), 1, "hevcl: out of memory"),
        (KeyboardInterrupt(), 130, ""),
    ],
)
def test_failures_are_one_line(hevcl, decoder, error, status, message):
    decoder(raising(error))
    code, out, err = hevcl("profile", "x")
    assert (code, out, err.strip()) == (status, "", message)


@pytest.mark.parametrize(
    "arguments", ["nonsense", "profile --threads 0", "profile --offload all,sao", "compare --chart bars.gif"]
)
def test_wrong_usage(hevcl, arguments):
    code, _, err = hevcl(*arguments.split())
    assert code == 2 and err


def test_messages_and_warnings_go_to_stderr_once(hevcl, decoder):
    def action(source, options):
        logging.getLogger("hevcl.native.marks").info("compiling")
        for _ in range(2):
            warnings.warn("no device", DecodeWarning, stacklevel=1)

    decoder(action)
    code, _, err = hevcl("profile", "x")
    assert (code, set(err.splitlines())) == (0, {"hevcl: compiling", "hevcl: warning: no device"})
    assert err.count("warning") == 1


def test_profile_reports_on_the_bundled_sample(hevcl, decoder, tmp_path):
    decoder()
    code, out, err = hevcl("profile", "--json", "-", "--trace", tmp_path / "t", "--html", tmp_path / "h")
    assert code == 0 and "The bottleneck is entropy decoding" in err
    assert Path(json.loads(out)["source"]).stat().st_size > 0
    assert json.loads((tmp_path / "t").read_text())["traceEvents"] and "<svg" in (tmp_path / "h").read_text()


def test_standard_input_can_be_decoded_again(hevcl, decoder, monkeypatch):
    seen = []
    decoder(lambda source, options: seen.append(Path(source).read_bytes()))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"video")))
    assert hevcl("profile", "-")[0] == 0 and set(seen) == {b"video"}


@pytest.mark.parametrize("command", ["profile", "compare"])
def test_reports_are_checked_before_the_run(hevcl, decoder, tmp_path, command):
    decoder(raising(AssertionError("ran")))
    source = tmp_path / "in.hevc"
    source.write_text("video")
    for target in (source, tmp_path / "missing" / "out"):
        code, _, err = hevcl(command, source, "--html", target)
        assert code == 1 and err.startswith(f"hevcl: cannot write {target}")
    assert source.read_text() == "video"


@pytest.mark.parametrize("command", ["profile", "compare"])
def test_damage_exits_with_3(hevcl, decoder, command):
    decoder(lambda source, options: {"damaged": 2})
    code, out, _ = hevcl(command, "x", "--offload", "all", "--transfer", "copy")
    assert code == 3 and "2 damaged" in out


def test_compare_fails_when_an_output_differs(hevcl, decoder, tmp_path):
    arguments = ("compare", "--device", "cpu", "--offload", "all", "--repeat", 1, "--json", tmp_path / "c")
    decoder()
    code, out, _ = hevcl(*arguments)
    assert code == 0 and "All outputs are identical" in out and "cl_nv_create_buffer" in out
    decoder(lambda source, options: {"md5": "bb" if options["transfer"] == "mapped" else "aa"})
    code, out, err = hevcl(*arguments)
    assert code == 1 and "WRONG" in out and "mapped" in err
    assert not json.loads((tmp_path / "c").read_text())["identical"]


def test_devices_shows_the_probe(hevcl):
    code, out, err = hevcl("devices", "--json", "-")
    cpu = next(device for device in json.loads(out)["devices"] if device["kind"] == "cpu")
    assert (code, cpu["transfers"]["zero-copy"], cpu["auto_transfer"]) == (0, "shared", "zero-copy")
    assert cpu["name"] in err and "(default)" in err


def test_bandwidth_reports_every_pattern_and_mode(hevcl, monkeypatch):
    monkeypatch.setattr(bandwidth, "all_rates", partial(bandwidth.all_rates, seconds=0))
    monkeypatch.setattr(bandwidth, "WIDTHS", (16,))
    monkeypatch.setattr(bandwidth, "GROUP_SIZES", (32, 256))
    code, out, err = hevcl("bandwidth", "--device", "cpu", "--json", "-")
    data = json.loads(out)
    assert code == 0 and "transpose direct" in err
    assert [rate["pattern"] for rate in data["memory"]] == [*bandwidth.PATTERNS, *bandwidth.TRANSPOSES]
    assert len({rate["mode"] for rate in data["transfers"]} | set(data["unavailable"])) == 7
    assert all(rate["gbps"] > 0 for rate in data["memory"])
    questions = {"group size", "planes", "filter", "transpose", "host access"}
    assert {trial["question"] for trial in data["trials"]} == questions <= data["advice"].keys()
    assert all(0 <= rate["spread"] < 1 for rate in (*data["trials"], *data["memory"]))


def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([sys.executable, "-m", "hevcl", "devices"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no /dev/full")
def test_a_full_disk_is_named():
    with open("/dev/full", "w") as full:
        done = subprocess.run([sys.executable, "-m", "hevcl", "--help"], stdout=full, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (1, b"hevcl: No space left on device\n")


def test_starting_imports_nothing_heavy():
    code = "import sys, hevcl.cli; print(*{'av', 'jinja2', 'matplotlib'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
