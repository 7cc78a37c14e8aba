"""Each file is read by the command and by read_scan(), which must agree."""

from pathlib import Path

import numpy as np
import pytest
from cli_support import CASES, json_lines, kept_points, pillarize, refused_by_both, write
from sample_files import scan

TWO = [[5.25, 1.5, 0, 0.5], [9, -1, -0.75, 0.25]]
CLEAN = "x,y,z,intensity\n5.25,1.5,0,0.5\n9,-1,-0.75,0.25\n"
ROWS = CLEAN.split("\n", 1)[1]

FORMS = {
    "clean": CLEAN,
    "no_header": ROWS,
    "crlf_and_mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr_alone": CLEAN.replace("\n", "\r"),
    "comments": "#1,2,3,4\n" + ROWS + "# 1,2,3,4\n#end\n",
    "spaces": "  " + CLEAN.replace(",", "   "),
    "comma_and_space": CLEAN.replace(",", ", "),
    "bars": CLEAN.replace(",", " | "),
    "tabs_and_commas": CLEAN.replace(",", "\t").replace(".", ","),
    "spaces_and_commas": ROWS.replace(",", " ").replace(".", ","),
    "quoted_commas": 'x,y,z,intensity\n"5,25","1,5",0,"0,5"\n"9","-1","-0,75","0,25"\n',
    "titles": "sep=,\nScan 12 of 2024, x y z,,\n,,,\n" + CLEAN + ",,,\n\n",
    "title_alone": "Scan 12\n" + ROWS,
    "margins": ",,,,,\n" + "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "margins_alone": "".join(f",{line},\n" for line in ROWS.splitlines()),
    "units_row": CLEAN.replace("intensity\n", "intensity\nm,m,m,-\n"),
    "millimetres_row": "x;y;z;i\nmm;[MM];(cm);\n5250;1500;0;0,5\n9000;-1000;-75;0,25\n",
    "millimetres_comment": "# x y z i\n# mm m m -\n5250 1.5 0 0.5\n9000 -1 -0.75 0.25\n",
    "millimetres_slash": "x/mm,y/m,z_m,i\n5250,1.5,0,0.5\n9000,-1,-0.75,0.25\n",
    "dated_titles": "Scan 2024 03 14\n2024,03\nSite,12,3,2024\n" + CLEAN,
    "savetxt": "# x y z intensity\n5.25e+00,+1.5,0.,.5\n# more\n9,-1,-7.5E-1,0.25",
    "pandas": ",intensity,z,y,x\n0,0.5,0,1.5,5.25\n1,0.25,-0.75,-1,9\n",
    "notes": 'x,y,z,note,intensity\n5.25,1.5,0,7,0.5\n9,-1,-0.75,"a, ""b""",0.25\n',
    "sparse_notes": "x\ty\tz\ti\tnote\n5.25\t1.5\t0\t0.5\t\n9\t-1\t-0.75\t0.25\tcar\n",
    "millimetres": "X (mm) Y (mm) Z [cm] Intensity\n5250 1500 0 0.5\n9000 -1000 -75 0.25\n",
    "veloview": '"intensity","laser_id","Points_m_XYZ:0","Points_m_XYZ:1","Points_m_XYZ:2"\n'
    "0.5,0,5.25,1.5,0\n0.25,1,9,-1,-0.75\n",
    "veloview_twice": "Points_m_XYZ:0,Points_m_XYZ:1,Points_m_XYZ:2,X,Y,Z,intensity\n"
    "5.25,1.5,0,5.25,1.5,0,0.5\n9,-1,-0.75,9,-1,-0.75,0.25\n",
    "ouster": "# frame num: 0\n# TIMESTAMP (ns), ROW, RANGE (mm), REFLECTIVITY (%), "
    "X1 (m), Y1 (m), Z1 (m)\n"
    "1700000000000000000,0,5460,0.5,5.25,1.5,0\n1700000000000000001,1,9086,0.25,9,-1,-0.75\n",
    "livox": "Version,Error Code,Timestamp,X,Y,Z,Reflectivity,Ori_x\nSN,47MD,roll,0\n"
    "5,0x00000000,24441,5.25,1.5,0,0.5,5250\n5,0x00000000,24441,9,-1,-0.75,0.25,9000\n",
}

DOUBTS = {
    "word": (CLEAN.replace("0.25", "n/a"), "line 3 has 'n/a' for 'intensity'"),
    "first_row": (CLEAN.replace("5.25", "oops"), "line 2 has 'oops' for 'x'"),
    "first_row_alone": (ROWS.replace("5.25", "oops"), "line 1 has 'oops' for 'x'"),
    "formula": (CLEAN.replace("9,", "#DIV/0!,"), "line 3 has '#DIV/0!' for 'x'"),
    "first_formula": (ROWS.replace("5.25", "#N/A"), "line 1 has '#N/A' for 'x'"),
    "three_columns": ("oops 1.5 0\n9 -1 -0.75\n", "'oops 1.5 0' could be a title or a damaged"),
    "separator": ("x,y,z,intensity\n" + ROWS.replace(",", ":"), "line 2 is not a point"),
    "all_words": ("x,y,z,intensity\na,b,c,d\n", "no rows"),
    "blank": (CLEAN.replace("1.5", ""), "line 2 has no value for 'y'"),
    "cut": (CLEAN[:-12], "line 3 has 2 values for 4 columns"),
    "total": (CLEAN + "Total,,,0.75\n", "line 4 has 'Total'"),
    "commas_twice": (CLEAN.replace(".", ","), "cannot both separate"),
    "two_marks": ("x;y;z;i\n5.25;1,5;0;1\n", "the other decimal mark"),
    "thousands": ("x\ty\tz\ti\n5,250\t1,500\t0\t1\n", "decimals or thousands"),
    "numbered": ("0,1,2,3\n" + ROWS, "the columns' numbers"),
    "feet": (CLEAN.replace("x,", "x (ft),"), "not in m, cm or mm"),
    "feet_row": (CLEAN.replace("intensity\n", "intensity\nft,ft,ft,\n"), "not in m, cm or mm"),
    "points_above_a_header": (ROWS + CLEAN, "line 3 has 'x'"),
    "cell_of_two_lines": ('x,y,z,i,note\n5,1,0,1,"a\n9,1,0,1,b"\n', "line 2 has a quote"),
    "count": ("//X Y Z Intensity\n3\n" + ROWS.replace(",", " "), "promises 3 points"),
    "other_names": ("east,north,up,power\n" + ROWS, "no field 'x' among 'east'"),
    "two_intensities": ("x,y,z,Signal,Reflectivity\n5,1,0,2,3\n", "no field 'intensity'"),
    "prose": ("Nothing to see.\n", "no rows"),
    "wide": (ROWS.replace("\n", ",7\n"), "5 unnamed columns"),
}


@pytest.mark.parametrize("name", ["spreadsheet.csv", "cloudcompare.txt", "no_header.xyz"])
def test_sample_files(name):
    assert kept_points(CASES / name) == TWO
    assert kept_points(CASES / name, columns="x,y,z,intensity") == TWO


@pytest.mark.parametrize("form", FORMS)
def test_how_a_table_was_saved_changes_nothing(form):
    assert kept_points(write("scan.csv", FORMS[form])) == TWO


@pytest.mark.parametrize("form", DOUBTS)
def test_a_doubt_or_damage_is_named(form):
    content, cause = DOUBTS[form]
    assert cause in refused_by_both(write("scan.txt", content))


def test_columns_settle_what_the_names_leave_open():
    both = "Signal,note,Reflectivity,X,Y,Z\n0.5,a,7,5.25,1.5,0\n0.25,b,7,9,-1,-0.75\n"
    assert kept_points(write("a.csv", both), columns="intensity,a,b,x,y,z") == TWO
    assert kept_points(write("a.csv", "e,n,u,p\n" + ROWS), columns="x,y,z,intensity") == TWO
    in_mm = "E (mm),N (m),U (m),P (mm)\n5250,1.5,0,0.5\n9000,-1,-0.75,0.25\n"
    assert kept_points(write("a.csv", in_mm), columns="x,y,z,intensity") == TWO


def test_a_damaged_intensity_is_not_filled():
    content, cause = DOUBTS["word"]
    assert cause in refused_by_both(write("scan.csv", content), fill={"intensity": 0})


def test_a_blank_first_cell_does_not_shift_the_columns():
    write("scan.csv", ROWS.removeprefix("5.25"))
    assert "line 2 starts with a value" in refused_by_both("scan.csv", fill={"intensity": 0})


def test_a_header_alone_is_an_empty_cloud():
    assert kept_points(write("none.csv", "x,y,z,intensity\n")) == []


def test_text_gives_the_points_that_were_written():
    scan(2000).tofile("scan.bin")
    np.savetxt("scan.txt", scan(2000), "%.9g")
    assert kept_points("scan.txt") == kept_points("scan.bin")


@pytest.mark.usefixtures("points")
def test_labels_beside_other_scans_are_not_clouds():
    write("in/a.csv", CLEAN)
    write("in/poses.txt", ROWS)
    assert len(json_lines("voxelize", "in", "--preset=kitti", "-o", "texts/")) == 2
    Path("scan.bin").rename("in/scan.bin")
    done = pillarize("voxelize", "in", "--preset=kitti", "-o", "out/")
    assert "passed over 1 other file: 1 .txt" in done.stderr
    assert sorted(path.name for path in Path("out").glob("*.npz")) == ["a.npz", "scan.npz"]
