"""What the manual names is there, and what the product offers is in the manual."""

import re
import subprocess

import pytest
from manual import PAGES, ROOT, anchors, links, table
from reader import BUILD

import pillarize

MANUAL = "\n".join(page.read_text() for page in PAGES)
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@each_page
def test_links_resolve(page):
    for link in links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


@each_page
def test_paths_in_the_repository_exist(page):
    folders = "benchmarks|client|docker|examples|kernels|proto|scripts|server|tests|transport"
    for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.*-]*\w", page.read_text()):
        assert any(ROOT.glob(path)), path


def test_the_readme_lists_every_page():
    listed = {ROOT / link for link in links(ROOT / "README.md")}
    assert set(PAGES[1:]) <= listed


def help_of(program, *command):
    return subprocess.check_output([BUILD / "bin" / program, *command, "--help"], text=True)


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))


def spec_keys():
    return {key for row in table("spec.md", "Keys") for key in re.split(", | or ", row[0])}


def test_the_servers_flags_are_those_of_its_page():
    offered = flags(help_of("pillarize-server")) - {"--help", "--version"}
    page = (ROOT / "docs/operations.md").read_text()
    assert offered - flags(page) == set()
    assert flags("\n".join(re.findall(r"^\| `--.*?\|", page, re.MULTILINE))) - offered == set()


def test_every_flag_of_the_command_is_in_the_manual():
    commands = [row[0].strip("[").split("]")[0] for row in table("cli.md", "Commands")]
    assert set(commands) == set(re.findall(r"^  ([a-z]+)  ", help_of("pillarize"), re.MULTILINE))
    offered = flags("".join(help_of("pillarize", command) for command in commands))
    keys = {f"--{key.replace('_', '-')}" for key in spec_keys()}
    assert keys <= offered
    others = {flag.replace("--no-", "--") for flag in offered} - keys - {"--output"}
    assert others - flags(MANUAL) == set()


def test_every_public_python_name_is_in_the_manual():
    names = set(pillarize.__all__) - {"__version__"}
    assert {name for name in names if not re.search(rf"[`.]{name}\b", MANUAL)} == set()


def test_the_table_of_presets():
    rows = table("spec.md", "Presets")
    assert [row[0] for row in rows] == list(pillarize.preset_names())
    for name, bounds, size, points, pillars, fields in rows:
        spec = pillarize.Spec(name)
        assert spec.range == tuple(map(float, bounds.split(",")))
        assert spec.voxel_size == tuple(map(float, size.split(",")))
        assert (f"{spec.max_points}", f"{spec.max_pillars:,}") == (points, pillars)
        assert ", ".join(spec.fields[3:]) == fields
