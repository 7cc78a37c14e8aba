"""pillarize-server as a child process, for the tests and the benchmarks."""

import contextlib
import subprocess
from collections.abc import Iterator


@contextlib.contextmanager
def server(program: str, *flags: str) -> Iterator[list[str]]:
    """Runs pillarize-server, and gives the address for each --listen among `flags`."""
    with subprocess.Popen([program, *flags], stdout=subprocess.PIPE, text=True) as process:
        try:
            lines = [process.stdout.readline() for _ in range(flags.count("--listen"))]
            yield [line.removeprefix("listening on ").strip() for line in lines]
        finally:
            process.terminate()
