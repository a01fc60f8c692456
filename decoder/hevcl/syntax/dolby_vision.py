"""The one thing that hevcl reads of a Dolby Vision RPU."""

from hevcl.syntax.bits import unescape

_PREFIX, _TYPE = 0x19, 2


def describes_ipt(nal: bytes) -> bool:
    """Whether the pictures are profile 5's, in IPTPQc2. Only its RPUs have a vdr_rpu_profile of 0."""
    head = unescape(nal[2:10])[:4]  # a prefix of 8 bits, rpu_type of 6, rpu_format of 11, the profile of 4
    bits = int.from_bytes(head)
    return len(head) == 4 and bits >> 18 == _PREFIX << 6 | _TYPE and not bits >> 3 & 15
