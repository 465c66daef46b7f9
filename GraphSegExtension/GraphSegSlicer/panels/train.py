"""The Train tab: check a dataset, train, cross-validate, and look into a model."""

from itertools import count
from pathlib import Path
from typing import Any

import qt

from GraphSegLib import GraphSegError
from GraphSegLib.frontend.files import APPEARANCES, VARIANTS

from ..logic import Logic
from .common import Panel, fill, label, nodeSelector, row, setItems, table
from .models import ModelChoice

SHOWN = ("case", "structure", "dice", "mean_mm", "max_mm", "point_error", "curve_distance")
CALIBRATION = {"Decide from the scans": None, "Fixed, as in CT": True, "Scaled image by image": False}


class TrainPanel(Panel):
    def __init__(self, logic: Logic, models: ModelChoice) -> None:
        super().__init__(logic, logic.trainer)
        self.models = models
        self._chosen: Path | None = None
        self._checked: dict[str, Any] | None = None

        form = self.section("Dataset")
        self.folder, self.labels, self.structures, self.problems = (
            label(),
            qt.QComboBox(),
            qt.QListWidget(),
            qt.QPlainTextEdit(),
        )
        self.structures.setFixedHeight(80)
        self.problems.setFixedHeight(110)
        self.problems.readOnly = True
        check = self.button("Check", "Read every case and list the problems.", self._check, self._noDataset)
        form.addRow(
            row(
                self.button("Choose...", "By default, the dataset of the Annotate tab.", self._choose),
                self.folder,
                check,
            )
        )
        form.addRow("Labels:", self.labels)
        form.addRow("Structures:", self.structures)
        form.addRow(self.problems)

        form = self.section("Train")
        train = self.button(
            "Train...", "Train on the accepted cases, in the background.", self._train, self._cannotTrain
        )
        form.addRow(
            row(
                train,
                self.button(
                    "Cross-validate",
                    "Score every case with a model that never saw it.",
                    self._crossval,
                    self._cannotTrain,
                ),
            )
        )
        self.scores = table(150)
        form.addRow(self.scores)

        form = self.section("Advanced", collapsed=True)
        self.appearance, self.calibration, self.effort, self.folds = (
            qt.QComboBox(),
            qt.QComboBox(),
            qt.QDoubleSpinBox(),
            qt.QSpinBox(),
        )
        self.appearance.addItems(list(APPEARANCES))
        self.calibration.addItems(list(CALIBRATION))
        self.effort.setRange(0.02, 10)
        self.folds.setRange(2, 100)
        self.effort.value, self.folds.value = 1.0, 4
        for title, widget in (
            ("Appearance:", self.appearance),
            ("Grey values:", self.calibration),
            ("Effort:", self.effort),
            ("Folds:", self.folds),
        ):
            form.addRow(title, widget)
        self.variants = {name: qt.QCheckBox(name.replace("-", " ").capitalize()) for name in VARIANTS}
        for box in self.variants.values():
            form.addRow(box)

        form = self.section("Look into the current model")
        self.modelName, self.landmark = label(), qt.QComboBox()
        self.volume = nodeSelector("vtkMRMLScalarVolumeNode", "vtkMRMLVectorVolumeNode")
        form.addRow(
            row(
                self.modelName,
                self.button("Show mean shape", "Its graph in the 3D view; red edges vary most.", self._showShape),
            )
        )
        costs = self.button(
            "Show cost map", "Blue is where this landmark fits the volume.", self._showCosts, self._noVolume
        )
        form.addRow(row(self.volume, self.landmark, costs))

        self.appearance.connect("currentIndexChanged(int)", lambda index: self.refresh())
        self.labels.connect("activated(int)", lambda index: self.attempt(self._check))
        self.volume.connect("currentNodeChanged(vtkMRMLNode*)", lambda node: self.refresh())
        models.changed.connect(self._onModel)
        self._onModel()
        self.finishLayout()

    @property
    def dataset(self) -> Path | None:
        return self._chosen or (self.logic.annotator.workspace.source if self.logic.annotator else None)

    @property
    def _folder(self) -> Path:
        """The dataset's folder, also if the dataset is a CSV in it."""
        return dataset.parent if (dataset := Path(str(self.dataset))).is_file() else dataset

    def _noDataset(self) -> str | None:
        return "Choose a dataset, or open one in the Annotate tab." if self.dataset is None else self.busy()

    def _cannotTrain(self) -> str | None:
        if self._checked is None:
            return self._noDataset() or "Check the dataset first."
        return self._noDataset() or (
            "Mend the problems listed above, then check again." if self._checked["problems"] else None
        )

    def _noVolume(self) -> str | None:
        return "Load a scan to see a cost map on it." if self.volume.currentNode() is None else None

    def _onModel(self) -> None:
        self.modelName.text = self.models.name
        self.landmark.clear()
        self.landmark.addItems(
            [name for shape in self.models.model.method.mean_shapes() for name in shape.landmark_names]
        )

    def update(self) -> None:
        dataset = self.dataset
        self.folder.text = dataset.name if dataset else ""
        folders = (
            sorted(path.name for path in dataset.iterdir() if path.is_dir()) if dataset and dataset.is_dir() else []
        )
        others = [
            name
            for name in folders
            if name not in ("images", "labels", "landmarks", "imagesTr", "labelsTr", "imagesTs")
            and not name.startswith((".", "crossval"))
        ]
        setItems(self.labels, ["labels", *others])
        self.effort.enabled = self.appearance.currentText == "learned"
        self.scores.visible = self.scores.rowCount > 0

    def enter(self) -> None:
        """Check the dataset as the tab comes up, since it may have changed."""
        if not self._noDataset():
            self.attempt(self._check)

    def _choose(self) -> None:
        if folder := qt.QFileDialog.getExistingDirectory(None, "Choose a dataset"):
            self._chosen = Path(folder)
            self.update()
            self._check()

    def _labelFolder(self) -> str | None:
        return self.labels.currentText if self.labels.currentIndex > 0 else None

    def _check(self) -> None:
        def show(checked: dict[str, Any]) -> None:
            self._checked = checked
            lines = [line.replace(f"{self.dataset}", ".") for line in checked["problems"]]
            self.problems.plainText = (
                "\n".join(lines) or f"{checked['cases']} cases are ready to train on.\n{checked['pairing']}"
            )
            self.structures.clear()
            for name in checked["structures"].values():
                item = qt.QListWidgetItem(name)
                item.setCheckState(qt.Qt.Checked)
                self.structures.addItem(item)

        self._checked = None
        self.logic.checkDataset(str(self.dataset), self._labelFolder(), self.whenDone(show))

    def _options(self) -> dict[str, Any]:
        values = list((self._checked or {})["structures"])
        chosen = [value for k, value in enumerate(values) if self.structures.item(k).checkState() == qt.Qt.Checked]
        if values and not chosen:
            raise GraphSegError("Tick at least one structure.")
        settings: dict[str, Any] = {
            "appearance": self.appearance.currentText,
            "calibrated": CALIBRATION[self.calibration.currentText],
        }
        if self.appearance.currentText == "learned":
            settings["effort"] = self.effort.value
        return {
            "labels": self._labelFolder(),
            "label": chosen,
            "variants": [name for name, box in self.variants.items() if box.checked],
            **settings,
        }

    def _train(self) -> None:
        def use(path: str) -> None:
            self.models.use(path)
            self.say(f"{Path(path).name} is trained, and is now the model for segmenting and pre-annotating.")

        dataset, options = Path(str(self.dataset)), self._options()
        if path := qt.QFileDialog.getSaveFileName(
            None, "Save the model as", str(self._folder / f"{dataset.stem}.gsm"), "GraphSeg models (*.gsm)"
        ):
            # The dialog has asked before replacing the file that it names, but not one with an added suffix.
            named = path.lower().endswith(".gsm")
            self.logic.train(
                dataset, path if named else f"{path}.gsm", overwrite=named, callback=self.whenDone(use), **options
            )

    def _crossval(self) -> None:
        dataset = Path(str(self.dataset))
        out = next(path for number in count(1) if not (path := self._folder / f"crossval-{number}").exists())

        def show(value: Any) -> None:
            fill(self.scores, [{key.replace("_", " "): each[key] for key in SHOWN if key in each} for each in value[0]])
            self.say(f"Outlines and scores are in the dataset's folder {out.name}.")

        folds = min(self.folds.value, (self._checked or {})["cases"])
        self.logic.crossval(dataset, out, folds=folds, callback=self.whenDone(show), **self._options())

    def _showShape(self) -> None:
        self.logic.showMeanShape(self.models.path, self.whenDone())

    def _showCosts(self) -> None:
        self.logic.showCostMap(self.volume.currentNode(), self.landmark.currentText, self.models.path, self.whenDone())
