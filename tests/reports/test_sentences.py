"""No sentence contradicts the table beside it. Both are read as printed, for random results."""

import random
import re
import statistics
from dataclasses import replace
from functools import cache

import pytest

import hevcl
from hevcl import Comparison
from hevcl.analysis.projection import Projector
from hevcl.analysis.utilisation import Hardware
from hevcl.opencl import rates
from hevcl.opencl.rates import Trial
from hevcl.reports.bandwidth_report import Bandwidth, bandwidth_report
from hevcl.reports.comparison_report import comparison_report
from hevcl.reports.profile import analyse
from hevcl.reports.profile_report import profile_report
from hevcl.reports.ranking import BY_THE_HOST, Entry, Truth
from hevcl.reports.side_by_side import SideBySide
from hevcl.stages import STAGES
from hevcl.study import profiling
from hevcl.study.kernels.timing import Duel
from tests.support.timelines import RESOURCE, pipeline, recorded, run_of, span, stand_in

SETS = {"none": (), "transform,deblock": ("transform", "deblock"), "all": STAGES}
ROUTES = [("copy", None), ("zero-copy", None), ("pinned", 12.5)]


def number(text):
    return float(text.replace(",", "").rstrip("%")) / (100 if text.endswith("%") else 1)


def near(value):
    """Both sides are printed with three digits."""
    return pytest.approx(value, rel=0.012, abs=0.011)


def records(table):
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


class Reader:
    """Each sentence must be of a known kind, and each kind must come up."""

    def __init__(self, **patterns):
        self.patterns, self.seen = patterns, set()

    def __call__(self, text):
        for sentence in filter(None, re.split(r"(?<=\.) (?=[A-Z])", text)):
            matches = [(k, m) for k, p in self.patterns.items() if (m := re.fullmatch(p + r"\.", sentence))]
            assert matches, sentence
            self.seen.add(matches[0][0])
            yield matches[0][0], matches[0][1].groups()

    def check_coverage(self):
        assert self.seen == set(self.patterns)


@cache
def some_profile():
    return analyse(pipeline(4), Hardware())


def random_comparison(rng):
    turns, noise, on_cpu = rng.choice([1, 3, 5, 9]), rng.choice([0.002, 0.03, 0.2]), rng.random() < 0.5
    settings = [(name, *route) for name in list(SETS)[1:] for route in ROUTES]
    settings = rng.sample(settings, rng.randint(0, 6)) + [("none", "none", None)] * (rng.random() < 0.9)
    entries, spread, frames = [], rng.choice([0.02, 0.2, 1]), rng.choice([10, 1000, 1000])
    for name, transfer, bus in settings or [("all", "copy", None)]:
        rate = 500 * rng.lognormvariate(0, spread)
        repeats = tuple(rate * rng.lognormvariate(0, noise) for _ in range(turns))
        run = replace(some_profile().run, offload=SETS[name], transfer=transfer, bus=bus, frames=frames)
        run = replace(run, start_ns=0, end_ns=round(frames * 1e9 / statistics.median_low(repeats)))
        run = replace(
            run, md5="aa" if rng.random() < 0.95 else "bb", cpu_ns=frames * rng.randint(10**5, 10**7)
        )
        load = replace(some_profile().load, withheld=rng.choice([0.0] * 20 + [0.5]))
        profile = replace(some_profile(), run=run, load=load, machine=Hardware(device_is_cpu=on_cpu))
        entries.append(Entry("Card", profile, repeats))
    return Comparison(tuple(entries), (), Truth("aa", BY_THE_HOST))


def row_named(rows, label):
    label = re.sub(r" at an emulated (\S+) GB/s", r" @\1", label.replace("the host alone", "offload none"))
    (row,) = [
        r for r in rows if f"offload {r['offload']} with {r['transfer']}".removesuffix(" with -") == label
    ]
    return row


def test_a_comparisons_words_agree_with_its_table():
    best, ratio = r"the fastest is (.+), at (\S+) fps", r"(\S+) times"
    read = Reader(
        pays=rf"Offloading pays: {best}, {ratio} the host's speed",
        host_ties=rf"Offloading makes no clear difference: {best}, but {ratio} the host's speed is a tie",
        unclear=rf"Offloading makes no clear difference: {best}",
        loses=rf"Offloading does not pay: {best}",
        no_host=r"The fastest is (.+), at (\S+) fps",
        alone=r"Only one setting (?:ran|is right): (.+), at (\S+) fps",
        once=r"The fastest was (.+), at (\S+) fps, but one run of each cannot tell that from noise",
        tied=r"It is tied with (.+?)(?: and (\d) more)?",
        second=rf"Next is (.+), at {ratio} its speed",
        wrong=r"Wrong by the host: (.+)",
        disturbed=r"Other processes, or a quota, held the cores during (\d) of the (\d) settings, .+",
        short=r"Runs of (\S+) ms are mostly starting; .+",
        modes=r"For offload (\S+), (.+?) is (.+)",
        cores=r"A frame takes (\S+) ms of CPU time with the fastest offloading, and (\S+) ms with none",
        cpu=r"The device is the CPU itself, so this says nothing of a GPU",
    )
    for seed in range(600):
        comparison = random_comparison(random.Random(seed))
        report = comparison_report(comparison)
        rows = records(report.tables[0])
        right = [row for row in rows if row[""] != "WRONG"]
        places = [row[""] for row in right]
        assert [number(row["fps"]) for row in rows] == sorted((number(r["fps"]) for r in rows), reverse=True)
        assert places == sorted(places, key=["best", "tied", ""].index)
        host = next((row for row in right if row["offload"] == "none"), None)
        tied = [row for row in right if row[""] == "tied" and row is not host]
        offloaded = next((row for row in right if row is not host), None)
        said = dict(read(f"{report.finding} {report.advice}".strip()))
        assert ("wrong" in said) == (right != rows) and ("disturbed" in said) == ("*" in str(rows))
        for kind, found in said.items():
            if kind in ("pays", "host_ties", "unclear", "loses", "no_host", "alone", "once"):
                assert row_named(rows, found[0]) is right[0] and found[1] == right[0]["fps"]
            if kind in ("pays", "host_ties"):
                assert found[2] == right[0]["× host"] and host[""] == ("" if kind == "pays" else "tied")
                assert number(found[2]) == near(number(right[0]["fps"]) / number(host["fps"]))
                assert number(found[2]) > 1 or kind == "host_ties"
            if kind in ("pays", "host_ties", "unclear", "loses", "no_host"):
                assert ("tied" in said) == bool(tied) and (host is None) == (kind == "no_host")
            if kind in ("unclear", "loses"):
                assert host is right[0] and bool(tied) == (kind == "unclear")
            elif kind == "alone":
                assert len(right) == 1
            elif kind == "once":
                assert {row["±"] for row in rows} == {"-"}
            elif kind == "tied":
                assert row_named(rows, found[0]) is tied[0] and int(found[1] or 0) == len(tied) - 1
            elif kind == "second":
                assert row_named(rows, found[0]) is right[1] and found[1] == right[1]["× host"]
            elif kind == "wrong":
                assert all(row_named(rows, label)[""] == "WRONG" for label in found[0].split("; "))
                assert found[0].count(";") + 1 == len(rows) - len(right)
            elif kind == "disturbed":
                assert found == (str(str(rows).count("*")), str(len(rows)))
            elif kind == "short":
                assert number(found[0]) == near(
                    1e3 * comparison.fastest.profile.frames / number(rows[0]["fps"])
                )
            elif kind == "cores":
                assert found == (offloaded["CPU ms"], host["CPU ms"])
            elif kind == "cpu":
                assert comparison.entries[0].profile.machine.device_is_cpu
            elif kind == "modes":
                check_modes(rows, offloaded, *found)
    read.check_coverage()


def check_modes(rows, fastest, offload, mode, claims):
    assert row_named(rows, f"offload {offload} with {mode}") is fastest
    for claim in claims.split(", and "):
        lead, name = re.fullmatch(r"(?:(\S+) times as fast as|tied with) (.+)", claim).groups()
        other = row_named(rows, f"offload {offload} with {name}")
        if lead:
            assert 1 < number(lead) == near(number(fastest["fps"]) / number(other["fps"]))
        if fastest[""] == "best":
            assert (other[""] == "tied") == (lead is None)


def random_run(rng):
    if rng.random() < 0.3:  # resources that take turns
        stages = rng.choice([("upload", "download"), ("entropy", "intra"), ("entropy", "inter")])
        middle, end = rng.uniform(200, 700), rng.uniform(700, 1000)
        spans = [span(stages[0], 0, middle, track) for track in range(4)]
        spans += [span(stages[1], middle, end, t, resource="host" * (stages[1] == "inter")) for t in range(4)]
        return run_of(spans, 1000, cpu_ns=rng.choice([None, None, 10**9]))
    if rng.random() < 0.1:
        return run_of([span("submit", 0, 9.5), span("download", rng.uniform(1, 7), 9)], 10, transfer="copy")
    is_serial = rng.random() < 0.4
    times = {stage: rng.lognormvariate(-1, 1.2) for stage in RESOURCE if stage != "submit"}
    if is_serial and rng.random() < 0.3:
        times["upload"] = times["download"] = 0.6 * sum(times.values())
    run = pipeline(30, rng.choice([STAGES, STAGES, ()]), is_serial, **times)
    return recorded(run, 1 if is_serial else 12)


def test_a_profiles_finding_agrees_with_its_table():
    share = r"(\d+%) of the time"
    read = Reader(
        disturbed=r"This run was disturbed: .+ for (\d+%) of the time that the decoder wanted them, .+",
        cores=rf"The bottleneck is the CPU: .+ busy about {share}, and the largest user is (.+)",
        workers=rf"The bottleneck is the workers: .+ busy {share}, and the largest user is (.+)",
        one=rf"The bottleneck is (.+): (.+) {share}",
        busiest=rf"The busiest resource was (.+): (.+) {share}",
        besides=rf"Besides, (.+) {share}",
        pageable=rf"Transfers are the bottleneck: copies of pageable memory, .+ for {share}",
        in_turn=rf"Transfers are the bottleneck: uploads and downloads in turn took {share}",
        waiting=r"Transfers are the bottleneck: nothing is saturated, but pictures wait for them",
        on_path=r"They are (\d+%) of the critical path",
        latency=r"Nothing is saturated, so the limit is latency: .+",
        path=r"The critical path is (.+)",
    )
    subjects = {"parsing": "parsing threads", "host stage": "host stage threads", "upload": "upload"}
    subjects |= {"submitting": "submitting thread", "kernels": "kernels", "download": "download"}
    sums = {"cores": "CPU cores, about", "workers": "parsing and host stages"}
    sums |= {"pageable": "held by pageable copies", "in_turn": "upload or download"}
    for seed in range(250):
        rng = random.Random(seed)
        run, machine = random_run(rng), Hardware(cores=rng.choice([4, 8]), device_is_cpu=rng.random() < 0.3)
        report = profile_report(
            analyse(run, machine, Projector(run, machine) if run.timeline.tasks else None)
        )
        (table,) = report.tables
        rows = records(table)
        busy = {re.sub(r" \(\d\)", "", row["resource"]): number(row["busy"]) for row in rows if row["busy"]}
        most = max(busy[name] for name in subjects.values() if name in busy)
        path = {row["stage"]: row["path"] for row in rows if row.get("path")}
        for kind, found in read(report.finding):
            if kind in ("one", "busiest", "besides"):
                (resource,) = [name for word, name in subjects.items() if word in found[-2]]
                assert busy[resource] == number(found[-1])
                assert kind == "busiest" or busy[resource] >= 0.8
                assert kind == "besides" or busy[resource] == most
            if kind in ("one", "busiest", "cores", "workers"):
                title = found[1] if kind in sums else found[0]
                assert rows[table.marked]["stage"].replace("headers", "header") in title.replace(
                    "enqueueing", "submit"
                )
            if kind in sums:
                assert busy[sums[kind]] == number(found[0]) >= (0.4 if kind == "pageable" else 0.8)
            elif kind == "disturbed":
                assert busy["cores held by others"] == number(found[0]) >= 0.2
            elif kind in ("waiting", "latency"):
                assert max(busy.values()) <= 0.8
            elif kind == "on_path":
                assert 0.5 <= number(found[0]) == near(number(path["upload"]) + number(path["download"]))
            elif kind == "path":
                named = dict(reversed(part.split()) for part in found[0].split(", "))
                assert named.items() <= path.items()
                assert list(map(number, named.values())) == sorted(map(number, path.values()))[::-1][:3]
    read.check_coverage()


def test_advice_agrees_with_the_rates_beside_it(monkeypatch):
    tried = r"(--.+): (\S+%) when tried, (\S+) fps"
    read = Reader(
        offloading=r"Offloading gives (\S+%) against the host alone, at (\S+) fps",
        use=rf"Use {tried}",
        stay=rf"If the frames are used on the device, use {tried}",
        nothing=r"No other setting gains 10%",
        model=r"By the model, (.+) would give (\S+%)",
        short=r"A run this short is noisy, .+",
    )
    monkeypatch.setattr(profiling, "machine_of", lambda run: Hardware(cores=16))
    for seed in range(40):
        rng = random.Random(seed)
        times = {stage: rng.lognormvariate(-3, 1.5) for stage in RESOURCE if stage != "submit"}

        def measure(source, *, offload, output, times=times, **_):
            stages = SETS.get(offload, tuple(offload.split(",")))
            own = times | {stage: 3 for stage in STAGES if stage not in stages}
            return pipeline(
                24,
                stages,
                settings=dict(output=output),
                **own | {"download": 0} if output == "device" else own,
            )

        stand_in(monkeypatch, measure)
        report = profile_report(hevcl.profile("x"))
        fps = number(re.search(r": (\S+) fps", report.summary[0])[1])
        gains = {row["change"]: row for row in records(report.details[-1])}
        measured = {change: number(row["tried"]) for change, row in gains.items() if row["tried"] != "-"}
        for kind, found in read(report.advice):
            if kind == "offloading":
                assert 1 + number(found[0]) == near(fps / number(found[1]))
                assert 1 + measured["--offload none"] == near(number(found[1]) / fps)
            elif kind in ("use", "stay"):
                assert measured[found[0]] == number(found[1]) >= 0.1
                assert number(found[2]) == near(fps * (1 + number(found[1])))
                assert {c for c in measured if measured[c] > number(found[1])} <= {"--output device"}
            elif kind == "nothing":
                assert max(measured.values()) <= 0.1
            elif kind == "model":
                assert gains[found[0]]["modelled"] == found[1]
    read.check_coverage()


def test_bandwidths_advice_agrees_with_its_table():
    read = Reader(
        same=r"For job, it makes no difference",
        take=r"For job, take (.+) \((\S+) times the slowest(?:, though unsteadily)?\)",
        slow=r"Best if the host (.+)",
        fine=r"No mode's memory is much slower than ordinary memory: .+",
    )
    for seed in range(300):
        rng = random.Random(seed)
        spread = rng.choice([0.02, 0.2, 1])
        trials = [
            Trial(question, "job", way, 20 * rng.lognormvariate(0, spread), rng.choice([0, 0.1, 0.8]))
            for question in (rates.FILTERS, rates.HOST_ACCESS)
            for way in "ABC"
        ]
        for table in bandwidth_report(Bandwidth("Card", [], [], {}, tuple(trials))).tables[:2]:
            (row,) = records(table)
            gbps = {way: number(row[way].split()[0]) for way in "ABC"}
            ((kind, found),) = read(table.note)
            if kind == "same":
                assert max(gbps.values()) < 1.06 * min(gbps.values())
            elif kind == "take":
                taken = [gbps[way] for way in found[0].split(" or ")]
                assert sorted(taken) == sorted(gbps.values())[-len(taken) :] and min(taken) * 1.06 > max(
                    taken
                )
                assert number(found[1]) == near(max(taken) / min(gbps.values()))
            else:
                named = dict(re.findall(r"job (\w) memory in place \((\d+%)", table.note))
                assert all(gbps[way] / gbps["A"] == near(number(share)) for way, share in named.items())
                assert all(gbps[way] > 0.66 * gbps["A"] for way in gbps.keys() - named.keys())
    read.check_coverage()


def test_a_kernels_change_is_that_of_its_two_columns():
    rng, verdicts = random.Random(0), set()
    for _ in range(300):
        noise, lead = rng.choice([0.01, 0.5]), rng.lognormvariate(0, 0.3)
        times = [
            {"sao": [scale * rng.lognormvariate(0, noise) for _ in range(5)]} for scale in (50, 50 * lead)
        ]
        before, after, change, interval, verdict = Duel(*times, True).cells("sao")
        low, high = map(number, interval.split(" to "))
        assert 1 + number(change) == near(number(after) / number(before)) and low <= number(change) <= high
        assert {"faster": high <= 0, "slower": low >= 0}.get(verdict, low <= 0.02 and high >= -0.02)
        verdicts.add(verdict)
    assert len(verdicts) == 3


def test_two_results_differ_as_their_columns_do():
    for seed in range(100):
        first, second = (random_comparison(random.Random(2 * seed + side)) for side in (0, 1))
        report = SideBySide(("a", "b"), [first], [second]).report()
        rows = [row for row in records(report.tables[0]) if row["change"] != "-"]
        for row in rows:
            assert 1 + number(row["change"]) == near(number(row["second"]) / number(row["first"]))
            if row["interval"] != "-":
                low, high = map(number, row["interval"].split(" to "))
                assert low <= number(row["change"]) <= high
        changes = sorted(number(row["change"]) for row in rows)
        named = list(map(number, re.findall(r"[+-]\d+%", report.finding)))
        assert named[:1] + named[-1:] == changes[:1] + changes[-1:]
