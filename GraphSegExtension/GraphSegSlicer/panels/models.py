"""The choice of model, which the tabs share."""

import json
from pathlib import Path

import qt

import GraphSegLib as gs
from GraphSegLib.frontend.files import BUNDLED_MODELS

from ..signals import Signal
from .common import Widget

SETTING = "GraphSeg/RecentModels"
# The default model goes without a name.
BUNDLED = {
    name if number else None: f"{title} (bundled)" for number, (name, title) in enumerate(BUNDLED_MODELS.items())
}
MAX_RECENT = 8


class ModelChoice:
    """`path` is the current model's file, or one of `BUNDLED`; `combo` lists those and the recent files."""

    def __init__(self) -> None:
        self.path: str | None = None
        self.model = gs.load_model()
        self.changed = Signal[[]]()
        self.combo: Widget = qt.QComboBox()
        self.combo.setSizeAdjustPolicy(qt.QComboBox.AdjustToMinimumContentsLengthWithIcon)
        self._recent = [path for path in json.loads(qt.QSettings().value(SETTING) or "[]") if Path(path).is_file()]
        self._list()

    @property
    def name(self) -> str:
        return BUNDLED.get(self.path) or Path(str(self.path)).name

    def _list(self) -> None:
        self.combo.clear()
        self.combo.addItems(
            [*BUNDLED.values(), *(f"{Path(path).name} in {Path(path).parent}" for path in self._recent)]
        )
        self.combo.currentIndex = [*BUNDLED, *self._recent].index(self.path)

    def use(self, path: str | None) -> None:
        try:
            self.model, self.path = gs.load_model(path), path
            if path not in BUNDLED:
                self._recent = [path, *(other for other in self._recent if other != path)][:MAX_RECENT]
                qt.QSettings().setValue(SETTING, json.dumps(self._recent))
        finally:
            self._list()
        self.changed.emit()

    def useListed(self, index: int) -> None:
        self.use([*BUNDLED, *self._recent][index])

    def browse(self) -> None:
        if path := qt.QFileDialog.getOpenFileName(None, "Open a model", "", "GraphSeg models (*.gsm)"):
            self.use(path)
