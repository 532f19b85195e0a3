import coremltools as ct
import numpy as np
import pytest
import torch
from coremltools.converters.mil import Builder as mb

from shipworthy.coreml.executor import attention
from tests.coreml.executor.packages import build, normal

# As many keys as queries and features, so that a cut along the wrong axis still has a shape to run.
SIZE = 10
ARRAYS = {name: normal(1, 2, SIZE, SIZE, seed=seed) for seed, name in enumerate("qkv")}
MASK = normal(SIZE, SIZE, seed=5)


@pytest.fixture(autouse=True)
def bands(monkeypatch):
    """Small bands, and the number of times that they were cut."""
    monkeypatch.setattr(attention, "MIN_SCORES", 1)
    monkeypatch.setattr(attention, "BAND", 4)
    merged, merge = [], attention._merge
    monkeypatch.setattr(attention, "_merge", lambda *given: merged.append(1) or merge(*given))
    return merged


def weights(q, k, mask=MASK, axis=-1, **flags):
    scores = mb.matmul(x=q, y=k, transpose_y=True, **flags)
    return mb.softmax(x=mb.add(x=mb.mul(x=scores, y=0.5), y=mask), axis=axis)


def also_returns_weights(q, k, v):
    shared = weights(q, k)
    return mb.matmul(x=shared, y=v), shared


@pytest.mark.parametrize(
    ("function", "is_split"),
    [
        (lambda q, k, v: mb.matmul(x=weights(q, k), y=v), True),
        (lambda q, k, v: mb.matmul(x=weights(q, q, MASK[0]), y=q), True),
        (lambda q, k, v: mb.matmul(x=weights(q, k, MASK[:1]), y=v, transpose_y=True), True),
        (lambda q, k, v: mb.scaled_dot_product_attention(query=q, key=k, value=v), True),
        (lambda q, k, v: mb.matmul(x=weights(q, k, axis=-2), y=v), False),
        (lambda q, k, v: mb.matmul(x=weights(q, k, transpose_x=True), y=v), False),
        (lambda q, k, v: mb.matmul(x=weights(q, k), y=v, transpose_x=True), False),
        (lambda q, k, v: mb.matmul(x=v, y=weights(q, k)), False),
        (also_returns_weights, False),
    ],
)
def test_bands_are_cut_only_where_rows_are_independent(function, is_split, bands, tmp_path):
    program = build(function, ARRAYS, tmp_path, ct.target.iOS18)

    op_by_op = program.predict(ARRAYS, observe=lambda op, results: None)

    assert bool(bands) == is_split
    for name, value in program.predict(ARRAYS).items():
        np.testing.assert_allclose(value, op_by_op[name], atol=1e-5)


def test_masked_attention_in_bands_matches_pytorch(tmp_path):
    allowed = np.tril(np.ones((SIZE, SIZE), bool))

    def function(q, k, v):
        return mb.scaled_dot_product_attention(query=q, key=k, value=v, attn_mask=allowed)

    (found,) = build(function, ARRAYS, tmp_path, ct.target.iOS18).predict(ARRAYS).values()

    tensors = map(torch.from_numpy, ARRAYS.values())
    expected = torch.nn.functional.scaled_dot_product_attention(*tensors, is_causal=True)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_scores_that_overflow_in_a_band_still_give_nan(bands, tmp_path):
    large = {name: (array * 200).astype(np.float16) for name, array in ARRAYS.items()}

    def function(q, k, v):
        return mb.matmul(x=mb.softmax(x=mb.matmul(x=q, y=k)), y=v)

    program = build(function, large, tmp_path)

    assert bands
    assert np.isnan(*program.predict(large).values()).any()
    assert np.isfinite(*program.predict(large, rounding=False).values()).all()
