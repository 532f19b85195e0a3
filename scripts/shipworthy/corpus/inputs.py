"""Which files a corpus's `path` stands for, and what their names say about their format."""

import glob
from dataclasses import dataclass
from pathlib import Path

from shipworthy.core.errors import CannotCheck
from shipworthy.core.files import files_under

KINDS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "text",
    ".text": "text",
}
COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
COMPRESSION_RATIO = 3
# What dataset folders hold beside their rows.
_NOT_ROWS = frozenset(
    {"dataset_info", "dataset_infos", "dataset_dict", "state", "readme", "license", "licence"}
)


@dataclass(frozen=True)
class InputFile:
    """A file of rows. Its `name` is relative to the corpus, so that results name no machine."""

    path: Path
    name: str

    @property
    def compression(self) -> str:
        suffix = self.path.suffix.lower()
        return suffix if suffix in COMPRESSIONS else ""

    @property
    def suffix(self) -> str:
        """The suffix that names the format: `.jsonl` in `rows.jsonl.gz`."""
        return Path(self.path.name.lower().removesuffix(self.compression)).suffix

    @property
    def kind(self) -> str | None:
        return KINDS.get(self.suffix)


def matches(path: str) -> list[str]:
    """The files and folders that a glob matches, or the path itself."""
    if Path(path).exists() or not glob.has_magic(path):
        return [path]
    return sorted(glob.glob(path, recursive=True)) or [path]


def text_megabytes(path: str) -> float:
    """About how much text there is, from file sizes alone."""
    packed = ("parquet",)
    sizes = (
        file.path.stat().st_size
        * (COMPRESSION_RATIO if file.compression or file.kind in packed else 1)
        for file in _all_files(path)
        if file.kind
    )
    return sum(sizes) / 2**20


def find_files(path: str) -> tuple[list[InputFile], list[str]]:
    """The files of rows in the order of their names, and the names of those in no known format."""
    files = _all_files(path)
    if not files:
        raise CannotCheck(f"{path} does not exist or holds no file.")
    if not Path(path).is_file():
        files = [file for file in files if not _is_bookkeeping(file)]
    if not (readable := [file for file in files if file.kind]):
        raise CannotCheck(
            f"{path} has no file whose name ends in {', '.join(KINDS)}, "
            f"with or without {', '.join(COMPRESSIONS)}."
        )
    return readable, [file.name for file in files if not file.kind]


def _all_files(path: str) -> list[InputFile]:
    root = Path(path)
    while not root.is_dir():
        root = root.parent
    found = dict.fromkeys(file for match in matches(path) for file in files_under(Path(match)))
    return [InputFile(file, file.relative_to(root).as_posix()) for file in found]


def _is_bookkeeping(file: InputFile) -> bool:
    hidden = any(part.startswith(".") and part != ".." for part in Path(file.name).parts)
    return hidden or (file.path.stem.lower() in _NOT_ROWS and file.kind in ("json", "text", None))
