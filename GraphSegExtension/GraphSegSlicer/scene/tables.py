"""Tables and plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import slicer
from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkStringArray

from .nodes import Node, addNode


def setRows(node: Node, rows: Sequence[Mapping[str, Any]]) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name in dict.fromkeys(name for row in rows for name in row):
            numeric = all(isinstance(row.get(name, 0.0), float) for row in rows)
            column: Any = vtkDoubleArray() if numeric else vtkStringArray()
            column.SetName(name)
            for row in rows:
                column.InsertNextValue(round(row.get(name, float("nan")), 3) if numeric else str(row.get(name, "")))
            node.AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)


def addBarChart(scene: Any, rows: Sequence[Mapping[str, Any]], measure: str) -> Node:
    """Return a chart of one measure by case, with a series for each structure."""
    chart = addNode(scene, "vtkMRMLPlotChartNode", "Cross-validation plot")
    chart.SetXAxisTitle("case")
    chart.SetYAxisTitle(measure.replace("_", " "))
    cases: dict[str, dict[str, Any]] = {}
    for row in rows:
        if measure in row:
            cases.setdefault(row["case"], {"case": row["case"]})[f"{row['structure']} {measure}"] = row[measure]
    setRows(table := addNode(scene, "vtkMRMLTableNode", "Cross-validation plot data"), list(cases.values()))
    for number in range(1, table.GetNumberOfColumns()):
        series = addNode(scene, "vtkMRMLPlotSeriesNode", table.GetColumnName(number))
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeBar)
        series.SetLabelColumnName("case")
        series.SetYColumnName(table.GetColumnName(number))
        series.SetUniqueColor()
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    return chart
