"""Saved models without pickle: a tree of values in model.json, and its arrays in arrays.npz."""

import zipfile
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from scipy import sparse

from data.schema import Schema
from models.base import Array
from trainer.artifacts import files, migrations, skops_io
from trainer.artifacts.files import JsonValue
from trainer.artifacts.model_validation import list_objects, validate_objects
from trainer.artifacts.result import ARRAYS_FILE, MODEL_FILE, SAMPLES_FILE
from trainer.artifacts.shared_samples import SAMPLES_KEY, SharedSamples
from trainer.artifacts.trust import TrustPolicy, find_own_class, is_own_module
from trainer.training.boosting import BoostingSnapshot
from trainer.training.trained_model import TrainedModel
from trainer.utils.errors import TrainerError, format_error


def save_model(model: TrainedModel, directory: Path, samples: SharedSamples | None = None) -> None:
    """Create `directory` and save `model` in it, or raise `UnsavableError` and create nothing."""
    encoder = _Encoder(samples)
    stored = {
        "format": migrations.FORMAT,
        "task": model.task,
        "layout": model.schema.to_dict(),
        "estimator": encoder.encode(model.estimator),
        "preprocessor": encoder.encode(model.preprocessor),
    }
    directory.mkdir()
    (directory / MODEL_FILE).write_text(files.format_json(stored), encoding="utf-8")
    np.savez(directory / ARRAYS_FILE, allow_pickle=False, **encoder.arrays)
    if samples and encoder.uses_samples:
        samples.link_into(directory)


def load_model(directory: Path, trust: str | Iterable[str] = ()) -> TrainedModel:
    """Load, migrate and validate the model in `directory`. `trust` names further packages."""
    path = directory / MODEL_FILE
    if not path.is_file():
        raise TrainerError(f"{directory} holds no saved model: {MODEL_FILE} is missing.")
    stored = files.read_json(path)
    try:
        migrations.check_format(stored["format"], path)
        arrays = read_arrays(directory / ARRAYS_FILE)
        if (directory / SAMPLES_FILE).exists():
            arrays |= read_arrays(directory / SAMPLES_FILE)
        decoder = _Decoder(arrays, TrustPolicy.from_setting(trust), stored["format"])
        estimator, preprocessor = decoder.load([stored["estimator"], stored["preprocessor"]])
        schema = Schema.from_dict(stored["layout"])
        files.check_file_name(schema.prediction_file, path)
        returns_booleans = stored["format"] > 1
        return TrainedModel(stored["task"], estimator, preprocessor, schema, returns_booleans)
    except TrainerError:
        raise
    except Exception as error:  # constructors raise any type of error on invalid state
        raise TrainerError(f"{path} is damaged: {format_error(error)}") from error


def read_arrays(path: Path) -> dict[str, Array]:
    """Read an NPZ file, rejecting pickled object arrays."""
    try:
        with path.open("rb") as file:
            return dict(np.lib.npyio.NpzFile(file, allow_pickle=False))
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise TrainerError(f"{path} is damaged: {error}.") from None


@dataclass
class _Encoder:
    """Encodes JSON scalars and lists as themselves, and any other value as {kind: content}."""

    samples: SharedSamples | None
    arrays: dict[str, Array] = field(default_factory=dict)
    uses_samples: bool = False

    def encode(self, value: object) -> JsonValue:
        match value:
            case np.generic():
                return {"scalar": self._add_array(value)}
            case float() if not np.isfinite(value):
                return {"float": str(value)}
            case None | bool() | int() | float() | str():
                return value
            case np.ndarray() if value.dtype == object:
                return {"objects": [list(value.shape), self._encode_items(value.ravel())]}
            case np.ndarray():
                return {"array": self._add_array(value)}
            case list():
                return self._encode_items(value)
            case tuple():
                return {"tuple": self._encode_items(value)}
            case dict():
                return {"dict": [self._encode_items(pair) for pair in value.items()]}
            case sparse.csr_matrix() | sparse.csr_array():
                keys = map(self._add_array, (value.data, value.indices, value.indptr))
                return {"csr": [list(value.shape), *keys]}
            case BoostingSnapshot():
                return self.encode(value.truncated_estimator)
            case _ if is_own_module(type(value).__module__):
                state = self._encode_attributes(value)
                return {"object": [type(value).__module__, type(value).__name__, state]}
        return {"skops": self._add_array(np.frombuffer(skops_io.dump_archive(value), np.uint8))}

    def _encode_attributes(self, instance: object) -> dict[str, JsonValue]:
        attributes = dict(vars(instance))
        state = {}
        if self.samples and self.samples.covers(instance):
            del attributes["support_vectors_"]
            state["support_vectors_"] = {"rows": self._add_array(attributes["support_"])}
            self.uses_samples = True
        return state | {name: self.encode(value) for name, value in attributes.items()}

    def _encode_items(self, values: Iterable[object]) -> list[JsonValue]:
        return [self.encode(value) for value in values]

    def _add_array(self, array: object) -> str:
        key = str(len(self.arrays))
        self.arrays[key] = np.asarray(array)
        return key


@dataclass(frozen=True)
class _Decoder:
    """Reverses `_Encoder`, for a model of format `version`."""

    arrays: dict[str, Array]
    policy: TrustPolicy
    version: int

    def load(self, encoded: list[JsonValue]) -> list[object]:
        """Decode values, then migrate and validate every object in them, in skops archives too."""
        values = self._decode_items(encoded)
        objects = list_objects(values)
        if self.version < migrations.FORMAT:
            for instance in objects:
                migrations.migrate_attributes(instance)
        validate_objects(objects)
        return values

    def _decode(self, encoded: JsonValue) -> object:
        match encoded:
            case list():
                return self._decode_items(encoded)
            case {"scalar": key}:
                return self.arrays[key][()]
            case {"float": text}:
                return float(text)
            case {"objects": [shape, items]}:
                return np.fromiter(self._decode_items(items), object, len(items)).reshape(shape)
            case {"array": key}:
                return self.arrays[key]
            case {"rows": key}:
                return self.arrays[SAMPLES_KEY][self.arrays[key]]
            case {"tuple": items}:
                return tuple(self._decode_items(items))
            case {"dict": pairs}:
                return {self._decode(key): self._decode(value) for key, value in pairs}
            case {"csr": [shape, data, indices, indptr]}:
                components = tuple(self.arrays[key] for key in (data, indices, indptr))
                return sparse.csr_matrix(components, shape=tuple(shape))
            case {"object": [module_name, class_name, state]}:
                return self._decode_object(module_name, class_name, state)
            case {"skops": key}:
                return skops_io.load_archive(self.arrays[key].tobytes(), self.policy, self.version)
            case dict():
                raise ValueError(f"it holds a value of the unknown kind {list(encoded)}.")
        return encoded

    def _decode_items(self, items: list[JsonValue]) -> list[object]:
        return [self._decode(item) for item in items]

    def _decode_object(self, module_name: str, class_name: str, state: JsonValue) -> object:
        if self.version < migrations.FORMAT:
            module_name, class_name = migrations.migrate_class_path(module_name, class_name)
        cls = find_own_class(module_name, class_name)
        if cls is None:
            raise ValueError(f"{module_name}.{class_name} is not one of trainer's models.")
        instance: object = object.__new__(cls)
        vars(instance).update({name: self._decode(value) for name, value in state.items()})
        return instance
