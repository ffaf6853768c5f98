import numpy as np

from supple import ShapeKeys, finish
from supple.baking.sharing import energy, share_keys


def offsets(clip):
    return clip.values @ clip.offsets.reshape(len(clip.offsets), 120)


def test_shared_keys_are_as_good_as_a_decomposition_of_all_frames_at_once():
    random = np.random.default_rng(0)
    shapes = random.normal(size=(30, 120)) * 0.8 ** np.arange(30)[:, None]
    clips = [
        ShapeKeys(
            (random.normal(size=(count, 30)) @ shapes).reshape(count, 40, 3).astype(np.float32),
            random.normal(size=(20, count)),
        )
        for count in (5, 0, 8, 3, 6, 7)
    ]
    shared = finish(share_keys(clips.__getitem__, len(clips), 6))
    fits = [shared.fit(clip) for clip in clips]
    for clip, (values, missed) in zip(clips, fits, strict=True):
        assert np.isclose(
            missed, np.square(offsets(clip) - offsets(ShapeKeys(shared.offsets, values))).sum(), rtol=1e-3
        )
    singular = np.linalg.svd(np.vstack([offsets(clip) for clip in clips]), compute_uv=False)
    assert np.isclose(sum(map(energy, clips)), np.square(singular).sum(), rtol=1e-4)
    assert sum(missed for _, missed in fits) < 1.02 * np.square(singular[6:]).sum()
    assert np.allclose(np.abs(np.vstack([values for values, _ in fits])).max(0), 1, atol=1e-3)
