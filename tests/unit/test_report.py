import csv
import html
import json
import math
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt
from records import add_trial, apply, new_search, varied_search

from guild_raytune.core.errors import UsageError
from guild_raytune.core.events import STDOUT, Output, Scalars
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.states import State
from guild_raytune.reporting import formatting
from guild_raytune.reporting.report import document, writer

GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def test_it_says_what_won_what_failed_and_what_mattered(home, tmp_path):
    search = varied_search(30)
    add_trial(search, {"lr": 1.0, "noise": 0, "kind": "a"}, [1, math.nan])
    failed = add_trial(search, {"lr": 1.0, "noise": 0, "kind": "a"}, [], State.FAILED)
    apply(failed, Output(b"ValueError: no good\nbye\n", STDOUT, 0))
    writer.write(search, tmp_path / "out", 2)
    page, winner = (tmp_path / "out/README.md").read_text(), search.best.trials[0]
    assert f"[{winner.run.short_id}](trials/{winner.run.id}/README.md) reached loss" in page
    assert f"| ValueError: no good | 1 | {failed.run.short_id} |" in page
    assert "ended with loss = nan" in page
    assert "Trials that ended early rank after all that completed." in page
    assert "Pruning saved about" in page
    assert len(re.findall(r"!\[.*\]\(plots/", page)) == 6
    for target in re.findall(r"\]\(((?:plots|trials)/[^)]+)\)", page):
        assert (tmp_path / "out" / target).exists()
    assert next(iter(writer.MaskedAnalysis(search, writer.Masker()).importance)) == "lr"


@pytest.mark.parametrize("values", [[1], [], [math.nan], [0, -1e308]])
def test_a_search_of_one_trial(home, tmp_path, values):
    search = new_search()
    add_trial(search, {"x": 1}, values)
    writer.write(search, tmp_path / "out", 3)
    assert ("none won" in (tmp_path / "out/README.md").read_text()) == (search.best is None)


def test_publishing_again_replaces_only_our_own_files(home, tmp_path):
    search, out = new_search(), tmp_path / "out"
    first, second = add_trial(search, {}, [2]), add_trial(search, {}, [3])
    writer.write(search, out, 2)
    for path in (out / "notes.md", out / "trials" / first.run.id / "mine.txt"):
        path.write_text("mine")
    third = add_trial(search, {}, [1])
    writer.write(search, out, 1)
    assert [path.name for path in (out / "trials" / first.run.id).iterdir()] == ["mine.txt"]
    assert not (out / "trials" / second.run.id).exists()
    assert (out / "trials" / third.run.id / "scalars.csv").exists()
    assert (out / "notes.md").read_text() == "mine"


def test_someone_elses_readme_is_not_overwritten(home, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    with pytest.raises(UsageError, match="is not from an earlier report"):
        writer.write(new_search(), tmp_path, 3)


def test_no_secret_and_no_formula_is_published(home, tmp_path, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "k3y-in-the-env")
    search = new_search()
    trial = add_trial(
        search, {"api_key": "k3y-in-a-flag", "db": "s://me:k3y@host", "tokenizer": "bert-base"}, [1]
    )
    apply(trial, Output(b"k3y-in-the-env and https://host/?token=k3y-in-a-url\n", STDOUT, 0))
    apply(trial, Scalars([Scalar("=cmd()", -1, 0)]))
    (trial.run.dir / ".env").write_text("k3y")
    trial.run.path("manifest").write_text("s .env - .env\n")
    writer.write(search, out := tmp_path / "out", 1)
    texts = [path for path in out.rglob("*") if path.is_file() and path.suffix != ".png"]
    assert not [p for p in texts if "k3y" in re.sub(r'src="data:[^"]*"', "", p.read_text())]
    assert "bert-base" in (out / "README.md").read_text()
    rows = list(csv.DictReader((out / "trials" / trial.run.id / "scalars.csv").open()))
    assert [(row["tag"], row["last_val"]) for row in rows if "cmd" in row["tag"]] == [
        ("'=cmd()", "-1.0")
    ]


@given(
    st.text("ab1 _*`|<>&[]()#!\\~-+.:$=", min_size=1)
    .map(lambda text: " ".join(text.split()))
    .filter(bool)
)
def test_any_text_stays_text_in_markdown(text):
    blocks = [document.Paragraph([text]), document.Table(["h"], [[text]]), document.Code(text)]
    rendered = GITHUB.render(document.as_markdown(blocks))
    shown = re.findall(r"<(?:p|td|code [^>]*)>(.*?)\n?</(?:p|td|code)>", rendered, re.DOTALL)
    assert [html.unescape(part) for part in shown] == [text] * 3


def with_source(trial, files):
    for name, text in files.items():
        (trial.run.dir / name).parent.mkdir(parents=True, exist_ok=True)
        (trial.run.dir / name).write_text(text)
    trial.run.path("manifest").write_text("".join(f"s {name} - {name}\n" for name in files))


def test_credentials_are_left_out_and_their_values_masked(home, tmp_path):
    search, said = new_search(), []
    trial = add_trial(search, {"cmd": "x --token k3y-in-cmd", "monitor_key": "val_loss"}, [1])
    cell = {"cell_type": "code", "source": ["login(token='k3y-in-cell')"], "outputs": ["k3y"]}
    files = {
        "credentials.py": "DB = 'k3y-in-py'\nMONITOR = 'val_loss'",
        "keys/hf_token.txt": "k3y-in-txt\n",
        ".env": "DB_PASSWORD=k3y\nMODEL=resnet50",
        "secretary.py": "x = 'k3y-in-py'",
        "a.ipynb": json.dumps({"cells": [cell]}),
    }
    with_source(trial, files)
    printed = b"k3y-in-py k3y-in-txt k3y k3y-in-cmd k3y-in-cell resnet50 val_loss 0.5\n"
    apply(trial, Output(printed, STDOUT, 0))
    apply(trial, Scalars([Scalar("k3y-in-py", 1, 0), Scalar("db_password", 482913, 0)]))
    writer.write(search, out := tmp_path / "out", 1, said.append)
    own = out / "trials" / trial.run.id
    assert (own / "output.txt").read_text() == "*** *** *** *** *** resnet50 val_loss 0.5\n"
    assert sorted(path.name for path in (own / "sourcecode").iterdir()) == [
        "a.ipynb",
        "secretary.py",
    ]
    texts = [path for path in out.rglob("*.*") if path.suffix not in (".png", ".html")]
    assert not [path for path in texts if re.search("k3y|482913", path.read_text())]
    assert "Masked in sourcecode/secretary.py: DB" in said
    assert "sourcecode/credentials.py" in said[-2]
    assert "Masked in flags.yml: token" in (out / "README.md").read_text()


def test_a_searched_password_is_on_no_axis(home):
    search = new_search()
    for pin in (1111, 2222):
        add_trial(search, {"password": pin}, [1])
    search.infer_space()
    assert writer.MaskedAnalysis(search, writer.Masker()).axes[0].labels == ["***", "***"]
    assert formatting.flag_range("password", search.data.space["password"]["text"]) == "***"


def test_a_report_holds_no_data(home, tmp_path):
    search, said = new_search(), []
    trial = add_trial(search, {}, [1])
    source = {"train.py": "x = 1", "conf/data/mnist.yaml": "n: 1", "params.json": '{"lr": [1, 2]}'}
    data = {"a.csv": "1,2", "a.txt": "a", "rows.json": '[{"a": 1}]', "data/1.json": '{"a": 1}'}
    source["main.yaml"] = "defaults:\n" + "".join(f"- group{n}: a\n" for n in range(12))
    data["people.yaml"] = "- name: a\n  ill: yes\n"
    data["nested.yaml"] = "people:\n" + "- name: a\n" * 11
    data["nested.toml"] = "[[people]]\nname = 'a'\n" * 11
    data["columns.json"] = f'{{"age": {[1] * 11}, "ill": {[0] * 11}}}'
    with_source(trial, source | data | {"table.py": "x = 1\n" * 10**5, "linked.py": ""})
    (trial.run.dir / "linked.py").unlink()
    (trial.run.dir / "linked.py").symlink_to(trial.run.dir / "a.csv")
    (trial.run.dir / "loop").symlink_to(trial.run.dir)
    for index in range(1100):
        (trial.run.dir / f"sample{index}").touch()
    apply(trial, Output(b"first\n" + b"a line of output\n" * 10**5 + b"last\n", STDOUT, 0))
    writer.write(search, tmp_path / "out", 1, said.append)
    own = tmp_path / "out/trials" / trial.run.id
    files = [path for path in (own / "sourcecode").rglob("*") if path.is_file()]
    assert {str(path.relative_to(own / "sourcecode")) for path in files} == set(source)
    assert (own / "runfiles.csv").read_text().count("\n") == 1001
    lines = (own / "output.txt").read_text().splitlines()
    assert (lines[0], lines[-1], len(set(lines))) == ("first", "last", 4)
    assert len(lines) < 40_000
    assert any(line.startswith("Left out (data): sourcecode/a.csv, ") for line in said)
