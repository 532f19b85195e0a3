"""What a model measures on a passage, and the two scores that follow from it."""

import math
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

MAX_LOSS = 100

LOSS = np.dtype(
    [
        ("tokens", np.int64),
        ("scored_tokens", np.int64),
        ("scored_bytes", np.int64),
        ("nats", np.float64),
    ]
)
Losses = NDArray[np.void]


def perplexity(losses: Losses) -> NDArray[np.float64]:
    """NaN where no token was scored, or where the model gave NaN."""
    return np.exp(np.minimum(_ratio(losses["nats"], losses["scored_tokens"]), MAX_LOSS))


def bits_per_byte(losses: Losses) -> NDArray[np.float64]:
    capped = np.minimum(losses["nats"], MAX_LOSS * losses["scored_tokens"])
    return _ratio(capped / math.log(2), losses["scored_bytes"])


def _ratio(sums: NDArray[np.float64], counts: NDArray[np.int64]) -> NDArray[np.float64]:
    ratios = np.full(len(sums), np.nan)
    np.divide(sums, counts, out=ratios, where=counts > 0)
    return ratios


def write_losses(path: Path, keys: pa.Array, losses: Losses) -> None:
    columns = {"key": keys, **{name: losses[name] for name in LOSS.names or ()}}
    pq.write_table(pa.table(columns), path, write_page_checksum=True)


def read_losses(path: Path) -> tuple[pa.ChunkedArray, Losses]:
    with pq.ParquetFile(path, page_checksum_verification=True) as file:
        table = file.read()
    losses = np.zeros(len(table), LOSS)
    for name in LOSS.names or ():
        losses[name] = table[name].to_numpy()
    return table["key"], losses
