"""Reading what is to be scored: a folder of results, or of another rater's annotations."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, cast

from ..dataset.annotations import Annotation, checked_segments, filled_curves, working_drawing
from ..dataset.case_files import by_case
from ..dataset.label_scheme import LabelScheme
from ..dataset.matching import match_names
from ..errors import GraphSegError
from ..geometry.drawing import Drawing
from ..geometry.scan import Scan
from ..io.files import IMAGE_SUFFIX, MARKUP_SUFFIX, dicom_files, visible
from ..io.labels import Segment
from ..results.formats import FORMATS
from ..results.summary import read_reports


@dataclass(frozen=True)
class Output:
    """One case's segments and marks, in the working coordinates of its scan."""

    segments: list[Segment]
    drawing: Drawing


class Outputs:
    """A folder of results, with a subfolder for each case, or of annotations, with a file for each."""

    def __init__(self, folder: Path, scheme: LabelScheme) -> None:
        if not folder.is_dir():
            raise GraphSegError(f"{folder} is not a folder.")
        self.folder, self._scheme, problems = folder, scheme, list[str]()
        self.reports = {report["case"]: report for report in read_reports(folder)}
        self._labels, self._markups = (by_case(folder, suffix, problems) for suffix in (IMAGE_SUFFIX, MARKUP_SUFFIX))
        if problems and not self.reports:
            raise GraphSegError("\n".join(dict.fromkeys(problems)))
        # Results of nnU-Net's images carry its channel number.
        for found in cast(list[dict[str, Any]], [self._labels, self._markups, self.reports]):
            found.update({name.removesuffix("_0000"): item for name, item in found.items()} | found)

    @property
    def model_structures(self) -> dict[int, str] | None:
        """The structures that the results' model knows, found or not; None for a rater's folder."""
        reports = [report for report in self.reports.values() if report["status"] != "failed"]
        known = {int(label): name for report in reports for label, name in report.get("model_structures", {}).items()}
        return (
            known | {each["label"]: each["name"] for report in reports for each in report["structures"]}
            if reports
            else None
        )

    def adopt_names(self, cases: Sequence[Annotation]) -> None:
        """Find the outputs that are not named as their cases are: a result by its scan, a rater's file by its name."""
        by_scan = {report.get("scan"): report for report in self.reports.values()}
        for case in cases:
            if case.files.name not in self.reports and case.digest in by_scan:
                self.reports[case.files.name] = by_scan[case.digest]
        names = [case.files.name for case in cases]
        for files in self._labels, self._markups:
            if not self.reports and not {*names} & {*files}:
                paired = match_names(names, files, problems := list[str]())
                files |= {} if problems else {name: own[""] for name, own in paired.items() if "" in own}

    def is_stale(self, case: Annotation) -> bool:
        """Tell whether the case's result was made from another image than the dataset has now."""
        report = self.reports.get(case.files.name)
        return report is not None and report.get("scan", case.digest) != case.digest

    def read(self, case: Annotation) -> Output | None:
        """Return None if the case has no output, or a failed or a stale one."""
        name, scan = case.files.name, case.scan
        if (report := self.reports.get(name)) is not None:
            if report["status"] == "failed" or self.is_stale(case):
                return None
            return self._result(self.folder / report["case"], report["files"], report["structures"], scan)
        labels, markups = self._labels.get(name), self._markups.get(name)
        if labels is not None and labels.is_dir() and not dicom_files(labels):
            # A folder laid out as a result, or one with a file for each curve.
            files = [path.name for path in visible(labels)]
            if {*files} & {*FORMATS["labels"].values(), "landmarks.mrk.json"}:
                return self._result(labels, files, [], scan)
            labels = None
        if labels is None and markups is None:
            return None
        segments = self._scheme.apply(checked_segments(labels, scan))[0] if labels and case.segments else []
        drawing = working_drawing(markups, scan) if markups else Drawing()
        if labels is None and case.segments and scan.image.ndim == 2:
            return Output(*filled_curves(drawing, scan.image.grid, markups))
        return Output(segments, drawing)

    @staticmethod
    def _result(folder: Path, files: Collection[str], structures: Sequence[Mapping[str, Any]], scan: Scan) -> Output:
        def drawn(name: str) -> Drawing:
            return working_drawing(folder / name, scan) if name in files else Drawing()

        names = {each["label"]: each["name"] for each in structures}
        labels = [folder / name for name in FORMATS["labels"].values() if name in files]
        segments = checked_segments(labels[0], scan) if labels else []
        return Output(
            [replace(each, name=each.name or names.get(each.value)) for each in segments],
            Drawing(drawn("landmarks.mrk.json").points, drawn("curves.mrk.json").curves),
        )
