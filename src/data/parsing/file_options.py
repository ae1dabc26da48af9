"""The user's settings for opening table files, which are saved with the model."""

from dataclasses import asdict, dataclass


@dataclass(frozen=True)
class FileOptions:
    """The arguments of `data.table.table` that apply to every input file. None means infer."""

    encoding: str = "utf-8"
    delimiter: str | None = None
    skip_rows: int | None = None
    sheet_name: str | int | None = None
    zero_based: bool | None = None
    max_megabytes: float = 2000
    max_columns: int = 100_000
    max_cell_length: int = 1_000_000

    def to_dict(self) -> dict[str, object]:
        """Return the settings that differ from their defaults."""
        defaults = asdict(FileOptions())
        return {key: value for key, value in asdict(self).items() if value != defaults[key]}
