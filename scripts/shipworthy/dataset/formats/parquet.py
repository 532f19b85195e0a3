"""Parquet with a row per sample. Lists of numbers stand for tensors, and null for absence."""

from collections.abc import Collection, Iterator
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from shipworthy.dataset.formats.batch import Batch
from shipworthy.dataset.formats.reader import Reader
from shipworthy.dataset.formats.tensors import Irregular, Unreadable, from_numpy

BATCH_VALUES = 2**20
MAX_ROW_VALUES = 2**27
MAX_BATCH_ROWS = 1024
MAX_NAMES_KEPT = 50


def read_rows(file: BinaryIO, columns: Collection[str] | None) -> Iterator[Batch]:
    """Of the named columns, those that the table has. None stands for all."""
    try:
        table = pq.ParquetFile(
            file, buffer_size=2**20, pre_buffer=False, page_checksum_verification=True
        )
        names = [name for name in table.schema_arrow.names if columns is None or name in columns]
        if len(set(names)) < len(names):
            raise Unreadable("has two columns of one name.")
        # Named, so that a missing field can be told its nearest spelling.
        unread: dict[str, Any] = dict.fromkeys(table.schema_arrow.names[:MAX_NAMES_KEPT])
        done = 0
        for group in range(table.num_row_groups):
            size = _batch_rows(table.metadata.row_group(group))
            for rows in table.iter_batches(size, [group], names, use_threads=False):
                samples = [dict(unread) for _ in range(rows.num_rows)]
                for name in names:
                    for sample, cell in zip(samples, _cells(rows.column(name)), strict=True):
                        sample[name] = cell
                done += rows.num_rows
                later = max(table.metadata.num_rows - done, 0)
                yield Batch(samples, Reader(), "parquet", (), done / (done + later or 1), later)
        if done != table.metadata.num_rows:
            raise Unreadable(f"is damaged: it has {done} of its {table.metadata.num_rows} rows.")
    except (pa.ArrowException, OSError, ValueError) as error:
        detail = str(error).strip().split("\n")[0].split(". ")[0].rstrip(".")
        raise Unreadable(f"is a truncated or damaged Parquet file ({detail[:200]}).") from error


def _batch_rows(group: pq.RowGroupMetaData) -> int:
    values = sum(group.column(i).num_values for i in range(group.num_columns))
    per_row = max(values // max(group.num_rows, 1), 1)
    if per_row > MAX_ROW_VALUES:
        raise Unreadable(f"has rows of over {MAX_ROW_VALUES:,} values: cut the samples shorter.")
    return int(min(max(BATCH_VALUES // per_row, 1), MAX_BATCH_ROWS))


def _is_list(array: pa.Array) -> bool:
    return isinstance(array, pa.ListArray | pa.LargeListArray | pa.FixedSizeListArray)


def _cells(column: pa.Array) -> list[Any]:
    cell_shape = None
    if isinstance(column, pa.ExtensionArray):
        if isinstance(column, pa.FixedShapeTensorArray):
            order = column.type.permutation or []
            cell_shape = tuple(column.type.shape) if order == sorted(order) else None
        column = column.storage
    # For each depth of list: where each list's items begin, counted within the next depth.
    levels: list[NDArray[np.int64]] = []
    values = column
    while _is_list(values):
        lengths = pc.list_value_length(values).fill_null(0).to_numpy()
        levels.append(np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))
        values = values.flatten()
    if not levels or not (pa.types.is_floating(values.type) or pa.types.is_integer(values.type)):
        return list(column.to_pylist(maps_as_pydicts="lossy"))
    nulls = values.is_null().to_numpy(zero_copy_only=False) if values.null_count else None
    # pandas stores NaN as null, so among floats null is NaN again.
    if nulls is not None and pa.types.is_integer(values.type):
        values = values.fill_null(0)
    else:
        nulls = None
    numbers = values.to_numpy(zero_copy_only=False)
    return [
        _tensor(column, row, levels, numbers, nulls, cell_shape) if present else None
        for row, present in enumerate(column.is_valid().to_pylist())
    ]


def _tensor(
    column: pa.Array,
    row: int,
    levels: list[NDArray[np.int64]],
    numbers: NDArray[Any],
    nulls: NDArray[np.bool_] | None,
    cell_shape: tuple[int, ...] | None,
) -> object:
    start, stop = int(levels[0][row]), int(levels[0][row + 1])
    shape = [stop - start]
    for starts in levels[1:]:
        lengths = np.diff(starts[start : stop + 1])
        if len(uneven := np.flatnonzero(lengths != lengths[:1])):
            first, other = lengths[0], lengths[uneven[0]]
            found = f"lists of uneven length: {first} at [0], {other} at [{uneven[0]}]"
            return Irregular(found, column[row])
        shape.append(int(lengths[0]) if len(lengths) else 0)
        start, stop = int(starts[start]), int(starts[stop])
    if nulls is not None and nulls[start:stop].any():
        return Irregular(f"a list with a null at [{nulls[start:stop].argmax()}]", column[row])
    return from_numpy(numbers[start:stop].reshape(cell_shape or shape))
