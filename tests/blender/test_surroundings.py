"""Trim, touches, the set and partners, through the panel's operators and the command."""

import bpy
import numpy as np
import pytest
from mathutils import Vector

from supple import Contact, finish
from supple_addon.blender.actions import Assignment, animated_range
from supple_addon.cli.main import main
from supple_addon.files.scenes import save_file
from supple_addon.results.contacts import edited_contacts, missed_note, stored_contacts
from supple_addon.results.records import has_stage
from supple_addon.results.staleness import is_stale
from supple_addon.sample.body import add_actor, add_body
from supple_addon.sample.hop import add_hop
from supple_addon.tools.retarget.jobs import rerun_job, retarget_job

from .dolls import Build
from .scenes import select, skin_points, snapshot


@pytest.fixture
def hero():
    """Without a clip, and with a walker as his source."""
    (build := Build()).start(0.5)
    source, _ = build.doll(name="Source")
    hero, _ = build.doll(walks=False, name="Hero")
    hero.supple_retarget.source = source
    select(hero)
    return hero


def add_platform(height=0.2):
    bpy.ops.mesh.primitive_cube_add(size=1, location=(0, 0, height / 2))
    bpy.context.object.name, bpy.context.object.scale = "Platform", (6, 6, height)
    return bpy.context.object


def lowest(rig):
    return skin_points(rig, range(1, 8))[..., 2].min(1)


def test_a_set_is_stood_on_and_moving_it_makes_the_clip_stale(hero):
    hero.supple_surroundings.set_object = platform = add_platform()
    select(hero)
    bpy.ops.supple.retarget()
    result = Assignment.of(hero).action
    assert lowest(hero) == pytest.approx(0.2, abs=0.003) and not is_stale(result, hero)
    platform.location.x += 1.0
    bpy.context.view_layer.update()
    assert is_stale(result, hero)
    platform.hide_viewport = platform.hide_render = True
    with pytest.raises(RuntimeError, match="'Platform' has no mesh that is shown"):
        bpy.ops.supple.retarget()


def test_trim_takes_those_frames_and_says_when_it_misses(hero):
    settings = hero.supple_retarget
    settings.trim, settings.trim_start, settings.trim_end, settings.contacts = True, 4, 9, False
    bpy.ops.supple.retarget()
    assert animated_range(hero) == (1, 6)
    np.testing.assert_allclose(skin_points(hero, [1, 6]), skin_points(settings.source, [4, 9]), atol=2e-3)
    settings.trim_start, settings.trim_end = 40, 50
    with pytest.raises(RuntimeError, match=r"Trim misses 'Walk': choose from 1 to 13"):
        bpy.ops.supple.retarget()


def test_a_touch_that_is_added_to_the_list_is_held(hero):
    def gap():
        bpy.context.scene.frame_set(3)
        hand, bones = hero.pose.bones["hand.L"].matrix @ Vector((0.1, 0, 0)), hero.pose.bones
        return (hand - (bones["thigh.L"].head * 0.7 + bones["shin.L"].head * 0.3)).length

    bpy.ops.supple.retarget()
    result, before = Assignment.of(hero).action, gap()
    row = result.supple_retargeted.contacts.add()
    row.part, row.on, row.first, row.last = "hand.L", "thigh.L", 1, 5
    assert not finish(retarget_job(hero.supple_retarget.source, hero, "cpu")).notes
    assert Contact("hand.L", 0, 4, "thigh.L") in edited_contacts(result) and gap() < before - 0.05
    hero.supple_retarget.trim = True
    assert "another Trim" in finish(retarget_job(hero.supple_retarget.source, hero, "cpu")).notes[0]


def test_missed_touches_are_named_with_their_frames():
    missed = [
        Contact("hand.L", 3, 3, "head"),
        Contact("hand.R", 1, 2, "trunk", "Partner"),
        Contact("hand.L", 7, 9, "head"),
    ]
    expected = "Touches that could not be kept: hand.L on head at 3, 7-9; hand.R on trunk of 'Partner' at 1-2"
    assert (missed_note(missed), missed_note([])) == ([expected], [])


@pytest.fixture
def couple(hero):
    """The partner's source walks through where the hero's does."""
    build = Build()
    source, (partner, body) = build.doll(name="Other source")[0], build.doll(walks=False, name="Partner")
    source.location.y, partner.location.x, partner.supple_retarget.source = 0.15, 5.0, source
    body.location.x, partner.supple_retarget.trim, partner.supple_retarget.trim_end = 5.0, True, 6
    select(partner, hero)
    bpy.ops.supple.edit_partners(change="ADD")
    return hero, partner


@pytest.mark.parametrize("tool", ["retarget", "polish"])
def test_partners_are_solved_together_from_either(couple, tool):
    hero, partner = couple
    hero.supple_polish.jiggle = partner.supple_polish.jiggle = False
    partner.supple_polish.give = 0.7
    select(partner)
    getattr(bpy.ops.supple, tool)()
    bpy.context.scene.frame_set(6)
    ours, theirs = (rig.matrix_world @ rig.pose.bones["hips"].head for rig in couple)
    assert abs(ours.x - theirs.x) < 0.05 and 0.28 < theirs.y - ours.y < 0.9
    assert all(stored_contacts(Assignment.of(rig).action) for rig in couple)
    assert all(has_stage(Assignment.of(rig).action, "dents") == (tool == "polish") for rig in couple)


def test_a_partner_without_a_source_changes_nothing(couple):
    couple[1].supple_retarget.source = None
    before = snapshot()
    with pytest.raises(RuntimeError, match="The partner 'Partner' has no source"):
        bpy.ops.supple.retarget()
    assert snapshot() == before


def test_the_command_takes_a_partner_a_set_and_a_trim(tmp_path, capsys):
    build, paths = Build(), {name: str(tmp_path / f"{name}.blend") for name in ("first", "second", "hero", "out")}
    for name, x in (("first", 0.0), ("second", 1.5)):
        build.start(0.5)
        build.doll(name=name)[0].location.x = x
        save_file(tmp_path / f"{name}.blend")
    build.start(0.5)
    build.doll(walks=False, name="Hero")
    add_platform()
    save_file(tmp_path / "hero.blend")
    words = ["retarget", paths["first"], paths["hero"], "-o", paths["out"], "--partner", paths["second"], paths["hero"]]
    assert main([*words, "--set", "Stage"]) == 2 and "no object or collection 'Stage'" in capsys.readouterr().err
    assert main([*words, "--set", "Platform", "--trim", "2:9"]) == 0
    bpy.ops.wm.open_mainfile(filepath=paths["out"])
    rigs = [bpy.data.objects[name] for name in ("Hero", "Hero.001")]
    assert [animated_range(rig) for rig in rigs] == [(1, 8)] * 2
    assert np.concatenate(list(map(lowest, rigs))) == pytest.approx(0.2, abs=0.003)
    assert np.subtract(*(skin_points(rig, [3])[0, :, 0].mean() for rig in rigs)) == pytest.approx(-1.5, abs=0.02)
    assert "Platform.001" not in bpy.data.objects

    words[2] = paths["out"]  # the same partner is found again, and the trim is not taken over
    assert main(words) == 0 and animated_range(bpy.data.objects["Hero.001"]) == (1, 13)
    assert sum(obj.type == "ARMATURE" for obj in bpy.context.scene.objects) == 2
    assert main([*words[:5], "--set", ""]) == 0
    assert not bpy.data.objects["Hero"].supple_surroundings.partners
    assert lowest(bpy.data.objects["Hero"]) == pytest.approx(0, abs=0.003)


def test_polish_relaxes_idle_hands_and_running_retarget_again_keeps_them():
    add_hop(source := add_actor())
    rig = add_body()
    rig.supple_retarget.source, rig.supple_retarget.trim, rig.supple_retarget.trim_end = source, True, 4
    rig.supple_polish.untangle = rig.supple_polish.jiggle = False
    select(rig)

    def curl():
        bpy.context.scene.frame_set(2)
        return max(bone.matrix_basis.to_quaternion().angle for bone in rig.pose.bones if "index" in bone.name)

    bpy.ops.supple.polish()
    assert curl() > 0.1
    result = Assignment.of(rig).action
    finish(rerun_job(rig, result, result.supple_stack.stages[1], "cpu"))
    assert curl() > 0.1
    bpy.ops.supple.retarget()
    assert curl() < 0.05
