import pytest

from guild_raytune.flags import outputs


@pytest.mark.parametrize(
    ("name", "value", "own"),
    [
        ("out", "@/full", "@/full/ID"),
        ("outputDir", "@/full/", "@/full/ID/"),
        ("trainer.default_root_dir", "@/empty", "@/empty/ID"),
        ("log-dir", "@/full", "@/full/ID"),
        ("folder", "@/empty", "@/empty/ID"),
        ("ckpt_dir", "@/missing/v1.b", "@/missing/v1.b/ID"),
        ("model_path", "@/missing.pt", "@/ID/missing.pt"),
        ("save_path", "@/full/file.pt", "@/full/ID/file.pt"),
        ("out", "linked/new", "linked/new/ID"),
        ("out", "../beside", "../beside/ID"),
        ("out", "inside", None),
        ("out", "/dev/null", None),
        ("out", "@/${lr}", None),
        ("out", ["@/full"], None),
        ("model_dir", "@/full", None),
        ("teacher_output_dir", "@/full", None),
        ("click_log_dir", "@/full", None),
        ("teacher_output_dir", "@/empty", "@/empty/ID"),
        ("checkpoint", "@/full/file.pt", None),
        ("log_file", "@/full/file.pt", None),
        ("data_dir", "@/empty", None),
        ("cache_dir", "@/missing", None),
        ("load_from", "@/missing", None),
        ("device", "/gpu:0", None),
        ("dropout", "@/full", None),
    ],
)
def test_which_flags_name_a_shared_output(tmp_path, name, value, own):
    for folder in ("full", "empty"):
        (tmp_path / folder).mkdir()
    (tmp_path / "full/file.pt").touch()
    value = value.replace("@", str(tmp_path)) if isinstance(value, str) else value
    found = outputs.find({name: value}, {"linked": str(tmp_path / "full")}, tmp_path / "runs/run")
    given = outputs.SharedOutput(**found[name]).value_for("ID") if found else None
    assert given == (own and own.replace("@", str(tmp_path)))


def test_a_second_search_treats_the_folder_as_the_first_did(tmp_path):
    flags = {"ckpt": str(tmp_path / "new")}
    first = outputs.find(flags, {}, tmp_path / "run")
    outputs.make({str(tmp_path / "new/0123abcd"): first["ckpt"]["is_made"]})
    (tmp_path / "new/0123abcd").mkdir()
    assert outputs.find(flags, {}, tmp_path / "run") == first
