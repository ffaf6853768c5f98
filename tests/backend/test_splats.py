import gzip

import numpy as np
import pytest
from scipy.spatial.transform import Rotation
from scipy.special import sph_harm_y

from supple import (
    Gaussians,
    Shape,
    SoftBody,
    SoftSettings,
    SuppleError,
    Surroundings,
    deform_gaussians,
    finish,
    read_gaussians,
    simulate_soft_bodies,
)
from supple.io.splats.gaussians import CENTRE, COLOUR, LOG_SCALE, ROTATION
from supple.io.splats.harmonics import harmonics
from supple.io.splats.ply import write_table

from ..props import compressed_ply_bytes, ply_bytes, splat_columns, spz_bytes


def read(tmp_path, data, name="splats.ply"):
    (tmp_path / name).write_bytes(data)
    return read_gaussians(tmp_path / name)


def rotations(gaussians):
    return Rotation.from_quat(gaussians.stacked(ROTATION), scalar_first=True)


def covariances(gaussians):
    axes = rotations(gaussians).as_matrix() * np.exp(gaussians.stacked(LOG_SCALE))[:, None]
    return axes @ axes.swapaxes(1, 2)


@pytest.mark.parametrize("layout", ["ascii", "binary_little_endian", "binary_big_endian"])
@pytest.mark.parametrize("degree", [0, 2, 4])
def test_a_standard_ply_is_read_and_written_whole(tmp_path, layout, degree):
    columns = splat_columns(40, degree)
    gaussians = read(tmp_path, ply_bytes(layout, vertex=columns))
    assert gaussians.degree == degree
    with (tmp_path / "again.ply").open("wb") as file:
        write_table(file, gaussians.columns)
    again = read_gaussians(tmp_path / "again.ply").columns
    assert list(again) == list(columns)
    assert all(again[name].dtype == column.dtype and (again[name] == column).all() for name, column in columns.items())


def test_text_reads_alike_however_it_was_saved(tmp_path):
    columns = splat_columns(5, 0)
    text = b"\xef\xbb\xbf" + ply_bytes("ascii", vertex=columns).replace(b"\n", b" \r\n\r\n").replace(b"float", b"FLOAT")
    assert (read(tmp_path, text).columns["rot_3"] == columns["rot_3"]).all()


@pytest.mark.parametrize("degree", [0, 2])
@pytest.mark.parametrize("version", ["compressed", 1, 2, 3, 4])
def test_packed_formats_are_read_within_their_precision(tmp_path, version, degree):
    if version == 4:
        pytest.importorskip("zstandard")
    given = Gaussians("given", columns := splat_columns(700, degree))
    if version == "compressed":
        found = read(tmp_path, compressed_ply_bytes(columns))
    else:
        found = read(tmp_path, spz_bytes(columns, version), "splats.spz")
    for names, tolerance in (
        (CENTRE, 1e-3),
        (LOG_SCALE, 0.04),
        ((*COLOUR, *given.harmonics), 0.02),
        (("opacity",), 0.06),
    ):
        assert np.abs(found.stacked(names) - given.stacked(names)).max() < tolerance, names
    assert np.quantile((rotations(found) * rotations(given).inv()).magnitude(), 0.8) < 0.04


WHOLE, PACKED = ply_bytes(vertex=splat_columns(50)), spz_bytes(splat_columns(50), 3)
DAMAGED = {
    "cut.ply": (WHOLE[:-30], "promises 50 rows"),
    "cut_text.ply": (ply_bytes("ascii", vertex=splat_columns(50))[:-2000], "promises 50 rows"),
    "cut_header.ply": (WHOLE[:90], "header"),
    "lying.ply": (WHOLE.replace(b"vertex 50", b"vertex 4000000000000"), "promises 4,000,000,000,000"),
    "negative.ply": (WHOLE.replace(b"vertex 50", b"vertex -5"), "header"),
    "empty.ply": (b"", "no PLY"),
    "none.ply": (WHOLE.replace(b"vertex 50", b"vertex 0"), "no Gaussians"),
    "plain.ply": (WHOLE.replace(b"rot_0", b"other"), "no 'rot_0'"),
    "odd.ply": (WHOLE.replace(b"f_rest_8", b"other"), "fits no degree"),
    "chunks.ply": (compressed_ply_bytes(splat_columns(50)).replace(b"min_x", b"other"), "damaged"),
    "cut.spz": (PACKED[:-200], "cut off"),
    "lying.spz": (gzip.compress(gzip.decompress(PACKED)[:500]), "promises 50"),
    "huge.spz": (gzip.compress(b"NGSP\3\0\0\0\xff\xff\xff\xff\3\x0c\0\0"), "over the limit"),
    "newer.spz": (b"NGSP\x09\0\0\0" + bytes(24), "newer"),
    "text.spz": (b"hello", "damaged"),
}


@pytest.mark.parametrize("name", DAMAGED)
def test_a_damaged_file_is_named_with_its_fault(tmp_path, name):
    with pytest.raises(SuppleError, match=DAMAGED[name][1]) as error:
        read(tmp_path, DAMAGED[name][0], name)
    assert name in str(error.value)


def test_harmonics_are_the_real_ones_with_the_condon_shortley_phase():
    x, y, z = (directions := Rotation.random(20, rng=0).apply([0, 0, 1.0])).T
    orders = [(band, order) for band in range(1, 5) for order in range(-band, band + 1)]
    for found, (band, order) in zip(harmonics(directions, 4).T, orders, strict=True):
        value = sph_harm_y(band, abs(order), np.arccos(z), np.arctan2(y, x)) * (2**0.5 if order else 1)
        assert found == pytest.approx(value.imag if order < 0 else value.real)


def test_centres_covariances_and_colour_follow_an_affine_motion():
    gaussians = Gaussians("Block", splat_columns(degree=3))
    placement = np.diag([2.0, 2.0, 2.0, 1.0])
    placement[:3, :3] = placement[:3, :3] @ Rotation.from_euler("x", -90, degrees=True).as_matrix()
    body = SoftBody(Shape("Block", gaussians.stacked(CENTRE) @ placement[:3, :3].T), SoftSettings(handles=3))
    (deformation,) = finish(simulate_soft_bodies([body], 2, Surroundings())).deformations
    turn = Rotation.from_rotvec([2.0, -1.0, 0.7]).as_matrix()
    linear = turn @ np.array([[1.5, 0.3, 0.0], [0.3, 0.7, 0.1], [0.0, 0.1, 1.0]])  # in the Gaussians' own space
    deformation.track[1] = deformation.track[0] @ (placement[:3, :3] @ linear @ np.linalg.inv(placement[:3, :3])).T

    frames = deform_gaussians(gaussians, deformation, placement)
    assert np.abs(covariances(next(frames)) - covariances(gaussians)).max() < 1e-7
    moved, expected = next(frames), linear @ covariances(gaussians) @ linear.T
    assert np.abs(moved.stacked(CENTRE) - gaussians.stacked(CENTRE) @ linear.T).max() < 1e-5
    assert (np.abs(covariances(moved) - expected).max((1, 2)) < 1e-3 * np.abs(expected).max((1, 2))).all()
    views = Rotation.random(9, rng=1).apply([0, 0, 1.0])
    before, after = (each.stacked(each.harmonics).reshape(-1, 15) for each in (gaussians, moved))
    assert np.abs(after @ harmonics(views @ turn.T, 3).T - before @ harmonics(views, 3).T).max() < 2e-3
    assert (moved.columns["label"] == gaussians.columns["label"]).all()


def test_each_frame_of_a_sequence_is_its_own():
    gaussians = Gaussians("Splats", splat_columns(600))
    body = SoftBody(Shape("Splats", gaussians.stacked(CENTRE).astype(float)), SoftSettings(handles=3))
    frames = list(deform_gaussians(gaussians, finish(simulate_soft_bodies([body], 4)).deformations[0]))
    assert (np.diff([frame.columns["z"].mean() for frame in frames]) < 0).all()
