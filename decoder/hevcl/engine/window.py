"""How far parsing runs ahead of reconstruction."""

from hevcl.sequence.picture import Picture

_PICTURES_A_THREAD = 8
_CODED_BYTES_A_THREAD = 768 << 10  # a plan is some twenty times its coded size
_SAMPLES_A_BYTE = 128  # even a few bytes of a huge picture give a large plan
_MOST_PICTURES = 320  # with three colour planes each, they still fit the workers' ring
_WIDENING, _WIDEST = 1.5, 2.5


class Window:
    """Counts the pictures that are submitted and not yet started.

    While one large picture is parsed, the other threads can only work on the rest of the window.
    So it widens when they run dry. It starts narrow, since it costs memory, and delay on a pipe.
    """

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._pictures = self._coded_bytes = 0
        self._is_filling = True
        self._resize(1)
        self._burst = self._most_pictures // 8

    @property
    def has_room(self) -> bool:
        """Once the window is full, there is none until a burst of pictures fits."""
        count = self._pictures
        most = self._most_pictures - (0 if self._is_filling else self._burst)
        self._is_filling = count <= self._threads or (count < most and self._coded_bytes < self._most_bytes)
        return self._is_filling

    def enter(self, picture: Picture) -> None:
        self._pictures += 1
        self._coded_bytes += _weight(picture)

    def leave(self, picture: Picture) -> None:
        self._pictures -= 1
        self._coded_bytes -= _weight(picture)

    def widen(self) -> None:
        """Call when threads were idle while the oldest picture was awaited."""
        if not self._is_filling and self._most_pictures < _MOST_PICTURES:
            self._resize(min(self._scale * _WIDENING, _WIDEST))

    def _resize(self, scale: float) -> None:
        self._scale = scale
        self._most_pictures = min(int(_PICTURES_A_THREAD * self._threads * scale), _MOST_PICTURES)
        self._most_bytes = int(_CODED_BYTES_A_THREAD * self._threads * scale)


def _weight(picture: Picture) -> int:
    return max(picture.coded_bytes, picture.layout.width * picture.layout.height // _SAMPLES_A_BYTE)
