import itertools
import re
from pathlib import Path

import numpy as np
import pytest

from jaxnn import spectra

HEAD = "##TITLE=t\n##XUNITS=1/CM\n##YUNITS=ABSORBANCE\n"
HEAD += "##FIRSTX={}\n##LASTX={}\n##NPOINTS={}\n##YFACTOR=0.5\n"
TABLE = "##XYDATA=(X++(Y..Y))\n"


def lettered(number, plus, minus):
    digits = str(abs(number))
    return (plus if number >= 0 else " " + minus)[int(digits[0])] + digits[1:]


def encode(values, x, form, repeats, width):
    lines, overlap = [], form == "DIF"
    for start in range(0, len(values), width):
        row = values[start : start + width + overlap].tolist()
        tokens = {
            "AFFN": [f" {v:.6E}" for v in row],
            "PAC": [f"{v:+d}" for v in row],
            "SQZ": (squeezed := [lettered(v, "@ABCDEFGHI", "abcdefghi") for v in row]),
            "DIF": squeezed[:1]
            + [lettered(d, "%JKLMNOPQR", "jklmnopqr") for d in np.diff(row).tolist()],
        }[form]
        if repeats:
            runs = [(token, len(list(run))) for token, run in itertools.groupby(tokens)]
            tokens = [token + (lettered(n, " STUVWXYZs", "") if n > 1 else "") for token, n in runs]
        lines.append(f"{x[start]:g}" + "".join(tokens))
    return HEAD.format(x[0], x[-1], len(x)) + TABLE + "\n".join(lines) + "\n##END=\n"


def read(text, **units):
    Path("one.jdx").write_bytes(text if isinstance(text, bytes) else text.encode())
    return spectra.read("one.jdx", **units)


@pytest.mark.parametrize(
    ("form", "repeats"), [("AFFN", 0), ("PAC", 0), ("SQZ", 0), ("SQZ", 1), ("DIF", 0), ("DIF", 1)]
)
def test_every_encoding_comes_back(form, repeats):
    rng = np.random.default_rng(0)
    for _ in range(60):
        steps = np.repeat(
            rng.integers(-600, 600, 12) * rng.integers(2, size=12), rng.integers(1, 15, 12)
        )
        values, direction = steps.cumsum() if rng.random() < 0.5 else steps, rng.choice([-2, 2])
        x = 1000 + direction * np.arange(len(values))
        (found,) = read(encode(values, x, form, repeats, rng.integers(1, 30)))
        assert found.y.tolist() == (values / 2).tolist() and found.x.tolist() == x.tolist()


def test_the_standards_own_example_with_comments_and_an_end_mark():
    text = (
        HEAD.format(1, 10, 10)
        + "##CAS Registry No= 95-13-6 $$ indene\n##ORIGIN=here\nand there\n"
        + TABLE
    )
    for table in ("1 1 2 3 3 2 1 0 -1 -2 -3", "1ABCCBA@abc $$ squeezed", "1AJT%jX\n10c"):
        (found,) = read((text + table + "\n##END=\n\x1a").replace("\n", "\r\n"))
        assert (2 * found.y).tolist() == [1, 2, 3, 3, 2, 1, 0, -1, -2, -3]
    assert (found.cas, found.header["ORIGIN"], found.path) == (
        "95-13-6",
        "here\nand there",
        "one.jdx",
    )


def test_linked_blocks_pairs_and_peaks():
    peaks = "##TITLE=ms\n##XUNITS=M/Z\n##NPOINTS=3\n"
    peaks += "##PEAK TABLE=(XY..XY)\n15,20 16, 999\n17,3;\n##END=\n"
    pairs = "##TITLE=xy\n##XFACTOR=2\n##XYPOINTS=(XY..XY)\n1.5, 2e-1; 2.5, ?\n##END=\n"
    text = "##TITLE=all\n##BLOCKS={}\n" + peaks + pairs + "##END=\n"
    first, second = read(text.format(2))
    assert first.is_peaks and first.y.tolist() == [20, 999, 3] and not second.is_peaks
    np.testing.assert_array_equal([second.x, second.y], [[3, 5], [0.2, np.nan]])
    with pytest.raises(ValueError, match="only 2 of the ##BLOCKS=3"):
        read(text.format(3))


def test_a_file_that_is_cut_or_lacks_a_line_is_never_a_short_spectrum():
    text = encode(np.arange(40) ** 2, np.arange(40) * 10, "DIF", True, 8)
    lines = text.splitlines(keepends=True)
    cut = [text[:end] for end in range(9, len(text) - 2)]
    for damaged in cut + ["".join(lines[:i] + lines[i + 1 :]) for i in range(7, len(lines))]:
        with pytest.raises(ValueError, match=r"one\.jdx, line \d+: "):
            read(damaged)


@pytest.mark.parametrize(
    ("count", "table", "message"),
    [
        (4, "1AJJ\n3DJ", "line 10: the check value is 4, but the line before ends on 3"),
        (4, "1As99999999999999", "line 9: there are more points than the 4"),
        (10**12, "1As99999999999", "line 6: a file can hold"),
        (4, "1 1 2 x 4", "line 9: 'x' is not a number"),
        (4, "90 1 2 3 4", "line 9: the line starts at 90"),
        (4, "1 1 2 3", "line 10: the table ends after 3 points"),
    ],
)
def test_damage_is_named_with_its_line(count, table, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        read(HEAD.format(1, 4, count) + TABLE + table + "\n##END=\n")


@pytest.mark.parametrize(
    "text",
    [
        "cm-1,%T\n4000,91.5\n3998.5,90\n",
        "\ufeffSample 7, neat\r\n\r\ncm-1;%T\r\n4000;91,5\r\n;\r\n3998,5;90;\r\n",
        'Wavenumber\tTransmittance\n"4000"\t9.15E+01\n3998.5\t90\n\n[Comments]\n',
        "XUNITS\t1/CM\nYUNITS\tTRANSMITTANCE\nXYDATA\n4000\t91.5\n3998.5\t90",
        "cm-1;%T;\n4 000;91,5;checked\n3\u00a0998,5;90",
        "# cm-1 T\n  4000    91.5\n  3998.5  90\n",
        '%T,cm-1\n"91,5",4000\n90,"3998,5"\n',
    ],
)
def test_two_columns_as_people_save_them(text):
    (found,) = read(text)
    assert (found.x.tolist(), found.y.tolist()) == ([4000, 3998.5], [91.5, 90])
    np.testing.assert_allclose(spectra.standard(found).y, -np.log10([0.9, 0.915]))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1,2\n2,oops\n3,4\n4,5", "line 2: expected two numbers"),
        ("1,2\n2,3\n3,4\n4", "line 4: expected two numbers"),
        ("x,y\nn/a,3\n2,3\n3,4", "line 2: expected two numbers"),
        ("1,2,3\n4,5,6", "expected two columns"),
        ("1,002\t0.5\n998\t0.6", "thousands"),
        ("1.002;5\n998;6", "thousands"),
        ("1,2\n3,4".encode("utf-16"), "UTF-8"),
        ("", "expected two columns"),
    ],
)
def test_doubtful_columns_are_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


def test_a_long_file_with_every_other_line_empty():
    assert len(read("".join(f"{i},{i % 7}\n\n" for i in range(150)))[0].x) == 150


def test_a_folder_gives_the_good_and_lists_the_rest():
    Path("all/deeper").mkdir(parents=True)
    for name, text in {
        "a.csv": "1,2\n3,4",
        "deeper/b.TXT": "5 6\n7 8",
        "c.jdx": "##TITLE=c",
        ".hidden": "",
    }.items():
        Path("all", name).write_text(text)
    with pytest.warns(UserWarning, match="1 files could not be read"):
        found = spectra.read("all", y_unit="absorbance")
    assert [(one.title, one.y_unit) for one in found] == [("a", "absorbance"), ("b", "absorbance")]
    assert list(found.failures) == [str(Path("all/c.jdx"))]
