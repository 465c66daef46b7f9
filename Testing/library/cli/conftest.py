import re
import shlex
from pathlib import Path

import pytest

from GraphSegLib.cli.main import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch, volume_model):
    """Run a command in an empty folder that holds organ.gsm; return what it prints."""
    monkeypatch.chdir(tmp_path)
    volume_model.save("organ.gsm")

    def run(*words, status=0):
        assert main([str(word) for word in words]) == status, capsys.readouterr()
        printed = capsys.readouterr()
        return printed.out + printed.err

    return run


@pytest.fixture
def follow(run):
    """Run the commands of a page, or of one section, with little training; return what each kind last printed."""

    def follow(page, section="", effort=0.02):
        text = (Path(__file__).parents[3] / "docs" / page).read_text(encoding="utf-8")
        text = text.split(f"## {section}")[1].split("\n## ")[0] if section else text
        commands = [
            shlex.split(line)[1:]
            for block in re.findall(r"```sh\n(.*?)```", text, re.DOTALL)
            for line in block.splitlines()
        ]
        return {
            words[0]: run(
                *words, *["--effort", effort] * (words[0] in ("train", "crossval") and "profiles" not in words)
            )
            for words in commands
        }

    return follow
