"""What the label values of a Decathlon or nnU-Net dataset mean, by its dataset.json."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from ..errors import GraphSegError
from ..geometry import masks
from ..geometry.image import Image
from ..io.files import read_json
from ..io.labels import Segment


@dataclass(frozen=True)
class LabelScheme:
    """The `names` of single values; nnU-Net's `regions`, as (value, name, values that it joins); its `ignore` value."""

    names: Mapping[int, str] = field(default_factory=dict)
    regions: Sequence[tuple[int, str, Sequence[int]]] = ()
    ignore: int | None = None

    @classmethod
    def read(cls, root: Path) -> "LabelScheme":
        path = root / "dataset.json"
        content = read_json(path) if path.exists() else {}
        if not isinstance(content, dict) or not isinstance(content.get("labels"), dict):
            return cls()
        try:
            # The Decathlon maps values to names, and nnU-Net names to a value or to a list of them.
            listed = {
                str(item if key.isdecimal() and isinstance(item, str) else key): [
                    int(float(value)) for value in np.ravel(key if key.isdecimal() and isinstance(item, str) else item)
                ]
                for key, item in content["labels"].items()
            }
            order = [int(value) for value in content.get("regions_class_order") or ()]
        except (OverflowError, TypeError, ValueError) as error:
            raise GraphSegError(f'{path} needs labels of the form {{"liver": 1}} or {{"whole": [1, 2]}}.') from error
        ignore = next(iter(listed.pop("ignore", ())), None)
        listed = {name: values for name, values in listed.items() if any(values)}
        names = {values[0]: name for name, values in listed.items() if len(values) == 1}
        if len(names) == len(listed):
            return cls(names, (), ignore)
        numbers = order if len(set(order) - {0}) == len(listed) else range(1, len(listed) + 1)
        return cls(names, [(k, *region) for k, region in zip(numbers, listed.items(), strict=False)], ignore)

    def named(self, segments: Iterable[Segment]) -> list[Segment]:
        return [replace(each, name=each.name or self.names.get(each.value)) for each in segments]

    def apply(self, segments: Sequence[Segment]) -> tuple[list[Segment], Image | None]:
        """Return a file's structures, and the voxels whose class is unknown. Segments with names stay as they are."""
        plain = {each.value: each.mask for each in segments if each.name is None}
        joined = {value for _, _, values in self.regions for value in values}
        others = self.named(each for each in segments if each.name or each.value not in {*joined, self.ignore})
        regions = [
            Segment(number, name, masks.union(found))
            for number, name, values in self.regions
            if (found := [plain[value] for value in values if value in plain])
        ]
        return regions + others, plain.get(self.ignore or 0)
