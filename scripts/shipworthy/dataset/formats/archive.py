"""The zip format of `torch.save`: one pickle, and one stored record for each storage."""

import struct
import zipfile
from typing import BinaryIO

from shipworthy.dataset.formats.batch import Batch, samples_of
from shipworthy.dataset.formats.reader import Reader
from shipworthy.dataset.formats.screen import pickle_length
from shipworthy.dataset.formats.tensors import DTYPES, DType, Storage, Unreadable
from shipworthy.dataset.formats.unpickler import MAX_PICKLE_BYTES, TOO_LARGE, load

MAGIC = b"PK\3\4"
END_MAGIC, END_BYTES = b"PK\5\6", 22
_ENCRYPTED_OR_PATCH = 0x61


def read_archive(file: BinaryIO) -> Batch:
    reader = Reader(file.fileno())
    records = _records(file, reader)
    if "data.pkl" not in records or not records.keys() & {"version", ".data/version"}:
        raise Unreadable("is a zip file, but not one that torch.save wrote.")
    # After `set_crc32_options(False)`, torch writes 0 for every checksum.
    summed = any(record.CRC for record in records.values())

    def storage_of(record: zipfile.ZipInfo, dtype: DType) -> Storage:
        storage = Storage(dtype, record.file_size)
        storage.header = record.header_offset
        storage.saved_crc = record.CRC if summed else None
        return storage

    def content(name: str) -> bytes:
        storage = storage_of(records.pop(name), DTYPES["uint8"])
        if storage.size > MAX_PICKLE_BYTES:
            raise Unreadable(TOO_LARGE)
        data = reader.read(storage, 0, storage.size)
        if not reader.intact(storage):
            raise Unreadable(f"is damaged: its record {name[:50]!r} fails its CRC checksum.")
        return bytes(data)

    def locate(key: str, dtype: DType, size: int) -> Storage:
        # Popped, so that a record's memory is freed as that of its storage is taken.
        record = records.pop(f"data/{key}", None)
        if record is None or record.file_size != size:
            raise ValueError(f"the storage {key[:50]!r} is missing or of the wrong size")
        return storage_of(record, dtype)

    pickled = content("data.pkl")
    for name in [name for name in records if not name.startswith("data/")]:
        if content(name) != b"little" and name == "byteorder":
            raise Unreadable("was saved on a big-endian machine: load and save it again here.")
    try:
        if pickle_length(pickled) != len(pickled):
            raise ValueError("its pickle does not end where its record does")
    except ValueError as error:
        raise Unreadable(f"is damaged: {error}.") from error
    saved, storages = load(pickled, locate)
    format_name = "zip" if summed else "zip without checksums"
    return Batch(samples_of(saved), reader, format_name, storages.values())


def _records(file: BinaryIO, reader: Reader) -> dict[str, zipfile.ZipInfo]:
    """The records by their name below the archive's one folder."""
    try:
        with zipfile.ZipFile(file) as archive:
            listed, comment = archive.infolist(), archive.comment
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError, struct.error) as error:
        raise Unreadable(
            "is truncated or damaged, as its zip directory cannot be read: copy it again."
        ) from error
    # zipfile would read the last of several archives, and torch the first.
    if (
        min((record.header_offset for record in listed), default=0) != 0
        or reader.at(reader.size - END_BYTES - len(comment), 4) != END_MAGIC
    ):
        raise Unreadable(
            "is not exactly one zip archive, as after saving twice to one file, which loses "
            "samples: save each batch to a file of its own."
        )
    folder = listed[0].filename.partition("/")[0] + "/" if listed else ""
    records = {}
    for record in listed:
        if record.compress_type != zipfile.ZIP_STORED or record.flag_bits & _ENCRYPTED_OR_PATCH:
            raise Unreadable(
                "is a compressed or encrypted zip file, which torch.save never writes: "
                "unpack it, or load and save it again."
            )
        if record.filename.startswith(folder) and record.compress_size == record.file_size:
            records[record.filename[len(folder) :]] = record
    if len(records) < len(listed) or sum(record.file_size for record in listed) > reader.size:
        raise Unreadable("is damaged or not from torch.save: its zip records do not add up.")
    return records
