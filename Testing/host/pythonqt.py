"""A strict `qt` over PySide that behaves as Slicer's PythonQt does.

Qt properties are attributes, never methods; nothing else can be assigned; signals connect by signature and pass
as many arguments as the slot takes. Names are refused until they are listed here, as present in Qt 5.15 and Qt 6.
"""

import inspect
import types

from PySide6 import QtCore, QtGui, QtWidgets

CLASSES = """Qt QAbstractItemView QCheckBox QComboBox QDesktopServices QDoubleSpinBox QFileDialog QFormLayout
QHBoxLayout QKeySequence
QLabel QLineEdit QListWidget QListWidgetItem QPlainTextEdit QProgressBar QPushButton QSettings QShortcut QSpinBox
QTableWidget QTableWidgetItem QTabWidget QTimer QUrl QVBoxLayout QWidget"""
METHODS = """addItem addItems addLayout addRow addStretch addTab addWidget checkState clear clearSelection click hide
horizontalHeader insertLayout insertWidget item itemText layout resizeColumnsToContents selectRow setCheckState
setEditTriggers setFixedHeight setHorizontalHeaderLabels setItem setKey setRange setSelectionBehavior setSelectionMode
setSizeAdjustPolicy setText setTextFormat setValue text value verticalHeader"""
STATICS = """AdjustToMinimumContentsLengthWithIcon Checked NoEditTriggers PlainText SelectRows SingleSelection
getExistingDirectory getOpenFileName getSaveFileName fromLocalFile openUrl singleShot Unchecked"""

dialog_answers = []
"""File dialogs take their answers from here first."""
opened_urls = []


def unwrap(value):
    return value.native if isinstance(value, Wrapper) else value


def wrap(value):
    return (
        Wrapper(value)
        if isinstance(value, QtCore.QObject | QtWidgets.QTableWidgetItem | QtWidgets.QListWidgetItem)
        else value
    )


def call_slot(slot, arguments):
    parameters = inspect.signature(slot).parameters.values()
    takes_all = any(parameter.kind is parameter.VAR_POSITIONAL for parameter in parameters)
    slot(*(arguments if takes_all else arguments[: len(parameters)]))


class Wrapper:
    def __init__(self, native):
        object.__setattr__(self, "native", native)

    def _is_property(self, name):
        return isinstance(self.native, QtCore.QObject) and self.native.metaObject().indexOfProperty(name) >= 0

    def __getattr__(self, name):
        if self._is_property(name):
            return self.native.property(name)
        if name not in METHODS.split():
            raise AttributeError(f"{type(self.native).__name__}.{name} is not known to exist in PythonQt")
        return lambda *arguments: wrap(getattr(self.native, name)(*map(unwrap, arguments)))

    def __setattr__(self, name, value):
        if not self._is_property(name) or not self.native.setProperty(name, value):
            raise AttributeError(f"{type(self.native).__name__} has no property {name} that takes {value!r}")

    def connect(self, signature, slot):
        if self.native.metaObject().indexOfSignal(signature) < 0:
            raise AttributeError(f"{type(self.native).__name__} has no signal {signature}")
        name, _, kinds = signature.rstrip(")").partition("(")
        count = len(kinds.split(",")) if kinds else 0
        getattr(self.native, name).connect(lambda *arguments: call_slot(slot, arguments[:count]))


class WrappedClass:
    def __init__(self, native):
        self._native = native

    def __call__(self, *arguments):
        return Wrapper(self._native(*map(unwrap, arguments)))

    def __getattr__(self, name):
        if name not in STATICS.split():
            raise AttributeError(f"{self._native.__name__}.{name} is not known to exist in PythonQt")
        member = opened_urls.append if name == "openUrl" else getattr(self._native, name)
        if not name.startswith("get"):
            return member

        def ask(*arguments):
            answer = dialog_answers.pop(0) if dialog_answers else member(*arguments)
            # PySide also returns the chosen filter.
            return str(answer[0] if isinstance(answer, tuple) else answer)

        return ask


def make_module():
    module = types.ModuleType("qt")
    for name in CLASSES.split():
        setattr(
            module, name, WrappedClass(next(getattr(m, name) for m in (QtWidgets, QtGui, QtCore) if hasattr(m, name)))
        )
    return module
