"""Feed a `Decoder` streams with random losses and joins, as packets and as bytes. Count the wrong frames.

A wrong frame that is not marked is *missed* if the headers, the timestamps or a picture hash show the break
before it, and otherwise *cannot be told*. Exits with 1 if one is missed, or if a sound stream gets a mark.
"""

import argparse
import io
import itertools
import random
import sys
import warnings
from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from typing import NamedTuple

import av

import hevcl
from hevcl.container.annexb import AnnexBSplitter
from hevcl.sequence.headers import HeaderPass
from tools.generators.synthetic import encode, scene

RATE, TICKS = 25, 3600  # a frame, at 90 kHz
_USUAL = {"scenecut": 0, "open-gop": 0, "bframes": 0, "ctu": 32, "repeat-headers": 1}
KINDS: tuple[dict[str, int], ...] = (
    {"keyint": 10, "ref": 1},
    {"keyint": 12, "bframes": 3, "b-adapt": 0},
    {"keyint": 25, "ref": 3},
    {"keyint": 8, "bframes": 2, "open-gop": 1, "log2-max-poc-lsb": 4},
    {"keyint": 16, "bframes": 7, "b-adapt": 0},
    {"keyint": 6, "slices": 2},
)


class Picture(NamedTuple):
    data: bytes
    pts: int
    dts: int
    is_idr: bool
    order: int  # the low bits of its order count, which are all that its header has
    references: frozenset[int]  # likewise
    kept: frozenset[int]  # what the next picture may refer to


class Clip(NamedTuple):
    pictures: list[Picture]
    frames: frozenset[bytes]
    has_hashes: bool


def samples_of(frame: hevcl.Frame) -> bytes:
    return b"".join(plane.tobytes() for plane in frame.planes)


@cache
def clip(kind: int, has_hashes: bool, seed: int, length: int) -> Clip:
    params = _USUAL | KINDS[kind] | {"hash": int(has_hashes)}
    data = encode(scene(96, 64, length, seed=seed), params=params, container="mpegts", rate=RATE)
    with av.open(io.BytesIO(data), "r") as source:
        packets = [(bytes(each), each.pts or 0, each.dts or 0) for each in source.demux() if each.size]
    bare, splitter = b"".join(packet[0] for packet in packets), AnnexBSplitter()
    headers, pictures = HeaderPass(iter([splitter.feed(bare), splitter.flush()]), "clip"), list[Picture]()
    while not headers.has_ended:
        for run in headers.read_untimed()[0]:
            modulus = 1 << run.sps.log2_max_poc_lsb
            for coded in run.table:
                order = int(coded["poc"]) % modulus
                references = frozenset((coded["slot_poc"][: coded["slot_count"]] % modulus).tolist())
                kept = frozenset(
                    [order, *(pictures[at].order for at in coded["kept"][: coded["kept_count"]])]
                )
                is_idr = bool(coded["starts_sequence"])
                pictures.append(Picture(*packets[len(pictures)], is_idr, order, references, kept))
    with hevcl.open(bare, offload="none") as video:
        return Clip(pictures, frozenset(map(samples_of, video)), has_hashes)


def as_packets(pictures: list[Picture], rng: random.Random) -> list[hevcl.Frame]:
    """Some sources give no decoding times."""
    packets, has_dts = [], rng.random() < 0.5
    for picture in pictures:
        packets.append(packet := av.Packet(picture.data))
        packet.pts, packet.dts = picture.pts, picture.dts if has_dts else None
        packet.time_base = Fraction(1, RATE * TICKS)
    return decoded(packets)


def as_bytes(pictures: list[Picture], rng: random.Random) -> list[hevcl.Frame]:
    data, size = b"".join(picture.data for picture in pictures), rng.choice((188, 1400, 1 << 16))
    return decoded(data[at : at + size] for at in range(0, len(data), size))


def decoded(pieces: "Iterable[bytes | av.Packet]") -> list[hevcl.Frame]:
    with warnings.catch_warnings(action="ignore"), hevcl.Decoder(offload="none") as decoder:
        return [frame for piece in pieces for frame in decoder.decode(piece)] + decoder.flush()


def headers_tell(before: list[Picture], after: Picture) -> bool:
    """Whether the first picture past the break could not follow the last one before it."""
    return not after.references <= before[-1].kept or after.order in before[-1].kept


def trial(seed: int, length: int = 80, kinds: int = len(KINDS)) -> Counter[str]:
    rng, counts = random.Random(seed), Counter[str]()
    kind, has_hashes, is_join = rng.randrange(kinds), rng.random() < 0.5, rng.random() < 0.4
    first = clip(kind, has_hashes, 0, length)
    second = clip(rng.choice([kind, kind, rng.randrange(kinds)]), has_hashes, 1, length) if is_join else first
    end = rng.randrange(1, length // 2)
    starts = range(1 if is_join else end + 1, length)
    # Half of the breaks are of the rare kind across which the order counts run on.
    hidden = [at for at in starts if second.pictures[at].order == first.pictures[end].order]
    start = rng.choice(hidden if hidden and rng.random() < 0.5 else starts)
    before, after = first.pictures[:end], second.pictures[start:]
    is_restamped = is_join and rng.random() < 0.25  # as by a relay, which leaves no trace in the times
    if is_join:
        pause = 0 if is_restamped else rng.choice([-1, 1]) * rng.randrange(2 * length, 100 * length) * TICKS
        shift = first.pictures[end].dts + pause - after[0].dts
        after = [picture._replace(pts=picture.pts + shift, dts=picture.dts + shift) for picture in after]
    if rng.random() < 0.1:  # within a picture
        before[-1] = before[-1]._replace(data=before[-1].data[: rng.randrange(8, len(before[-1].data))])
    right = first.frames | second.frames
    for way, feed in (("packets", as_packets), ("bytes", as_bytes)):
        can_tell = has_hashes or headers_tell(before, after[0]) or (way == "packets" and not is_restamped)
        for frame in feed(before + after, rng):
            is_right = samples_of(frame) in right
            if frame.corrupt:
                counts[f"{way}: {'right' if is_right else 'wrong'} and marked"] += 1
            else:
                counts[f"{way}: {'right' if is_right else 'missed' if can_tell else 'cannot be told'}"] += 1
        counts[f"{way}: trials with frames that cannot be told"] += f"{way}: cannot be told" in counts
    return counts


def false_marks(length: int = 80, kinds: int = len(KINDS)) -> int:
    rng = random.Random(0)
    cases = itertools.product(range(kinds), (False, True), (as_packets, as_bytes))
    return sum(
        frame.corrupt
        for kind, has_hashes, feed in cases
        for frame in feed(clip(kind, has_hashes, 0, length).pictures, rng)
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0, help="of the first trial")
    arguments = parser.parse_args()
    total = Counter({"packets: missed": 0, "bytes: missed": 0, "marks on sound streams": false_marks()})
    for seed in range(arguments.seed, arguments.seed + arguments.trials):
        total.update(counts := trial(seed))
        if missed := {name: count for name, count in counts.items() if name.endswith("missed")}:
            print(f"seed {seed}: {missed}")
    for name, count in sorted(total.items()):
        print(f"{count:8,} {name}")
    return int(any(total[name] for name in ("packets: missed", "bytes: missed", "marks on sound streams")))


if __name__ == "__main__":
    sys.exit(main())
