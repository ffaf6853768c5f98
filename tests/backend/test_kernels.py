import ctypes
import mmap
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from supple.core.kernels import Kernel, in_parallel
from supple.core.kernels.compiling import Compiler

within, placed, last_row = (Kernel(__file__, name) for name in ("within", "placed", "last_row"))
TOO_MUCH = 2**60  # bytes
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


def test_a_kernel_that_cannot_get_memory_says_so_and_works_again():
    with pytest.raises(MemoryError, match="last_row"):
        last_row([5, 0, 300, TOO_MUCH])
    assert last_row([5, 3]).tolist() == [1, 1, 1]


def test_a_thread_that_cannot_get_memory_leaves_the_others_theirs(monkeypatch):
    def length_of(last):
        try:
            return int(last_row([*[100] * 5000, last]).sum())
        except MemoryError:
            return None

    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    lengths = [7, TOO_MUCH] * 40
    parts = in_parallel(lambda some: list(map(length_of, lengths[some])), len(lengths))
    assert [length for part in parts for length in part] == [7, None] * 40


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_kernel_that_cannot_get_memory_frees_what_it_held():
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    last_row([1])
    before, row = resident(), 50_000_000
    with pytest.raises(MemoryError):
        last_row([row, row, TOO_MUCH])
    assert resident() - before < row / 2


@pytest.mark.skipif(sys.platform != "linux", reason="only there does the host's symbol come first")
def test_no_host_can_replace_a_kernels_allocator():
    library = ctypes.CDLL(str(Compiler().compile(Path(__file__).with_suffix(".cpp"))))
    assert hasattr(library, "call_last_row") and not hasattr(library, "_Znwm")  # operator new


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
