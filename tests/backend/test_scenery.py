import numpy as np
import pytest

from supple.geometry.scenery import Scenery
from tests.sets import block, sheet

AIR = np.array([-5.0, 0, 1])


def gaps(obstacles, *points, air=AIR):
    return Scenery(0.0, obstacles, 0.4, air).gaps(np.zeros(len(points), int), np.array(points, float))


@pytest.mark.parametrize("flipped", [False, True])
def test_the_way_out_of_stairs_is_never_into_the_next_block(flipped):
    stairs = [
        block((0, -1, 0), (2, 1, 0.2), flipped),
        block((0.3, -1, 0.2), (2, 1, 0.4)),
        block((2, -1, 0), (3, 1, 0.4)),
    ]
    depths, ways = gaps(
        stairs, (0.1, 0, 0.25), (0.1, 0, 0.19), (0.32, 0, 0.3), (1.0, 0, 0.21), (1.99, 0, 0.3), (-1, 0, 0.1)
    )
    assert depths == pytest.approx([0.05, -0.01, -0.02, -0.19, -0.1, 0.1])
    np.testing.assert_allclose(ways, [[0, 0, 1], [0, 0, 1], [-1, 0, 0], [0, 0, 1], [0, 0, 1], [0, 0, 1]], atol=1e-9)


def test_under_a_table_is_the_floor_and_its_underside_pushes_down():
    depths, ways = gaps([block((0, 0, 0.7), (1, 1, 0.8))], (0.5, 0.5, 0.1), (0.5, 0.5, 0.71))
    assert depths == pytest.approx([0.1, -0.01]) and ways[:, 2].tolist() == [1, -1]


def test_ground_that_falls_below_the_floor_replaces_it():
    slope = sheet(lambda x, y: -0.75 * x, 0, 4)
    depths, ways = gaps([slope], (2, 0, -1.0), (2, 0, -1.6), (5, 0, 0.3))
    assert depths == pytest.approx([0.4, -0.08, 0.3], abs=1e-5)
    assert ways[0] == pytest.approx([0.6, 0, 0.8])


def test_a_sheet_overhead_is_a_roof():
    roof = [sheet(lambda x, y: 2.4 + 0 * x, 0, 4)]
    assert gaps(roof, (1, 0, 0.1), (1, 0, 1.8), (1, 0, 2.5))[0] == pytest.approx([0.1, 1.8, 0.1])


def test_a_room_round_the_character_is_not_solid():
    room = [block((-6, -3, 0.5), (3, 3, 2.4))]
    assert gaps(room, (0, 0, 2.2), (0, 0, 0.45))[0] == pytest.approx([1.7, -0.05])
    assert gaps(room, (0, 0, 2.2), air=np.array([9.0, 0, 1]))[0] == pytest.approx([-0.2])
