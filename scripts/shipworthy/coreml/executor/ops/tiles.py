"""Ops that trade blocks of pixels for channels or batch rows, and back."""

from torch import Tensor
from torch.nn import functional

from shipworthy.coreml.executor.ops.layout import pad_last_axes
from shipworthy.coreml.executor.ops.registry import op


@op(exact=True)
def pixel_shuffle(x: Tensor, upscale_factor: int) -> Tensor:
    return functional.pixel_shuffle(x, upscale_factor)


@op(exact=True)
def pixel_unshuffle(x: Tensor, downscale_factor: int) -> Tensor:
    return functional.pixel_unshuffle(x, downscale_factor)


@op(exact=True)
def depth_to_space(x: Tensor, block_size: int) -> Tensor:
    # As pixel_shuffle, but the place in the block varies slowest along the channels.
    regrouped = x.unflatten(1, (block_size**2, -1)).transpose(1, 2).flatten(1, 2)
    return functional.pixel_shuffle(regrouped, block_size)


@op(exact=True)
def space_to_depth(x: Tensor, block_size: int) -> Tensor:
    stacked: Tensor = functional.pixel_unshuffle(x, block_size).unflatten(1, (-1, block_size**2))
    return stacked.transpose(1, 2).flatten(1, 2)


@op(exact=True)
def space_to_batch(x: Tensor, block_shape: list[int], paddings: list[int]) -> Tensor:
    top, bottom, left, right = paddings
    tall, wide = block_shape
    padded = pad_last_axes(x, [(top, bottom), (left, right)])
    rows, channels, height, width = padded.shape
    cut = padded.reshape(rows, channels, height // tall, tall, width // wide, wide)
    return cut.permute(3, 5, 0, 1, 2, 4).flatten(0, 2)


@op(exact=True)
def batch_to_space(x: Tensor, block_shape: list[int], crops: list[int]) -> Tensor:
    tall, wide = block_shape
    _, channels, height, width = x.shape
    cut = x.reshape(tall, wide, -1, channels, height, width).permute(2, 3, 4, 0, 5, 1)
    return crop(cut.reshape(-1, channels, height * tall, width * wide), crops[:2], crops[2:])


@op(exact=True)
def crop(x: Tensor, crop_height: list[int], crop_width: list[int]) -> Tensor:
    return pad_last_axes(x, [(-before, -after) for before, after in (crop_height, crop_width)])
