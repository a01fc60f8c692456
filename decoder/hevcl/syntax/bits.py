"""Reading the bits of a parameter set (7.2, 9.2), with every value checked against its range."""

from hevcl.errors import BitstreamError

MAX_UE = 2**32 - 2

Field = tuple[str, int]  # a syntax element as it was read

_HEADER_BYTES = 2
_WINDOW_BYTES = 24
_LONGEST_CODE_BITS = 63


def unescape(data: bytes) -> bytes:
    """Remove the emulation prevention bytes (7.3.1.1). A prefix of the input gives a prefix of the output."""
    return data.replace(b"\0\0\3", b"\0\0")


def check_range(name: str, value: int, low: int, high: int) -> int:
    if not low <= value <= high:
        raise BitstreamError(f"{name} is {value}, outside {low}..{high}")
    return value


class BitReader:
    """Reads an escaped NAL unit from the end of its header on.

    Extension data can be long, so only a prefix is unescaped, and it grows on demand.
    The next bits are the low `_left` bits of the integer `_window`, which ends at `_data[_end]`.
    """

    __slots__ = ("_data", "_end", "_left", "_prefix", "_window", "fields", "nal")

    def __init__(self, nal: bytes) -> None:
        self.nal, self.fields = nal, list[Field]()
        self._prefix = _HEADER_BYTES + _WINDOW_BYTES
        self._data = data = unescape(nal[: self._prefix])
        self._end = len(data)
        self._left = 8 * (self._end - _HEADER_BYTES)
        if self._left < 0:
            raise BitstreamError("the NAL unit is shorter than its header")
        self._window = int.from_bytes(data)

    @property
    def position(self) -> int:
        """Bits read so far in the unescaped NAL unit, its header included."""
        return 8 * self._end - self._left

    def flag(self, name: str) -> int:
        """u(1)."""
        return self.u(name, 1)

    def u(self, name: str, bits: int) -> int:
        """u(n). Zero bits read as 0."""
        left = self._left - bits
        if left < 0:
            left = self._require(bits)
        self._left = left
        return self._noted(name, self._window >> left & ((1 << bits) - 1))

    def ue(self, name: str, high: int = MAX_UE) -> int:
        """ue(v) in 0..high (9.2)."""
        return check_range(name, self._noted(name, self._exp_golomb(name)), 0, high)

    def se(self, name: str, low: int, high: int) -> int:
        """se(v) in low..high (9.2.2)."""
        code = self._exp_golomb(name)
        return check_range(name, self._noted(name, (code + 1) >> 1 if code & 1 else -(code >> 1)), low, high)

    def skip(self, bits: int) -> None:
        left = self._left - bits
        if left < 0:
            left = self._require(bits)
            self._window &= (1 << left) - 1
        self._left = left

    def at_trailing_bits(self) -> bool:
        """Whether rbsp_trailing_bits() (7.3.2.11) is all that is left."""
        byte, bit = divmod(self.position, 8)
        rest = unescape(self.nal)[byte:].rstrip(b"\0")
        return len(rest) == 1 and (rest[0] << bit) & 0xFF == 0x80

    def _noted(self, name: str, value: int) -> int:
        self.fields.append((name, value))
        return value

    def _exp_golomb(self, name: str) -> int:
        left = self._left
        if left < _LONGEST_CODE_BITS:
            left = self._fill(0)
        rest = self._window & ((1 << left) - 1)
        # The code is its leading zeros, a one, and as many bits again.
        left = 2 * rest.bit_length() - left - 1
        if left < 0:
            raise BitstreamError(f"{name} is longer than 32 bits, or the NAL unit ends within it")
        self._left = left
        return (rest >> left) - 1

    def _require(self, bits: int) -> int:
        """Load `bits` more bits, and return how many the window holds after them."""
        left = self._fill(bits >> 3) - bits
        if left < 0:
            raise BitstreamError("the NAL unit ends within its syntax")
        return left

    def _fill(self, extra_bytes: int) -> int:
        """Move the window on as far as the data allows, and return how many bits it holds."""
        end = self._end + _WINDOW_BYTES + extra_bytes
        while len(self._data) < end and self._prefix < len(self.nal):
            self._prefix = 2 * end
            self._data = unescape(self.nal[: self._prefix])
        chunk = self._data[self._end : end]
        if chunk:
            unread = self._window & ((1 << self._left) - 1)
            self._window = unread << 8 * len(chunk) | int.from_bytes(chunk)
            self._end += len(chunk)
            self._left += 8 * len(chunk)
        return self._left
