"""Starts the programs that pip installs. It is outside the package, whose import loads NumPy."""

import os
import signal
import sys

_PACKAGE = os.path.join(os.path.dirname(__file__), "pillarize")


def _become(program: str) -> None:
    path = os.path.join(_PACKAGE, "bin", program)
    if not os.path.exists(path):
        sys.exit(f"{program} was left out of this build of the package")
    # Python ignores this signal, and the program would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(path, [program, *sys.argv[1:]])


def command() -> None:
    # scripts/wheel bundles a font, for systems that have none.
    fonts = os.path.join(_PACKAGE, "fonts", "fonts.conf")
    if os.path.exists(fonts):
        os.environ["FONTCONFIG_FILE"] = fonts
    _become("pillarize")


def server() -> None:
    _become("pillarize-server")
