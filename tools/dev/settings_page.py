"""Usage: settings_page.py [--check] TUTTI

Rewrites the table in docs/settings.md from the settings that the command TUTTI knows. With --check it changes
nothing, and fails if the table is stale.
"""

import argparse
import difflib
import json
import re
import subprocess
import sys
from pathlib import Path

PAGE = Path(__file__).resolve().parents[2] / "docs" / "settings.md"
MARK = "<!-- The rest is written from runtime/base/settings.cpp by `tools/build settings_page`. -->\n"
# Words with an underscore or a variable in them, unless the text has put them in backquotes itself.
CODE_WORD = re.compile(r"`[^`]*`|(?<!\S)([$~][\w./]*\w|[\w.]*_[\w.]*\w)")


def as_markdown(meaning: str) -> str:
    return CODE_WORD.sub(lambda word: f"`{word[1]}`" if word[1] else word[0], meaning).replace("|", "\\|")


def table(command: str) -> str:
    report = subprocess.run([command, "info", "--json"], check=True, stdout=subprocess.PIPE).stdout
    lines = ["| Setting | Default | Meaning |", "|---|---|---|"]
    for setting in json.loads(report)["settings"]:
        name = f"`{setting['name']}`" + (" *" if setting["shared"] else "")
        default = f"`{setting['default']}`" if setting["default"] else ""
        lines.append(f"| {name} | {default} | {as_markdown(setting['meaning'])} |")
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true")
    parser.add_argument("command")
    arguments = parser.parse_args()
    old = PAGE.read_text(encoding="utf-8")
    new = old[: old.index(MARK)] + MARK + "\n" + table(arguments.command)
    if not arguments.check:
        PAGE.write_text(new, encoding="utf-8")
    elif new != old:
        sys.stdout.writelines(difflib.unified_diff(old.splitlines(True), new.splitlines(True), n=0))
        sys.exit(f"{PAGE} is stale; run: tools/build settings_page")


if __name__ == "__main__":
    main()
