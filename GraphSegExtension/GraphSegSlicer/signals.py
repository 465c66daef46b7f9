"""Signals without Qt, by which the logic tells the panels of changes."""

import logging
from collections.abc import Callable
from typing import Any

from GraphSegLib import GraphSegError


class Signal[**Arguments]:
    def __init__(self) -> None:
        self._slots: list[Callable[Arguments, Any]] = []

    def connect(self, slot: Callable[Arguments, Any]) -> None:
        self._slots.append(slot)

    def disconnectAll(self) -> None:
        self._slots.clear()

    def emit(self, *arguments: Arguments.args, **keywords: Arguments.kwargs) -> None:
        for slot in self._slots:
            slot(*arguments, **keywords)


class Events:
    """What a Logic announces. `changed` covers the dataset, the template and the results."""

    def __init__(self) -> None:
        self.changed = Signal[[]]()
        self.volumeShown = Signal[[Any]]()
        self.pinsMoved = Signal[[Any]]()
        """Carries the ResultNodes whose pins the user added, dragged or deleted."""
        self.casePinsMoved = Signal[[]]()
        """The user did that to the pins of the case that is being annotated."""
        self.failed = Signal[[str]]()
        """Carries the error of something that the user did in a view, where no caller can catch it."""

    def attempt(self, action: Callable[[], Any]) -> None:
        try:
            action()
        except GraphSegError as error:
            logging.getLogger(__name__).error("%s", error)
            self.failed.emit(str(error))

    def disconnectAll(self) -> None:
        for signal in vars(self).values():
            signal.disconnectAll()
