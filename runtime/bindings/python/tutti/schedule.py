"""Schedules, and what the `tutti` command can tell about them."""

from __future__ import annotations

import json
import os
import re
import subprocess
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tutti import _core
from tutti.errors import ArgumentError, ScheduleError

COMMAND = Path(_core.__file__).parent / "bin" / "tutti"
_WRONG_USAGE = 2  # The command's exit status for it.
_TEXT_FILE = "text.tutti"  # What messages call a schedule that came from a string.
_LAST_PARAMETER = re.compile(r"(.*):([^:/=]*)=([^:]*)(?<!\.tutti)", re.DOTALL)

# A number, the command's own text such as "8..1M", or several numbers.
Option = int | float | str | Iterable[int]


@dataclass(frozen=True)
class Picture:
    """A drawing of a schedule. A notebook shows it."""

    svg: str = field(repr=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it to an SVG file."""
        Path(path).write_text(self.svg, encoding="utf-8")

    def _repr_svg_(self) -> str:
        return self.svg


@dataclass(frozen=True)
class _Source:
    """How the command can find a schedule again."""

    name: str
    folder: str = "."  # What a relative path in the name starts from.
    text: str | None = None
    parameters: Mapping[str, str] = field(default_factory=dict)


class Schedule(_core.Schedule):
    """An algorithm, with values for its parameters. It is immutable, and comes from `load` or `parse`.

    `check`, `cost` and `draw` take the options of the commands of those names, such as `ranks=range(2, 9)`,
    `bytes="8..1M"`, `hosts=[0, 0, 1]` and `ranks_per_host=4`.
    """

    def __init__(self, native: _core.Schedule, source: _Source) -> None:
        super().__init__(native, dict(source.parameters))
        self._source = source

    @classmethod
    def load(cls, name: str | os.PathLike[str]) -> Schedule:
        """Take a built-in's name such as "allreduce/ring", a file that holds one schedule, or "PATH:NAME".

        Parameters may follow, as in "allreduce/knomial:radix=3".
        """
        name = os.fspath(name)
        native = _core.Schedule(name, None)
        # They are kept apart from the name, so that `with_parameters` can replace them.
        parameters = {}
        while parts := _LAST_PARAMETER.fullmatch(name):
            name, parameter, value = (part.strip() for part in parts.groups())
            parameters[parameter] = value
        return cls(native, _Source(name, folder=os.getcwd(), parameters=parameters))

    @classmethod
    def parse(cls, text: str) -> Schedule:
        """Take the text of one schedule, which may `use` the built-in files."""
        return cls(_core.Schedule(_TEXT_FILE, text), _Source(_TEXT_FILE, text=text))

    def with_parameters(self, **values: int | str | list[int]) -> Schedule:
        """Return the same schedule with those parameters set."""
        texts = {name: str(value).lower() if isinstance(value, bool) else str(value) for name, value in values.items()}
        return Schedule(self, replace(self._source, parameters={**self._source.parameters, **texts}))

    def check(self, **options: Option) -> dict[str, Any]:
        """Prove the schedule, and return what was proved. A fault raises `ScheduleError`, which explains it."""
        outcome = self._run("check", options, "--json")
        if outcome.returncode != 0:
            raise _error_of(self._run("check", options))
        proof: dict[str, Any] = json.loads(outcome.stdout)["schedules"][0]
        return proof

    def cost(self, **options: Option) -> list[dict[str, Any]]:
        """Return rounds, bytes and predicted time: a row for each group size and length."""
        outcome = self._run("cost", options, "--json")
        if outcome.returncode != 0:
            raise _error_of(self._run("cost", options))
        rows: list[dict[str, Any]] = json.loads(outcome.stdout)["results"]
        return rows

    def draw(self, **options: Option) -> Picture:
        """Draw the schedule's messages or, if it has one, its fault."""
        outcome = self._run("draw", options)
        if "</svg>" not in outcome.stdout:
            raise _error_of(outcome)
        return Picture(outcome.stdout)

    def __repr__(self) -> str:
        settings = "".join(f" {name}={value}" for name, value in self._source.parameters.items())
        return f"<tutti.Schedule: {self.name}{settings}>"

    def _run(self, action: str, options: Mapping[str, Option], *flags: str) -> subprocess.CompletedProcess[str]:
        source = self._source
        words = [str(COMMAND), action, *flags]
        words += [f"--{name.replace('_', '-')}={_text_of(value)}" for name, value in options.items()]
        words += [f"--set={name}={value}" for name, value in source.parameters.items()]
        with tempfile.TemporaryDirectory() as scratch:
            if source.text is not None:
                Path(scratch, source.name).write_text(source.text, encoding="utf-8")
            return subprocess.run(
                [*words, "--", source.name],
                cwd=source.folder if source.text is None else scratch,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
            )


def _text_of(value: Option) -> str:
    return str(value) if isinstance(value, str) or not isinstance(value, Iterable) else ",".join(map(str, value))


def _error_of(outcome: subprocess.CompletedProcess[str]) -> Exception:
    message = (outcome.stdout + outcome.stderr).strip() or f"the command ended with status {outcome.returncode}"
    return ArgumentError(message) if outcome.returncode == _WRONG_USAGE else ScheduleError(message)
