"""Decoding as of a live source: one packet a call, whose frames are awaited before the next is given."""

import io
import statistics
import time
from collections.abc import Callable
from typing import Any

import av
from av.codec.hwaccel import HWAccel

import hevcl

Call = Callable[[Any], list[Any]]


def packets_of(stream: bytes) -> list[Any]:
    with av.open(io.BytesIO(stream), "r", format="hevc") as container:
        return [av.Packet(bytes(packet)) for packet in container.demux(video=0) if packet.size]


def hevcl_call(**options: Any) -> Call:
    return hevcl.Decoder(**options).decode


def ffmpeg_call(threads: int) -> Call:
    """Frame threads would hold a frame back for each thread, so a live decoder has only slice threads."""
    context: Any = av.CodecContext.create("hevc", "r")
    context.thread_type, context.thread_count = "SLICE", threads
    return context.decode


def nvdec_call() -> Call:
    context: Any = av.CodecContext.create("hevc", "r", HWAccel("cuda", allow_software_fallback=False))
    return context.decode


def call_times(call: Call, packets: list[Any], seconds: float, runs: int) -> dict[str, Any]:
    """One decoder gets the stream again and again. Its first pass, which fills its pools, is given apart."""

    def one_pass() -> list[float]:
        times = []
        for packet in packets:
            start = time.perf_counter()
            call(packet)
            times.append(time.perf_counter() - start)
        return times

    first, rates, slowest, cpu_ms = one_pass(), [], 0.0, []
    for _ in range(runs):
        cpu_start = time.process_time()
        times = one_pass()
        while sum(times) < seconds:
            times += one_pass()
        rates.append(len(times) / sum(times))
        cpu_ms.append(1000 * (time.process_time() - cpu_start) / len(times))
        slowest = max(slowest, *times)
    return {
        "fps": statistics.median(rates),
        "runs": rates,
        "cpu_ms": statistics.median(cpu_ms),
        "slowest_call_ms": 1000 * slowest,
        "slowest_call_of_first_pass_ms": 1000 * max(first),
    }
