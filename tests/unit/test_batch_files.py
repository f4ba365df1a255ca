import tempfile
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guild_raytune.compat.guild.operation import encode_flag
from guild_raytune.core.errors import UsageError
from guild_raytune.launch import batch_files

KNOWN = {"lr": 0.1, "name": "plain"}


def read(data, suffix=".csv", known=KNOWN, **options):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "trials" + suffix)
        path.write_bytes(data)
        return batch_files.read(path, known, **options)


def test_a_flags_default_tells_a_text_from_a_number():
    rows = read(b"name,n\n007,32.0\n1e3,8\n", known={"name": "a", "n": 1})
    assert repr(rows) == repr([{"name": "007", "n": 32}, {"name": "1e3", "n": 8}])


@given(
    st.lists(st.tuples(st.floats(1e-6, 1e3), st.sampled_from(["a", "b c", "é"])), min_size=1),
    st.sampled_from([",", ";", "\t", ", "]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n", "\r\n \r\n"]),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le"]),
    st.sampled_from([str.lower, str.upper, str.title]),
    st.booleans(),
)
def test_any_dialect_gives_the_same_trials(rows, delimiter, newline, encoding, case, comma):
    point = "," if comma and delimiter == ";" else "."
    lines = [
        map(case, KNOWN),
        ["", ""],
        *([repr(lr).replace(".", point), name] for lr, name in rows),
    ]
    text = newline.join(delimiter.join(line) for line in lines)
    assert read(text.encode(encoding)) == [{"lr": lr, "name": name} for lr, name in rows]


@given(
    st.binary(max_size=60) | st.text(',;"\nlr1 [{', max_size=30).map(str.encode),
    st.sampled_from([".csv", ".json", ".yml"]),
)
def test_anything_gives_trials_or_a_message(data, suffix):
    try:
        assert all(set(row) <= set(KNOWN) for row in read(data, suffix))
    except UsageError as error:
        assert str(error).startswith(f"batch file trials{suffix}: ")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "holds no trials"),
        (b"lr\n", "holds no trials"),
        (b"0.1,a\n0.2,b\n", "The first row must name flags"),
        (b"lrr\n1\n", "Did you mean 'lr'"),
        (b"My trials\nlr,name\n1\n", "line 3 has 1 of 2 values"),
        (b"lr\n1\n#DIV/0!\n", "in line 3, lr is the error #DIV/0!"),
        (b"name\n#N/A\n", "name is the error #N/A"),
        (b"name\n[ms]\n1\n", "line 2 has the unit"),
        (b"lr\n1\nn/a\n", "lr takes a number, but in trial 2 is 'n/a'"),
        (b"lr,LR\n1,2\n", "appears twice"),
        (b"lr,name\n0,1,a\n", "line 2 has a value under no heading"),
        (b"lr,name\n1\n", "line 2 has 1 of 2 values"),
        (b"lr\tname\n1,000\ta\n", "line 2, lr=1,000 could mean 1000 or 1.00"),
        (b"lr;name\n0,25;a\n1.200;b\n", "line 3, lr=1.200 could mean 1200 or 1.20"),
        (b"lr;name\n10;a\n1.200;b\n", "lr=1.200 could mean"),
        (b"lr\tname\n0,25\ta\n12.345\tb\n", "12345 or 12.3450"),
        (b'lr,name\n"0,25",a\n1.200,b\n', "lr=1.200 could mean"),
        (b"lr;name\n0.25;a\n1,200;b\n", "lr=1,200 could mean"),
        (b"lr;name\n1.200,5;a\n", "lr takes a number"),
        (b"lr;name\n1;0,1\n", "Write 0.1 or '0,1'"),
        (b"name,lr\na,1\nb,2\nTotal,7\n", "line 4 starts with Total"),
        (b"name,lr\na,1\nb,2\nAverage,1.5\n", "line 4 starts with Average"),
        ("name\nшлюз\n".encode("cp1251"), "name in trial 1 .* not UTF-8"),
        ("name\na\ngröße\n".encode("cp1252"), "name in trial 2 .* not UTF-8"),
        ("name\n実験\n".encode("shift_jis"), "not UTF-8"),
        (b",lr\n32,0.1\n", "the first column has no heading, but holds '32' in line 2"),
        (b"PK\3\4\0\0", "it is not text"),
    ],
)
def test_refusals(data, message):
    with pytest.raises(UsageError, match=message):
        read(data)


@pytest.mark.parametrize(
    ("text", "rates"),
    [
        ("lr,name\n1.200,a\n", [1.2]),
        ("lr;name\n0.25;a\n1.200;b\n", [0.25, 1.2]),
        ("lr;name\n0,25;a\n1,200;b\n3;c\n", [0.25, 1.2, 3]),
        ('lr,name\n"0,25","64,128"\n', [0.25]),
        ("name;lr\na;0,5\nb;2\nTOTAL:;2,5\n", [0.5, 2]),
        ("name,lr\na,1\nb,2\nSubtotal,3\nc,4\nGrand total,7\n", [1, 2, 4]),
        ("lr,name\n1,a\n2,b\nSum,\n", [1, 2]),
        (",lr,name\n,1,a\nTotal,1,\n", [1]),
        ("name,lr\na,1\nTotal\n", [1]),
        (",lr\n0,0.5\n1,2\n", [0.5, 2]),
        ('"","lr"\n"1",0.5\n"2",2\n', [0.5, 2]),
        ("name,lr\nmean,1\ntotal,1\nsum,2\n'Total',4\n", [1, 1, 2, 4]),
    ],
)
def test_numbers_and_totals_of_a_spreadsheet(text, rates):
    assert [row["lr"] for row in read(text.encode())] == rates


@pytest.mark.parametrize("encoding", ["cp1251", "koi8-r", "shift_jis"])
def test_a_code_page_does_not_matter_outside_the_cells(encoding):
    assert read("Мой план\nlr;name\n0,5;a\n".encode(encoding)) == [{"lr": 0.5, "name": "a"}]


@pytest.mark.parametrize(
    "declaration",
    [{"known": {"aug": False}}, {"known": {"aug": None}, "is_boolean": "aug".__eq__}],
)
def test_a_boolean_flag_takes_only_booleans(declaration):
    rows = read(b'aug\nTRUE\nno\n1\n0\n"[yes,no]"', **declaration)
    assert [row["aug"] for row in rows] == [True, False, 1, 0, [True, False]]
    for cell in ("WAHR", "FAUX", "Y", "2", '"[yes,nein]"', "choice[ja:no]"):
        with pytest.raises(UsageError, match="aug is a boolean, but in trial 2"):
            read(f"aug\nyes\n{cell}".encode(), **declaration)


def test_saved_text_is_no_formula_and_reads_back(tmp_path):
    trials = [{"lr": -1, "name": name} for name in ("=1+2", "@cmd", "-x", "+it's", "a,b")]
    batch_files.write(tmp_path / "saved.csv", trials, encode_flag)
    cells = [line.partition(",")[2] for line in (tmp_path / "saved.csv").read_text().splitlines()]
    assert not [cell for cell in cells if cell.startswith(tuple("=+-@"))]
    assert read((tmp_path / "saved.csv").read_bytes()) == trials


@pytest.mark.parametrize(
    "above", ["My trials", "# lr, and a name", "Plan, by hand;;\n\n;;", "sep=;\nSweep;", "// v2"]
)
def test_titles_and_comments_above_the_headings_are_skipped(above):
    assert read(f"{above}\nlr;name\n0,5;a\n".encode()) == [{"lr": 0.5, "name": "a"}]


ALIASES = "- &a0 [1, 1]\n" + "".join(f"- &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("text", "suffix", "message"),
    [
        ("lr\n" + "1" * (21 << 20), ".csv", "larger than 20 MB"),
        ("lr\n" + "1\n" * 200_000, ".csv", "more than 100,000 rows"),
        (ALIASES, ".yml", "aliases repeat more than 1,000,000"),
        ("- lr: &a [*a]", ".yml", "aliases repeat"),
        ("[" * 5000 + "]" * 5000, ".yml", "nested more than 50 deep"),
        ("[" * 5000 + "]" * 5000, ".json", "nested more than 50 deep"),
        ('{"lr": ' + "[" * 99 + "]" * 99 + "}", ".json", "nested more than 50 deep"),
        ("lr\n" + "[" * 5000 + "]" * 5000, ".csv", "nested more than 50 deep"),
        ("lr\nrange[0:1000000000000]", ".csv", "a list of more than 1,000,000 values"),
        ('- lr: "linspace[0:1:1e12]"', ".yml", "a list of more than 1,000,000 values"),
        ("lr\n[1]*99999999999", ".csv", "a list of more than 1,000,000 values"),
        ("lr\nrange[0:9:0]", ".csv", "a step of 0"),
    ],
    ids=lambda value: value[:12],
)
def test_what_is_too_large_is_refused(text, suffix, message):
    with pytest.raises(UsageError, match=message):
        read(text.encode(), suffix)


def test_aliases_and_sequences_within_the_limits_are_read():
    text = b"- &first {lr: 'range[1:3]', name: a}\n- {<<: *first, name: b}"
    assert read(text, ".yml") == [{"lr": [1, 2, 3], "name": name} for name in "ab"]
