"""Resizing and resampling of images."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from shipworthy.coreml.executor.ops.registry import Unsupported, choose, op


def _sample_points(old: int, new: int, sampling_mode: str) -> Tensor:
    """Where on the old axis each new pixel lies."""
    steps = torch.arange(new, dtype=torch.float64)
    corners = steps * (old - 1) / max(1, new - 1)
    points = {
        "default": steps * old / new,
        "strict_align_corners": corners,
        "align_corners": corners if new > 1 else steps + (old - 1) / 2,
        "offset_corners": (steps + 0.5) * max(1, old - 1) / new,
        "unalign_corners": (steps + 0.5) * old / new - 0.5,
    }
    return choose("sampling_mode", sampling_mode, points).clamp(0, old - 1)


def _linear(x: Tensor, sizes: list[int], sampling_mode: str) -> Tensor:
    for axis, size in enumerate(sizes, x.ndim - len(sizes)):
        points = _sample_points(x.shape[axis], size, sampling_mode)
        below, above = (x.index_select(axis, each.long()) for each in (points, points.ceil()))
        x = below.lerp(above, points.frac().float().reshape(-1, *[1] * (x.ndim - axis - 1)))
    return x


def _nearest(x: Tensor, sizes: list[int], *, from_corner: bool) -> Tensor:
    for axis, size in enumerate(sizes, x.ndim - len(sizes)):
        old = x.shape[axis]
        steps = torch.arange(size)
        index = steps * old // size if from_corner else (2 * steps + 1) * old // (2 * size)
        x = x.index_select(axis, index)
    return x


def _scaled(x: Tensor, height: float, width: float) -> list[int]:
    factors = zip(x.shape[-2:], (height, width), strict=True)
    return [math.floor(np.float32(size) * np.float32(factor)) for size, factor in factors]


@op(exact=True)
def upsample_nearest_neighbor(
    x: Tensor, scale_factor_height: float = 1, scale_factor_width: float = 1
) -> Tensor:
    return _nearest(x, _scaled(x, scale_factor_height, scale_factor_width), from_corner=True)


@op(exact=True)
def resize_nearest_neighbor(x: Tensor, target_size_height: int, target_size_width: int) -> Tensor:
    return _nearest(x, [target_size_height, target_size_width], from_corner=False)


@op()
def upsample_bilinear(
    x: Tensor,
    scale_factor_height: float = 1,
    scale_factor_width: float = 1,
    align_corners: bool = True,
    half_pixel_centers: bool | None = None,
) -> Tensor:
    if align_corners and half_pixel_centers:
        raise Unsupported("both align_corners and half_pixel_centers")
    unaligned = "default" if half_pixel_centers is False else "unalign_corners"
    sizes = _scaled(x, scale_factor_height, scale_factor_width)
    return _linear(x, sizes, "strict_align_corners" if align_corners else unaligned)


@op()
def resize_bilinear(
    x: Tensor,
    target_size_height: int = 1,
    target_size_width: int = 1,
    sampling_mode: str = "DEFAULT",
) -> Tensor:
    return _linear(x, [target_size_height, target_size_width], sampling_mode)


@op()
def resize(
    x: Tensor,
    shape: list[int],
    resized_dims: int,
    interpolation_mode: str = "LINEAR",
    sampling_mode: str = "DEFAULT",
) -> Tensor:
    sizes = [shape[axis] or x.shape[axis] for axis in range(-resized_dims, 0)]
    modes = {"linear": True, "nearest_neighbor": False}
    if choose("interpolation_mode", interpolation_mode, modes):
        return _linear(x, sizes, sampling_mode)
    if sampling_mode != "DEFAULT":
        raise Unsupported(f"nearest-neighbour sampling and sampling_mode={sampling_mode}")
    return _nearest(x, sizes, from_corner=False)


@op()
def resample(
    x: Tensor,
    coordinates: Tensor,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
) -> Tensor:
    sizes = torch.tensor([x.shape[3], x.shape[2]], dtype=torch.float64)
    points = coordinates.double()
    if coordinates_mode != "unnormalized":
        starts = {"normalized_minus_one_to_one": -1, "normalized_zero_to_one": 0}
        start = choose("coordinates_mode", coordinates_mode, starts)
        unit = (points - start) / (1 - start)
        points = unit * (sizes - 1) if align_corners else unit * sizes - 0.5
    # PyTorch mirrors about the edge pixels' centres when corners are aligned, else their edges.
    centres = {"constant": False, "border": False, "symmetric": False, "reflection": True}
    aligned = choose("padding_mode", padding_mode, centres)
    padding = {"constant": "zeros", "border": "border"}.get(padding_mode, "reflection")
    sampling = choose(
        "sampling_mode", sampling_mode, {"bilinear": "bilinear", "nearest": "nearest"}
    )
    unit = points / (sizes - 1).clamp(min=1) if aligned else (points + 0.5) / sizes
    outside = padding_value if padding_mode == "constant" else 0.0
    shifted = x.double() - outside
    return functional.grid_sample(shifted, 2 * unit - 1, sampling, padding, aligned) + outside


@op()
def affine(
    x: Tensor,
    transform_matrix: Tensor,
    output_height: int,
    output_width: int,
    sampling_mode: str,
    padding_mode: str,
    padding_value: float,
    coordinates_mode: str,
    align_corners: bool,
) -> Tensor:
    if coordinates_mode != "normalized_minus_one_to_one":
        raise Unsupported(f"coordinates_mode={coordinates_mode}")
    matrices = transform_matrix.reshape(-1, 2, 3).expand(len(x), 2, 3)
    grid = functional.affine_grid(matrices, [len(x), 1, output_height, output_width], align_corners)
    return resample(
        x, grid, sampling_mode, padding_mode, padding_value, coordinates_mode, align_corners
    )
