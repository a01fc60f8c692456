"""A caller's side of the engine: coded pictures go in, and come out decoded, in the same order."""

import struct
import weakref
from collections import deque, namedtuple
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hevcl.engine import records, requests
from hevcl.engine.admission import OFFER
from hevcl.engine.resources import Resources
from hevcl.engine.settings import Settings
from hevcl.engine.threads import engine
from hevcl.entropy.parameters import coding_for
from hevcl.errors import BitstreamError, DeviceError, Error, UsageError
from hevcl.native.process import Origin, leave_if_exiting
from hevcl.native.records import BYTE, INT64, Records, address, copy_of, new
from hevcl.opencl.memory import Memory
from hevcl.plan.records import Plan
from hevcl.sequence.display import DisplayHints
from hevcl.sequence.faults import error_of
from hevcl.sequence.sequencer import CodedPictures
from hevcl.sequence.state import CODED_PICTURE
from hevcl.stages.order import GAVE_UP_WAITING
from hevcl.stages.placement import Placement
from hevcl.syntax.active_sets import layout_of
from hevcl.syntax.sps import Sps

Delivery = namedtuple("Delivery", records.DELIVERY.dtype.names)  # type: ignore[misc, arg-type]
_DELIVERY = struct.Struct("q" * len(Delivery._fields))
_make: Any = tuple.__new__  # a third of the time of a named tuple's own constructors
_SPANS_A_TAKE, _MOST_RESERVED_SPANS = 4096, 1 << 19


class Detail(NamedTuple):
    coded: CODED_PICTURE
    plans: Sequence[Plan]  # one, or three for separate colour planes. Valid until the next `collect`
    sources: Sequence[int]  # the numbers of the pictures that it depends on
    parts: int  # that several threads parsed it in, or 0


class DecodedPicture(NamedTuple):
    """A picture as the engine delivers it.

    `samples` keeps its memory from being reused. It is read-only bytes, or a `Lease` on a device.
    """

    about: Any  # a Delivery
    sps: Sps
    hints: DisplayHints
    samples: Any  # None without pixels, or if it is not shown
    damage: BitstreamError | None
    detail: Any  # a Detail, if the stream is detailed or the picture damaged


class Lease:
    __slots__ = ("__weakref__", "memory")

    def __init__(self, memory: Memory) -> None:
        self.memory = memory


class _Loan(weakref.ref[Any]):
    """Tells when a frame's memory is free again.

    Its callback is a list's `append`. That runs no Python, so it cannot swallow a Ctrl-C.
    """

    __slots__ = ("memory",)
    memory: int


class Stream:
    """A pass's place in the engine, for pictures of one layout, and one thread at a time, though any may
    close it.

    So does dropping it.
    """

    def __init__(self, settings: Settings, placement: Placement, sps: Sps) -> None:
        self.layout, self._runtime, self._origin = layout_of(sps), placement.runtime, Origin()
        self._engine = engine()
        self._resources = Resources(
            self._engine, self, settings, placement, self.layout, sps.max_dec_pic_buffering
        )
        self._state, self._address = self._resources.state, self._resources.address
        self._offers: deque[tuple[int, Sps, DisplayHints]] = deque()  # each up to a count of pictures
        self._delivered = self._discarded = 0
        self._loans: dict[int, _Loan] = {}
        self._returned: list[_Loan] = []
        self._give_back = self._returned.append
        self._views: dict[int, tuple[int, bytes | memoryview]] = {}
        self._deliveries = self._resources.deliveries.view(BYTE).data
        self._engine.attach(self._resources, self._runtime is None or self._runtime.is_cpu)

    @property
    def has_room(self) -> bool:
        return bool(self._state.has_room)

    @property
    def is_busy(self) -> bool:
        """Whether a picture is still to be collected."""
        return bool(self._state.submitted > self._delivered)

    @property
    def nbytes(self) -> int:
        """About how much memory it keeps, on the host and on a device."""
        return self._resources.nbytes

    def submit(self, pictures: CodedPictures, conversion: Any = None) -> int:
        """Returns how many of the pictures there was room for. `conversion` is a `DeviceConversion`."""
        self._check_origin()
        if self._state.failure and not self.is_busy:  # or the pictures before it are collected first
            self._check()
        if not self._state.has_room:
            return 0
        table, sets = pictures.table, pictures.table["sets"].tolist()
        codings = {at: coding_for(pictures.sets[at].sps, pictures.sets[at].pps) for at in set(sets)}
        addresses = np.array([codings[at].address for at in sets], INT64)
        offer = new(
            OFFER,
            pictures=table.ctypes.data,
            codings=addresses.ctypes.data,
            count=len(table),
            segments=pictures.segments.ctypes.data,
            weights=pictures.weights.ctypes.data,
            data=pictures.data.ctypes.data,
        )
        if conversion is not None:
            offer.conversion = conversion.record
        self._resources.codings.append((codings, conversion))  # before any worker can read them
        count = requests.submit(self._address, address(offer))
        self._offers.append((self._state.submitted, pictures.sps, pictures.hints))
        return count

    def collect(self, recorder: Any = None) -> list[DecodedPicture]:
        """The next pictures. It waits for a while if there are none, and may return none all the same."""
        self._check_origin()
        returned = self._list_returns()
        if recorder:
            recorder.lap("submit", ())
        count = requests.collect(self._address, returned)
        if recorder:
            recorder.resume()
        if not count:
            self._check()
            leave_if_exiting()
        pictures = self._receive(count) if count else []
        if needs := self._state.needs:
            for need in range(needs.bit_length()):
                if needs >> need & 1:
                    self._resources.supply(need)
        return pictures

    def restart(self) -> None:
        """Forget all that was submitted. Pictures' numbers may then start again."""
        self._check_origin()
        self._discarded = self._state.submitted
        requests.ask(requests.RESTART, self._address, 0, 0)

    def spans(self) -> Records:
        """Of a timed stream, since the last call. The caller releases their events."""
        parts: list[Records] = []
        while not parts or len(parts[-1]):
            part = np.empty(_SPANS_A_TAKE, records.SPAN)
            parts.append(
                part[: requests.ask(requests.TAKE_SPANS, self._address, part.ctypes.data, len(part))]
            )
        return np.concatenate(parts)

    def reserve_spans(self, pictures: int, spans_so_far: int) -> None:
        """For so many more pictures. Fresh pages would fault while the engine's mutex is held."""
        count = min(pictures * spans_so_far // max(self._delivered, 1), _MOST_RESERVED_SPANS)
        requests.ask(requests.RESERVE_SPANS, self._address, count, 0)

    def begin_closing(self) -> None:
        if not self._origin.is_inherited:
            self._resources.begin_closing()
            if not self._state.is_detached:  # as all are at exit, when no thread can be started
                self._engine.call_supervisor()

    def close(self) -> None:
        """Return when no thread and no device works for it any more, and free what no frame refers to."""
        self.begin_closing()
        self._engine.see_off(self._resources)
        self._views, self._loans = {}, {}

    def _check_origin(self) -> None:
        if self._origin.is_inherited:
            raise UsageError("decoding began before a fork, which stops its threads; open the video again")

    def _check(self) -> None:
        self._check_origin()
        failure, error = self._state.failure, self._resources.failure
        if failure == records.CLOSED:
            leave_if_exiting()
            raise UsageError("decoding was closed")
        if failure == records.OUT_OF_MEMORY:
            raise MemoryError
        if failure == records.INTRA_GAVE_UP:
            raise DeviceError(GAVE_UP_WAITING)
        if failure == records.RAISED:
            if isinstance(error, Error | MemoryError) or type(error).__module__.startswith("pyopencl"):
                raise error  # type: ignore[misc]
            raise RuntimeError(f"a bug in hevcl, and no fault of the stream: {error!r}") from error
        if failure:
            from hevcl.opencl.runtime import check_status

            check_status(failure)

    def _list_returns(self) -> int:
        count, returns = min(len(self._returned), records.MOST_RETURNS), self._resources.returns
        if count:
            returns[:count] = [loan.memory for loan in self._returned[:count]]
            del self._returned[:count]
            if self._state.output == records.TO_DEVICE and self._runtime:
                self._runtime.callers_queue.finish()  # whose kernels may still read that memory
        return count

    def _receive(self, count: int) -> list[DecodedPicture]:
        """All that Python does for each picture here is in this loop."""
        pictures, offers, views, loans = [], self._offers, self._views, self._loans
        is_on_device, is_detailed = self._state.output == records.TO_DEVICE, self._state.is_detailed
        for index, row in enumerate(_DELIVERY.iter_unpack(self._deliveries[: count * _DELIVERY.size])):
            about = _make(Delivery, row)
            self._delivered += 1
            while offers[0][0] < self._delivered:
                offers.popleft()
                self._resources.codings.popleft()
            samples: Any = None
            if memory := about.memory:
                if is_on_device:
                    samples = Lease(self._resources.pooled[memory])
                else:
                    start, view = views.get(memory, (0, b""))
                    if start != about.start:
                        view = self._resources.pooled[memory].view(about.start).toreadonly()
                        views[memory] = about.start, view
                    # NumPy would point views past an array that is itself a view, but not past a memoryview.
                    samples = np.frombuffer(view, BYTE)
                loan = loans[memory] = _Loan(samples, self._give_back)
                loan.memory = memory
            if self._delivered > self._discarded:
                damage, detail = self._details(index) if is_detailed or about.is_damaged else (None, None)
                _, sps, hints = offers[0]
                pictures.append(_make(DecodedPicture, (about, sps, hints, samples, damage, detail)))
        return pictures

    def _details(self, index: int) -> tuple[BitstreamError | None, Detail]:
        row = copy_of(self._resources.details[index : index + 1].tobytes(), records.DETAIL)
        kept_plans = row.plans if self._state.is_detailed else ()
        plans = [Plan(self._resources.slab_from(plan)) for plan in kept_plans if plan]
        return error_of(row.coded.fault), Detail(row.coded, plans, list(row.sources), row.parts)
