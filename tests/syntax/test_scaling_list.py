import numpy as np
import pytest

from hevcl.errors import BitstreamError
from hevcl.syntax.active_sets import scaling_factors
from hevcl.syntax.pps import parse_pps
from hevcl.syntax.sps import parse_sps
from tests.support.bitwriter import pps, se, sps, ue


def list_data(lists):
    """scaling_list_data() with default lists but for {(sizeId, matrixId): bits}."""
    ids = [(size, matrix) for size in range(4) for matrix in range(0, 6, 3 if size == 3 else 1)]
    return "".join(lists.get(key, "0" + ue(0)) for key in ids)


def matrices(sps_bits, pps_bits="0"):
    flat = scaling_factors(
        parse_sps(sps(scaling_list_enabled_flag=sps_bits)),
        parse_pps(pps(pps_scaling_list_data_present_flag=pps_bits)),
    )
    assert flat.dtype == np.uint8
    parts = np.split(flat, np.cumsum([6 * 16, 6 * 64, 6 * 256]))
    return [part.reshape(6, 4 << size, 4 << size) for size, part in enumerate(parts)]


def test_disabled():
    assert scaling_factors(parse_sps(sps()), parse_pps(pps())) is None


def test_default_lists():
    m = matrices("10")
    assert (m[0] == 16).all()
    assert m[1][0, 7].tolist() == [24, 25, 29, 36, 47, 65, 88, 115]
    assert m[1][3, 7].tolist() == [24, 25, 28, 33, 41, 54, 71, 91]
    assert np.array_equal(m[1], m[1].transpose(0, 2, 1))
    assert np.array_equal(m[3], m[1].repeat(4, axis=1).repeat(4, axis=2))


def test_lists_are_in_diagonal_order():
    m = matrices("11" + list_data({(0, 0): "1" + se(-7) + se(1) * 15}))
    assert m[0][0].tolist() == [[1, 3, 6, 10], [2, 5, 9, 13], [4, 8, 12, 15], [7, 11, 14, 16]]


def test_prediction_copies_the_dc_value_and_large_chroma_follows_16x16():
    def coded(dc, value):
        return "1" + se(dc - 8, value - dc) + se(0) * 63

    lists = {(2, 1): coded(5, 40), (2, 4): "0" + ue(3), (3, 0): coded(7, 50), (3, 3): "0" + ue(1)}
    m = matrices("11" + list_data(lists))
    assert m[2][4, 0, :2].tolist() == m[3][1, 0, :2].tolist() == m[3][4, 0, :2].tolist() == [5, 40]
    assert m[3][3, 0, :2].tolist() == [7, 50]


def test_the_pps_overrides_the_sps():
    m = matrices("11" + list_data({(0, 0): "1" + se(0) * 16}), "1" + list_data({}))
    assert (m[0] == 16).all()


def test_prediction_from_before_the_first_list():
    with pytest.raises(BitstreamError, match="scaling_list_pred_matrix_id_delta"):
        matrices("11" + list_data({(3, 3): "0" + ue(2)}))
