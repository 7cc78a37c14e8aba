"""Makes a wheel manylinux_2_28, by adding what it loads from the active conda environment.

    python scripts/bundle.py WHEEL OUTPUT_FOLDER

auditwheel would leave out libX11, which servers lack, and refuses the C++ runtime that
conda-forge's gRPC needs, even from inside the wheel.
"""

import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

PREFIX = Path(sys.prefix)
RUNTIMES = ["libgcc_s.so.1", "libstdc++.so.6"]
#: What the wheel takes from the system, and the newest glibc that it may ask for.
SYSTEM = r"(ld-linux.*|lib(c|dl|gcc_s|m|pthread|resolv|rt|stdc\+\+))\.so\.\d"
GLIBC = [2, 28]
FONT = "fonts/DejaVuSans.ttf"
FONT_CONFIG = """<fontconfig>
  <dir prefix="relative">.</dir>
  <cachedir prefix="xdg">fontconfig</cachedir>
</fontconfig>
"""
#: The packages that we ship parts of, though no library of theirs.
ALSO_SHIPPED = "cli11|cuda-cudart-static_.*|fast_float|font-ttf-dejavu.*|libhwy|nlohmann_json"
#: Packages whose licence is kept in another.
LICENSED_BY = {"libfreetype6": "freetype"}


def run(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def is_elf(path: Path) -> bool:
    return path.is_file() and path.read_bytes().startswith(b"\x7fELF")


def from_conda(binary: Path) -> list[str]:
    needed = run("patchelf", "--print-needed", binary).split()
    return [name for name in needed if (PREFIX / "lib" / name).exists()]


def private(name: str) -> str:
    """The loader would take any library of the same name that another package has loaded."""
    return name.replace(".so", "-pillarize.so", 1)


def add_libraries(package: Path) -> set[str]:
    """Copies the libraries into `package`/lib, points each binary at them, and names them."""
    added: set[str] = set()
    pending = [path for path in package.rglob("*") if is_elf(path)]
    while pending:
        binary = pending.pop()
        needed = from_conda(binary)
        for name in needed:
            run("patchelf", "--replace-needed", name, private(name), binary)
            if name not in added:
                added.add(name)
                copy = package / "lib" / private(name)
                run("strip", "--strip-unneeded", "-o", copy, PREFIX / "lib" / name)
                run("patchelf", "--set-soname", copy.name, copy)
                pending.append(copy)
        if set(RUNTIMES).intersection(needed):
            # The system's come first, so ours only add newer functions to them. Exceptions and
            # locales then have one implementation, which PyTorch and nanobind share.
            run("patchelf", *(f for name in RUNTIMES for f in ("--add-needed", name)), binary)
        folder = os.path.relpath(package / "lib", binary.parent)
        # Unlike a RUNPATH, an RPATH comes before LD_LIBRARY_PATH.
        run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/{folder}", binary)
    return added


def check_portable(binary: Path, bundled: Path) -> None:
    headers = run("objdump", "--private-headers", binary)
    for name in re.findall(r"NEEDED +(\S+)", headers):
        if not (bundled / name).exists() and not re.fullmatch(SYSTEM, name):
            sys.exit(f"{binary.name} needs {name}, which not every system has")
    needs = headers.partition("Version References")[2]
    for version in re.findall(r"\bGLIBC_([\d.]+)", needs):
        if [int(part) for part in version.split(".")] > GLIBC:
            sys.exit(f"{binary.name} needs glibc {version}, which not every system has")


def add_font(folder: Path) -> None:
    folder.mkdir()
    shutil.copy(PREFIX / FONT, folder)
    (folder / "fonts.conf").write_text(FONT_CONFIG)


def add_licences(libraries: set[str], folder: Path) -> None:
    files = {f"lib/{name}" for name in libraries}
    records = [json.loads(path.read_text()) for path in PREFIX.glob("conda-meta/*.json")]
    sources = {record["name"]: Path(record["extracted_package_dir"]) for record in records}
    for record in records:
        name = record["name"]
        if files.intersection(record["files"]) or re.fullmatch(ALSO_SHIPPED, name):
            source = sources[LICENSED_BY.get(name, name)]
            texts = [*source.glob("info/licenses"), *source.glob("share/licenses")]
            if not texts:
                sys.exit(f"{source} has no licence")
            shutil.copytree(texts[0], folder / f"{name}-{record['version']}")


def main(wheel: str, output: str) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run("wheel", "unpack", "--dest", scratch, wheel)
        (root,) = Path(scratch).iterdir()
        (licences,) = root.glob("*.dist-info/licenses")
        libraries = add_libraries(root / "pillarize")
        add_font(root / "pillarize/fonts")
        add_licences(libraries, licences)
        for binary in filter(is_elf, root.rglob("*")):
            check_portable(binary, root / "pillarize/lib")
        tags = licences.with_name("WHEEL")
        plain, portable = (f"-{name}_{platform.machine()}" for name in ("linux", "manylinux_2_28"))
        tags.write_text(tags.read_text().replace(plain, portable))
        Path(output).mkdir(parents=True, exist_ok=True)
        print(run("wheel", "pack", "--dest-dir", output, root), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
