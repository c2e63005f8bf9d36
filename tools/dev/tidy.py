"""Usage: tidy.py BUILD_FOLDER SOURCE...

Runs clang-tidy on C and C++ sources, on every core. Nearly all of its time goes into the standard library's headers, so
the C++ files of a folder that are built alike are checked together, as one translation unit. Files whose private names
clash are found from the errors, and checked apart.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

# The build's flags are for g++.
FLAGS_FOR_CLANG = [
    "-Wno-unknown-warning-option",
    "-Wno-ignored-optimization-argument",
    "-Wno-deprecated-declarations",
    "-fno-caret-diagnostics",
]
# With more files than this, clashes get likely and one core may be left with the last unit.
MOST_FILES_IN_A_UNIT = 12


@dataclass(frozen=True)
class Unit:
    files: list[str]
    flags: tuple[str, ...] | None
    """None for a file that the build leaves out. clang-tidy then takes the flags of a neighbor."""


def flags_of(command: str) -> tuple[str, ...]:
    """A compile command without its compiler, its files and its level of optimization."""
    words = shlex.split(command)
    words = words[1 : words.index("-o")]
    return tuple(word for word in words if not word.startswith("-O"))


def find_units(build: Path, sources: set[str]) -> list[Unit]:
    alike: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    for entry in json.loads((build / "compile_commands.json").read_text()):
        file = os.path.realpath(entry["file"])
        if file in sources:
            alike[os.path.dirname(file) if file.endswith(".cpp") else file, flags_of(entry["command"])].append(file)
    units = [Unit([file], None) for file in sources.difference(*alike.values())]
    for (_, flags), listed in alike.items():
        files = sorted(set(listed))
        count = -(-len(files) // MOST_FILES_IN_A_UNIT)
        units += [Unit(files[first::count], flags) for first in range(count)]
    return sorted(units, key=lambda unit: -len(unit.files))


def run_tidy(build: Path, unit: Unit) -> subprocess.CompletedProcess[str]:
    *others, last = unit.files
    with tempfile.NamedTemporaryFile("w", suffix=".h") as header:
        header.writelines(f'#include "{file}"  // NOLINT(bugprone-suspicious-include)\n' for file in others)
        header.flush()
        extra = [*FLAGS_FOR_CLANG, f"-include{header.name}"]
        command = ["clang-tidy-19", "--quiet", *(f"--extra-arg={flag}" for flag in extra), last]
        command += ["-p", str(build)] if unit.flags is None else ["--", *unit.flags]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, check=False)


def check(build: Path, unit: Unit) -> bool:
    result = run_tidy(build, unit)
    clashing = set(re.findall(r"^(.+?):\d+:\d+: error: .*\[clang-diagnostic-", result.stdout, re.MULTILINE))
    if clashing and len(unit.files) > 1:
        apart = [file for file in unit.files[1:] if file in clashing] or unit.files[1::2]
        rest = [file for file in unit.files if file not in apart]
        return check(build, Unit(rest, unit.flags)) & check(build, Unit(apart, unit.flags))
    if result.returncode != 0:
        print(result.stdout, end="", flush=True)
    return result.returncode == 0


def main() -> int:
    build = Path(sys.argv[1])
    units = find_units(build, {os.path.realpath(source) for source in sys.argv[2:]})
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = list(pool.map(lambda unit: check(build, unit), units))
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
