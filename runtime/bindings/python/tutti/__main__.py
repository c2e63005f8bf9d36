"""The `tutti` command, which is a native program inside the package."""

import os
import signal
import sys

from tutti.schedule import COMMAND


def main() -> None:
    """Become the command."""
    # Python ignores these, and the command and the ranks that it starts would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(COMMAND, ["tutti", *sys.argv[1:]])


if __name__ == "__main__":
    main()
