"""Tables and plots."""

from collections.abc import Mapping, Sequence
from typing import Any

import slicer
from vtkmodules.vtkCommonCore import vtkDoubleArray, vtkStringArray

from GraphSegLib.frontend.files import columns_of

from .nodes import Node, addNode


def setRows(node: Node, rows: Sequence[Mapping[str, Any]]) -> None:
    with slicer.util.NodeModify(node):
        node.RemoveAllColumns()
        for name in columns_of(rows):
            numeric = all(isinstance(row.get(name, 0.0), float) for row in rows)
            column: Any = vtkDoubleArray() if numeric else vtkStringArray()
            column.SetName(name)
            for row in rows:
                column.InsertNextValue(round(row.get(name, float("nan")), 3) if numeric else str(row.get(name, "")))
            node.AddColumn(column)
        node.SetUseColumnTitleAsColumnHeader(True)
        node.SetLocked(True)


def addChart(scene: Any, name: str, rows: Sequence[Mapping[str, Any]], measure: str, bars: bool) -> Node:
    """Show a chart with a series for each column but the first, which labels the rows."""
    chart, across = addNode(scene, "vtkMRMLPlotChartNode", f"{name} plot"), next(iter(rows[0]))
    chart.SetXAxisTitle(across)
    chart.SetYAxisTitle(measure)
    setRows(table := addNode(scene, "vtkMRMLTableNode", f"{name} plot data"), rows)
    for number in range(1, table.GetNumberOfColumns()):
        series = addNode(scene, "vtkMRMLPlotSeriesNode", table.GetColumnName(number))
        series.SetAndObserveTableNodeID(table.GetID())
        series.SetPlotType(series.PlotTypeBar if bars else series.PlotTypeLine)
        series.SetLabelColumnName(across)
        series.SetYColumnName(table.GetColumnName(number))
        series.SetUniqueColor()
        chart.AddAndObservePlotSeriesNodeID(series.GetID())
    slicer.modules.plots.logic().ShowChartInLayout(chart)
    return chart
