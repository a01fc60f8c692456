import csv
import io
import itertools
import json
import os
import shutil
import subprocess
from collections import defaultdict
from dataclasses import replace
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from rich.console import Console

from hevcl import Comparison
from hevcl.analysis.projection import Projector, fit
from hevcl.analysis.utilisation import Hardware
from hevcl.errors import OutputError
from hevcl.output.files import check_outputs
from hevcl.reports.comparison_report import comparison_report
from hevcl.reports.profile import analyse
from hevcl.reports.profile_report import profile_report
from hevcl.reports.ranking import Entry, Truth, Unavailable
from hevcl.reports.terminal import print_reports
from tests.support.timelines import pipeline, recorded, run_of, span

NAME = "<img src=x onerror=alert(1)>[bold]$\\frac{$ {{7*7}} &amp; 映画.hevc"
DEVICE = "<i>[/red]$\\bad$"


def profile_of(frames=30, is_on_cpu=False, **settings):
    settings = dict(source=f"folder/{NAME}", device=DEVICE, md5="aa", kernels="=1+<b>$^$") | settings
    run, machine = (
        recorded(pipeline(frames, entropy=4, settings=settings)),
        Hardware(cores=8, memory_gbps=900.0, device_is_cpu=is_on_cpu),
    )
    result = analyse(run, machine)
    return replace(result, model=fit(Projector(run, machine), 300))


def comparison(**options):
    settings = itertools.product((DEVICE, "Other"), (None, 2.0))
    entries = [Entry(device, profile_of(bus=bus, **options), (800, 950)) for device, bus in settings]
    return Comparison(
        tuple(entries), (Unavailable(DEVICE, "direct", "it needs NVIDIA"),), Truth("aa", "the host")
    )


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, data):
        self.texts.append(data)


def in_browser(path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("no Chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags += " no-sandbox"
    command = [
        browser,
        *(f"--{flag}" for flag in flags.split()),
        f"--user-data-dir={path.parent / 'browser'}",
    ]
    return subprocess.run(
        [*command, path.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()


@pytest.mark.parametrize(("make", "charts"), [(profile_of, 4), (comparison, 2)])
def test_pages_show_in_a_browser_and_names_stay_text(tmp_path, make, charts):
    make().write_html(tmp_path / "page.html")
    page = Page(in_browser(tmp_path / "page.html"))
    assert page.tags.count("svg") == charts and "table" in page.tags
    assert not {"img", "i", "b", "script"} & set(page.tags)
    assert NAME in page.texts and any(DEVICE in text for text in page.texts)
    assert all(link.startswith(("#", "data:")) for link in page.links)


def test_a_long_run_makes_a_small_page(tmp_path):
    profile = profile_of(3000, source="bad\udcff\x1b.hevc")
    assert len(profile.timeline.spans) >= 30_000
    profile.write_html(tmp_path / "page.html")
    assert (tmp_path / "page.html").stat().st_size < 400_000


def test_a_run_with_no_work_is_still_reported(tmp_path):
    analyse(run_of([], 0, frames=0), Hardware()).write_html(tmp_path / "page.html")
    assert "No work was recorded" in (tmp_path / "page.html").read_text()


def test_charts_keep_names_as_text(tmp_path):
    comparison().write_chart(tmp_path / "bars.svg")
    assert NAME in ElementTree.parse(tmp_path / "bars.svg").getroot().itertext()
    comparison().write_chart(tmp_path / "bars.PNG")
    assert (tmp_path / "bars.PNG").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(("show", "make"), [(profile_report, profile_of), (comparison_report, comparison)])
def test_the_terminal_keeps_names_as_text(show, make):
    console = Console(file=io.StringIO(), width=80)
    print_reports(console, [show(make())], details=True)
    text = console.file.getvalue()
    assert NAME in text and DEVICE in text and "model" in text


@pytest.mark.parametrize(("show", "make"), [(profile_report, profile_of), (comparison_report, comparison)])
def test_nothing_is_said_of_a_gpus_bus_if_the_device_is_the_cpu(show, make):
    def printed(result):
        console = Console(file=io.StringIO(), width=200)
        print_reports(console, [show(result)], details=True)
        return " ".join(console.file.getvalue().split())

    on_gpu, on_cpu = printed(make()), printed(make(is_on_cpu=True))
    assert "PCIe" in on_gpu and "loses" in on_gpu
    assert "PCIe" not in on_cpu and "loses" not in on_cpu and "the CPU itself" in on_cpu


@pytest.mark.parametrize("make", [profile_of, comparison])
def test_no_name_is_a_formula_in_csv(tmp_path, make):
    make().write_csv(tmp_path / "rows.csv")
    rows = list(csv.DictReader((tmp_path / "rows.csv").read_text("utf-8").splitlines()))
    assert {(row["source"], row["kernels"]) for row in rows} == {(f"folder/{NAME}", "'=1+<b>$^$")}
    assert all(float(row["fps"]) > 0 for row in rows)


def test_no_slices_overlap_on_a_track_of_the_trace(tmp_path):
    spans = [span("inter", 0, 3), span("intra", 2, 5), span("sao", 3, 4), span("entropy", 1, 2, picture=7)]
    analyse(run_of(spans, 10, types={7: "P"}), Hardware()).write_trace(tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            tracks[event["pid"], event["tid"]].append(
                (event["name"], event["ts"], event["ts"] + event["dur"])
            )
    assert sorted(tracks.values()) == [
        [("entropy", 1000, 2000)],
        [("inter", 0, 3000), ("sao", 3000, 4000)],
        [("intra", 2000, 5000)],
    ]
    assert {(e["pid"], e["tid"]) for e in events if e["name"] == "thread_name"} == set(tracks)


def test_outputs_are_checked_without_touching_them(tmp_path):
    source, old = tmp_path / "in.hevc", tmp_path / "old.json"
    source.write_text("video")
    old.write_text("old")
    os.link(source, tmp_path / "link")
    check_outputs([old, tmp_path / "new.html", None, "-"], source)
    for paths in (
        [source],
        [tmp_path / "link"],
        [tmp_path],
        [tmp_path / "no" / "x"],
        [old, old],
        [old / "x"],
    ):
        with pytest.raises(OutputError):
            check_outputs(paths, source)
    with pytest.raises(OutputError, match="the input"):
        profile_of(source=str(source)).write_json(source)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {
        "in.hevc": "video",
        "link": "video",
        "old.json": "old",
    }
