from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pytest

from supple.core.kernels import Kernel, in_parallel
from supple.core.kernels.compiling import Compiler

within, placed = Kernel(__file__, "within"), Kernel(__file__, "placed")
POINTS = np.random.default_rng(0).normal(size=(4, 50, 3))


class Slab(NamedTuple):
    normal: tuple
    low: float
    high: float


SLAB = Slab((0, 0, 1), -0.5, 1)


@dataclass
class Scene:
    points: np.ndarray
    slab: Slab = SLAB
    inverted: bool = False


@pytest.mark.parametrize("points", [POINTS, POINTS[::2, ::-3], POINTS[:, :0], POINTS[:0]])
def test_a_kernel_takes_structs_of_any_arrays_and_returns_several_results(points):
    counts = np.zeros(len(points), np.int32)
    found, frames, total = within(Scene(points), counts)
    inside = (points[..., 2] > -0.5) & (points[..., 2] < 1)
    assert np.array_equal(found, points[inside].astype(np.float32))
    assert np.array_equal(frames, inside.nonzero()[0])
    assert np.array_equal(counts, inside.sum(1))
    assert total == pytest.approx(points[inside][:, 2].sum(), abs=1e-4)


def test_matrices_are_laid_out_as_numpys():
    first, second = np.random.default_rng(1).normal(size=(2, 4, 4))
    expected = (np.c_[POINTS[0], np.ones(50)] @ (second @ first).T)[:, :3]
    assert np.allclose(placed(first, second, POINTS[0]), expected[expected[:, 0].argsort()])


@pytest.mark.parametrize(
    ("points", "counts"),
    [
        (POINTS[0], np.zeros(4, np.int32)),
        (POINTS[..., :2], np.zeros(4, np.int32)),
        (POINTS, np.zeros(4, np.int64)),
        (POINTS, np.zeros(8, np.int32)[::2]),
    ],
)
def test_an_array_that_does_not_fit_never_reaches_the_kernel(points, counts):
    with pytest.raises(TypeError, match="within"):
        within(Scene(points), counts)


def test_kernels_share_their_first_arguments_only_if_they_declare_them_alike():
    counts, scene = np.zeros(len(POINTS), np.int32), Scene(POINTS)
    for call in Kernel.all_given([within, Kernel(__file__, "within")], scene):
        assert np.array_equal(call(counts)[0], within(scene, counts)[0])
    with pytest.raises(TypeError, match="different parameters"):
        Kernel.all_given([within, placed], scene)


@pytest.mark.parametrize(("threads", "count"), [(1, 5), (2, 0), (2, 1), (3, 100), ("2,1", 9), ("auto", 9)])
def test_threads_share_all_the_work_in_order(monkeypatch, threads, count):
    monkeypatch.setenv("OMP_NUM_THREADS", str(threads))
    assert np.concatenate(in_parallel(np.arange(count).__getitem__, count)).tolist() == list(range(count))


def test_a_changed_source_names_another_library(tmp_path):
    source = tmp_path / "kernel.cpp"
    names = set()
    for text in ("int a;", "int b;"):
        source.write_text(text)
        names |= {Compiler().library(source), Compiler("win32", "AMD64").library(source)}
    assert len(names) == 4


@pytest.mark.slow
@pytest.mark.parametrize(("system", "machine", "magic"), [("win32", "AMD64", b"MZ"), ("darwin", "arm64", b"\xcf\xfa")])
def test_every_kernel_compiles_for_the_other_platforms(system, machine, magic):
    assert {library.read_bytes()[:2] for library in Compiler(system, machine).compile_all()} == {magic}
