"""Dataclasses as named arrays, and back. Nothing is pickled: only the classes that the caller lists can be rebuilt."""

import json
import math
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

_STRUCTURE = "structure"
_POOLED_BELOW = 16_384  # bytes. Thousands of small arrays would swamp a file's header, so each type's are joined.


def to_arrays(value: Any) -> dict[str, np.ndarray]:
    """Of dataclasses, lists, dictionaries with text keys, arrays and plain values, nested in any way."""
    arrays: dict[str, np.ndarray] = {}
    pools: dict[str, list[np.ndarray]] = {}
    filled: dict[str, int] = {}

    def of_array(array: np.ndarray) -> dict[str, Any]:
        if array.dtype.kind in "OU":
            return {"texts": array.tolist()}
        if array.nbytes >= _POOLED_BELOW:
            arrays[name := str(len(arrays))] = array
            return {"array": name}
        pools.setdefault(name := array.dtype.name, []).append(array.ravel())
        filled[name] = filled.get(name, 0) + array.size
        return {"pooled": [name, filled[name] - array.size, *array.shape]}

    def encoded(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return of_array(item)
        if isinstance(item, list | tuple):
            return [encoded(member) for member in item]
        if isinstance(item, dict):
            return {"mapping": {key: encoded(member) for key, member in item.items()}}
        if is_dataclass(item):
            given = ((field, getattr(item, field.name)) for field in fields(item))
            changed = {field.name: encoded(member) for field, member in given if member is not field.default}
            return {"record": type(item).__name__, "fields": changed}
        return item.item() if isinstance(item, np.generic) else item

    structure = np.frombuffer(json.dumps(encoded(value), separators=(",", ":")).encode(), np.uint8)
    return arrays | {name: np.concatenate(pool) for name, pool in pools.items()} | {_STRUCTURE: structure}


def from_arrays(arrays: dict[str, np.ndarray], classes: Iterable[type]) -> Any:
    """A field that was added to a class since takes its default."""
    by_name = {kind.__name__: kind for kind in classes}

    def decoded(item: Any) -> Any:
        match item:
            case list():
                return [decoded(member) for member in item]
            case {"record": name, "fields": given}:
                return by_name[name](**{key: decoded(member) for key, member in given.items()})
            case {"mapping": given}:
                return {key: decoded(member) for key, member in given.items()}
            case {"array": name}:
                return arrays[name]
            case {"pooled": [name, start, *shape]}:
                return arrays[name][start : start + math.prod(shape)].reshape(shape)
            case {"texts": texts}:
                return np.array(texts, object)
        return item

    return decoded(json.loads(arrays[_STRUCTURE].tobytes()))
