import json
import re

from hevcl.study import device_check
from tests.support.clips import SAMPLES
from tests.support.driver_calls import replaced

TINY = SAMPLES / "tiny.hevc"


def test_the_samples_are_checked_in_every_set_and_mode(hevcl, device, tmp_path, monkeypatch):
    monkeypatch.setattr(device_check, "SETS_OF_SAMPLES", {"tiny.hevc": device_check.EVERY_SET})
    code, out, _ = hevcl("check", "--device", device, "--json", tmp_path / "check.json")
    saved = json.loads((tmp_path / "check.json").read_text())
    modes = {mode for mode, finding in saved["modes"].items() if not finding.startswith("unavailable")}
    assert (
        code == 0 and saved["exact"] and "Exact in every" in out and modes >= {"copy", "pinned", "zero-copy"}
    )
    assert len({(each["offload"], each["transfer"]) for each in saved["decodes"]}) == 31 * len(modes)
    assert hevcl("report", tmp_path / "check.json") == (0, out, "")
    assert hevcl("report", tmp_path / "check.json", tmp_path / "check.json")[0] == 2


def test_wrong_frames_and_errors_are_named(hevcl, device, monkeypatch):
    monkeypatch.setattr(device_check, "EVERY_SET", ["all"])
    monkeypatch.setattr(device_check, "MODES", ("copy", "pinned", "mapped"))

    def read_from_further_on(real, queue, buffer, blocks, offset, size, *rest):
        return real(queue, buffer, blocks, offset + 100, size - 100, *rest)

    with replaced("clEnqueueReadBuffer", read_from_further_on):
        code, out, err = hevcl("check", TINY, "--device", device)
    assert code == 1 and "NOT EXACT: 2 of 3" in out
    assert re.findall(r"tiny.hevc +all +(\w+) +the frames are wrong", out) == ["copy", "pinned"]
    assert "tiny.hevc, offload all with copy: the frames are wrong" in err

    with replaced("clEnqueueNDRangeKernel", lambda *_: -5):
        code, out, _ = hevcl("check", TINY, "--device", device)
    assert code == 1 and out.count("OUT_OF_RESOURCES") == 3
