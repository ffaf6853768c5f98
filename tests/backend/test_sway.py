from dataclasses import replace

import numpy as np
import pytest

from supple import ForceField, Obstacle, SuppleError, finish
from supple.chains.chain import Chain
from supple.core.arrays import smoothstep
from supple.geometry.spheres import Spheres
from supple.rig.character import Character
from supple.rig.rotations import transform_points
from supple.tools.sway.colliders import Colliders
from supple.tools.sway.overlaps import find_overlaps
from supple.tools.sway.settings import SwaySettings
from supple.tools.sway.solve import SwayWorld, play_sway, sway_motion
from supple.tools.sway.tuning import MARGIN
from tests.skirts import animate, dressed_doll, skin_of

DOLL, CHAINS, PARTS, BONES = dressed_doll()
HAIR = CHAINS[:1]
TIP, HEM = (np.flatnonzero(part == PARTS)[DOLL.vertices[part == PARTS, 2].argmin()] for part in (1, 2))
FREE = SwaySettings(collide=False)


def sway(clip, chains=CHAINS, settings=None, world=None, character=DOLL):
    return finish(sway_motion(character, clip, chains, settings, world))


def swing(clip, result, vertex=TIP):
    """(F, 3) from where the animation has it."""
    return (skin_of(DOLL, result.clip) - skin_of(DOLL, clip))[:, vertex]


def sidestep(time):
    return {"travel": (0.3 * smoothstep(0.2, 0.7, time), 0, 0)}


def run(time, speed=3.0):
    phase = 2 * np.pi * time / 0.7
    legs = {}
    for side, sign in (("L", 1), ("R", -1)):
        legs[BONES[f"thigh.{side}"]] = (-0.3 - 0.75 * sign * np.sin(phase), 0, 0)
        legs[BONES[f"shin.{side}"]] = (0.8 + 0.7 * sign * np.cos(phase), 0, 0)
    return legs | {"travel": (0, -speed * time, 0.05 + 0.04 * np.sin(2 * phase))}


def kick(time):
    lift = np.sin(np.pi * np.clip((time - 0.1) / 0.5, 0, 1)) ** 2
    return {BONES["thigh.L"]: (-1.6 * lift, -0.3 * lift, 0)}


def depths(clip, part):
    """Of that part in the body, by libigl. No turn of a bone can lift the waistband out of a raised thigh."""
    igl, found = pytest.importorskip("igl"), []
    body = DOLL.triangles[PARTS[DOLL.triangles[:, 0]] == 0]
    for skin in skin_of(DOLL, clip)[::2]:
        points = skin[(part == PARTS) & (np.abs(DOLL.vertices[:, 2] - 0.97) > 0.05)]
        inside = np.abs(igl.fast_winding_number(skin, body, points)) > 0.5
        found.append(np.sqrt(igl.point_mesh_squared_distance(points, skin, body)[0][inside].max(initial=0.0)))
    return np.array(found)


def test_a_styled_shape_keeps_at_rest_and_hangs_down_when_the_head_tilts():
    still = animate(DOLL, 0.3, 30, lambda _: {})
    assert np.abs(skin_of(DOLL, sway(still).clip) - DOLL.vertices).max() < 1e-4
    tilted = animate(DOLL, 0.3, 30, lambda _: {BONES["head"]: (0, 0.6, 0)})
    root, (stiff, hanging) = (
        DOLL.joints(tilted)[0, len(BONES)],
        (skin_of(DOLL, each)[0, TIP] for each in (tilted, sway(tilted).clip)),
    )
    assert abs(hanging[0] - root[0]) < 0.35 * abs(stiff[0] - root[0])


@pytest.mark.parametrize("preset", ["HAIR", "TAIL", "EAR", "CLOTH"])
def test_swing_and_settling_do_not_depend_on_the_frame_rate(preset):
    found = []
    for fps in (24, 60):
        clip = animate(DOLL, 3, fps, sidestep)
        offsets = swing(clip, sway(clip, [replace(HAIR[0], preset=preset)], FREE))[:, 0]
        energy = np.cumsum(offsets**2) - offsets**2 / 2
        found.append((np.sqrt(energy[-1] / fps), np.interp(0.99, energy / energy[-1], np.arange(len(energy))) / fps))
        assert np.abs(offsets).max() > 0.03 and np.abs(offsets[-fps // 2 :]).max() < 0.01
    assert found[0] == pytest.approx(found[1], rel=0.03)


def test_each_setting_does_what_it_says():
    clip = animate(DOLL, 2, 30, sidestep)

    def late_and_all(chain=HAIR[0], **settings):
        offsets = np.linalg.norm(swing(clip, sway(clip, [chain], replace(FREE, **settings))), axis=1)
        return offsets[40:].max(), offsets.max()

    late, peak = late_and_all()
    assert late_and_all(amount=0.0)[1] < 1e-6 and late_and_all(amount=1.5)[1] > 1.3 * peak
    assert late_and_all(stiffness=10.0)[1] < 0.6 * peak and late_and_all(damping=0.2)[0] > 2 * late
    root, tip = (late_and_all(replace(HAIR[0], stiffness=along))[1] for along in ((10.0, 0.0), (0.0, 10.0)))
    assert max(root, tip) < 0.9 * peak and abs(root - tip) > 0.05 * peak


def test_a_teleport_changes_nothing_and_no_violence_stretches_a_bone():
    plain = animate(DOLL, 1.5, 30, sidestep)
    jumping = animate(
        DOLL, 1.5, 30, lambda time: {"travel": np.add(sidestep(time)["travel"], (0, 50 * (time > 0.9), 0))}
    )
    expected, found = (swing(clip, sway(clip, HAIR)) for clip in (plain, jumping))
    assert np.abs(found - expected).max() < 0.05 * np.abs(expected).max()

    noise = np.random.default_rng(0).normal
    moves = (
        lambda time: {0: (0, 0, 4 * np.pi * min(time, 1))},
        lambda time: {0: noise(size=3), "travel": noise(size=3)} if time < 1 else {},
    )
    for clip in (animate(DOLL, 3, 24, move) for move in moves):
        result = sway(clip)
        lengths = [
            np.linalg.norm(each - each[:, DOLL.skeleton.parents], axis=-1)[:, 1:]
            for each in map(DOLL.joints, (clip, result.clip))
        ]
        assert np.abs(lengths[0] - lengths[1]).max() < 1e-6
        assert np.abs(np.linalg.det(result.clip.transforms) - 1).max() < 1e-4
        assert np.abs(skin_of(DOLL, result.clip) - skin_of(DOLL, clip))[-1, PARTS == 2].max() < 0.01
        assert depths(replace(clip, transforms=result.clip.transforms[-1:]), 1).max() < 0.01


@pytest.mark.parametrize(("move", "seconds"), [(run, 1.4), (kick, 2.5)])
def test_legs_stay_in_the_skirt(move, seconds):
    clip = animate(DOLL, seconds, 30, move)
    result = sway(clip)
    assert depths(result.clip, 2).max() < 0.01 < 0.03 < depths(sway(clip, settings=FREE).clip, 2).max()
    if move is kick:
        assert np.abs(skin_of(DOLL, result.clip)[-1] - DOLL.vertices).max() < 0.01


def test_the_notes_name_a_leg_through_the_skirt_and_a_hand_behind_it_but_not_one_that_rests_on_it():
    names = DOLL.skeleton.names

    def unswayed(move):
        clip = animate(DOLL, 0.1, 30, lambda _: move)
        overlaps = finish(find_overlaps(finish(play_sway(DOLL, clip, CHAINS)).rig, clip))
        return overlaps.notes(names, only_springs=False), overlaps.figures()["colliding_share"]

    (leg,), (hand,) = unswayed(kick(0.25))[0], unswayed({BONES["upper_arm.L"]: (0, 1.6, 0)})[0]
    assert f"in the body on 100% of the frames, mostly at {names[BONES['thigh.L']]!r}" in leg
    assert f"lost in cloth on 100% of the frames, mostly at {names[BONES['hand.L']]!r}" in hand
    assert unswayed({BONES["upper_arm.L"]: (0, 1.47, 0)}) == ([], 1.0)


def test_a_clip_may_start_with_a_leg_raised_and_comes_to_rest_there():
    clip = animate(DOLL, 2, 30, lambda _: kick(0.3))
    skin = skin_of(DOLL, (result := sway(clip)).clip)
    knee = DOLL.joints(clip)[0, BONES["shin.L"]]
    over = (PARTS == 2) & (np.linalg.norm((skin[0] - 0.6 * knee - [0.04, 0, 0.37])[:, :2], axis=1) < 0.05)
    assert skin[0, over, 2].min() > knee[2] and depths(result.clip, 2).max() < 0.01
    assert np.abs(np.diff(skin[-15:], axis=0)).max() < 5e-4


def test_hair_stays_out_of_the_back_the_floor_and_the_set():
    bowing = animate(DOLL, 1.5, 30, lambda time: {BONES["spine0"]: (0.9 * smoothstep(0, 0.5, time), 0, 0)})
    assert depths(sway(bowing, HAIR).clip, 1).max() < 0.01 < 0.02 < depths(sway(bowing, HAIR, FREE).clip, 1).max()

    lying = animate(DOLL, 1.5, 30, lambda time: {0: (-1.5 * smoothstep(0, 0.8, time), 0, 0)})
    table = Obstacle(
        "Table",
        np.array([[0, 1, 2], [0, 2, 3]]),
        np.array([[[-1, 0.15, 0.8], [1, 0.15, 0.8], [1, 2, 0.8], [-1, 2, 0.8]]]),
    )
    lowest = [
        skin_of(DOLL, sway(lying, HAIR, world=world).clip)[:, PARTS == 1, 2].min()
        for world in (None, SwayWorld(floor=0.8), SwayWorld([table]))
    ]
    assert lowest[0] < 0.6 and lowest[1:] == pytest.approx([0.8, 0.8], abs=0.01)


@pytest.mark.parametrize(("speed", "repeats"), [(0.0, True), (3.0, True), (3.0, False)])
def test_a_cycle_has_no_jump_in_place_or_speed(speed, repeats):
    clip = animate(DOLL, 0.7 - (not repeats) / 30, 30, lambda time: run(time, speed))
    result = sway(clip)
    offsets = (skin_of(DOLL, result.clip) - skin_of(DOLL, clip))[:, PARTS > 0]
    assert result.is_loop and (not repeats or np.abs(offsets[-1] - offsets[0]).max() < 1e-6)
    kicks = np.abs(np.diff(np.tile(offsets[:21], (2, 1, 1, 1)).reshape(42, -1), 2, axis=0)).max(1)
    assert kicks[19:21].max() <= kicks[:19].max()


def test_no_floor_stays_behind_when_the_body_goes_down():
    clip = animate(DOLL, 3, 30, lambda time: {"travel": (0, 0, -smoothstep(1.8, 2.8, time))})
    assert sway(clip).figures["largest_swing_deg"] < 25


def test_hair_falls_from_a_character_whose_object_is_laid_down():
    clip = animate(DOLL, 0.1, 30, lambda _: {0: (0, np.pi / 2, 0)})
    assert swing(clip, sway(clip, HAIR, world=SwayWorld(placement=clip.transforms[0, 0], floor=0.0)))[0, 2] < -0.25


def test_a_rough_cycle_loops_and_part_of_one_does_not():
    def rough(time):
        return run(time) | {BONES["head"]: (0.3 * time, 0, 0)}

    assert [sway(animate(DOLL, seconds, 30, rough), HAIR, FREE).is_loop for seconds in (0.7, 0.5)] == [True, False]


def test_wind_blows_along_its_axis():
    still, placement = animate(DOLL, 0.2, 30, lambda _: {}), np.eye(4)[None][:, [2, 1, 0, 3]]
    offset = swing(still, sway(still, world=SwayWorld(fields=[ForceField("WIND", placement, np.array([4.0]))])))[-1]
    assert offset[0] > 0.08 and abs(offset[1]) < 0.03


@pytest.mark.parametrize(("settings", "tolerance"), [(FREE, 1e-4), (None, 0.03)])
def test_any_scale_and_any_way_up_sways_alike(settings, tolerance):
    clip, to_rest = animate(DOLL, 1, 30, sidestep), np.diag([100.0, 100, -100, 1])[:, [0, 2, 1, 3]]
    skeleton = replace(DOLL.skeleton, rest=to_rest @ DOLL.skeleton.rest)
    other, placement = (
        replace(DOLL, skeleton=skeleton, vertices=transform_points(to_rest, DOLL.vertices)),
        np.diag([100.0, 100, 100, 1]) @ np.linalg.inv(to_rest),
    )
    moved = replace(clip, transforms=placement @ to_rest @ clip.transforms @ np.linalg.inv(to_rest))
    found = skin_of(other, sway(moved, CHAINS, settings, SwayWorld(placement=placement), other).clip) / 100
    assert np.abs(found - skin_of(DOLL, sway(clip, CHAINS, settings).clip)).max() < tolerance


def test_playing_in_any_order_equals_the_bake_and_a_follower_settles():
    clip = animate(DOLL, 1, 30, sidestep)
    player, baked = finish(play_sway(DOLL, clip, CHAINS)), sway(clip).clip.transforms
    for frame in (7, 3, 30, 12):
        assert np.allclose(player.pose(frame), baked[frame], atol=1e-12)
    follower = player.follower(12)
    offsets = [np.abs(follower.advance(clip.transforms[12], 1 / 25) - clip.transforms[12]).max() for _ in range(70)]
    assert offsets[0] > 0.05 and offsets[-1] < 0.01


def test_bones_without_skin_sway_and_bad_chains_are_refused():
    clip = animate(DOLL, 1, 30, sidestep)
    assert sway(clip, HAIR, character=Character.bare("Bones", DOLL.skeleton)).figures["largest_swing_deg"] > 5
    assert np.array_equal(sway(clip, []).clip.transforms, clip.transforms)
    for chains, cause in (
        ([Chain(("tail",))], "no bone"),
        (HAIR * 2, "two chains"),
        ([Chain(("hair1", "hair0"))], "hang"),
    ):
        with pytest.raises(SuppleError, match=cause):
            sway(clip, chains)


@pytest.mark.parametrize("count", [0, 1, 203])
def test_the_nearest_sphere_is_that_of_least_power_even_far_from_the_origin(count):
    random = np.random.default_rng(0)
    (points, centres), radii = (1e5 + random.random((each, 3)) for each in (count, 37)), 0.2 * random.random(37)
    colliders = Colliders(replace(Spheres.none(1, 1.0), radii=radii), 1.0, None, None, None)
    powers = np.square(points[:, None] - centres).sum(2) - np.square(radii + MARGIN)
    assert colliders.nearest(points, centres).tolist() == powers.argmin(1).tolist()
