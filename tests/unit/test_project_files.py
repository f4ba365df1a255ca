"""Which of the project's files a run sees."""

import os

import pytest

from guild_raytune.core import data_links
from guild_raytune.launch import project_data
from guild_raytune.launch.trial_source import TrialSource
from guild_raytune.runner.project_files import ProjectFiles

SAVES = "torch.save(model, f'checkpoints/{epoch}.pt')\n"
HELPERS = """
def store(where): pickle.dump(model, open(os.path.join(where, "forest.pkl"), "wb"))
def fetch(where): return open(where)
store("mine"); fetch("mine/words.bin")
"""


def linked(tmp_path, script, names, flags=None, command="python train.py"):
    project, run = tmp_path / "project", tmp_path / "run"
    for name, text in (dict.fromkeys(names, "") | {command.split()[1]: script}).items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)
    (run / ".guild").mkdir(parents=True)
    source = TrialSource(project, command.split(), flags or {})
    project_data.of(source, flags or {}).link_into(run, {})
    return run


@pytest.mark.parametrize(
    ("script", "seen", "unseen"),
    [
        ("", "data/x.csv table.parquet run_01.csv clips/run/1.mp4 train.pt", ".env .git/HEAD"),
        ("", "data/results.csv", "checkpoints/last.pt out/model.pt runs/a/x model.pt state.pkl"),
        ("", "a/b.bin", "a/events.out.tfevents.1 env/pyvenv.cfg study.db kaggle.json"),
        ("torch.load('weights/resnet.pth')", "weights/resnet.pth", "weights/other.pth"),
        ("Model.from_pretrained('models/bert')", "models/bert/model.safetensors", "models/a.pt"),
        ("if os.path.exists('model.pt'): torch.load('model.pt')", "", "model.pt"),
        (SAVES + "torch.load('checkpoints/9.pt')", "", "checkpoints/9.pt"),
        (SAVES + "torch.load('checkpoints/pretrained.pt')", "checkpoints/pretrained.pt", ""),
        ("p.add_argument('--out-dir', default='mine')", "", "mine/a.bin"),
        ("p.add_argument('--teacher', default='runs/big.pt')", "runs/big.pt", "runs/small.pt"),
        ("open(Path(__file__).parent / 'scores.csv', 'a')", "", "scores.csv"),
        ("torch.save(m, 'data/last.ckpt')", "data/x.csv", "data/last.ckpt"),
        ("if not os.path.exists('iris.csv'): rows.to_csv('iris.csv')", "iris.csv", ""),
        ("np.save(f'{name}.npy', x); plt.savefig(f'{a}/{b}.png')", "x.npy cats/1.png", ""),
        ("sqlite3.connect('shop.db')", "shop.db", ""),
        (HELPERS, "mine/words.bin", "mine/forest.pkl"),
    ],
)
def test_a_run_sees_inputs_and_no_earlier_output(tmp_path, script, seen, unseen):
    names = [*seen.split(), *unseen.split()]
    run = linked(tmp_path, script, names)
    assert [name for name in names if (run / name).is_symlink()] == seen.split()
    data_links.remove_all(run)
    assert os.listdir(run) == [".guild"]


def test_a_flag_may_name_an_earlier_output_to_start_from(tmp_path):
    names = ["checkpoints/9.pt", "checkpoints/8.pt"]
    run = linked(tmp_path, SAVES, names, {"resume": names[0]})
    assert os.listdir(run / "checkpoints") == ["9.pt"]


def test_what_another_language_writes_is_not_linked(tmp_path):
    run = linked(tmp_path, "sort a.dat > b.dat", ["a.dat", "b.dat"], command="sh run.sh")
    assert ((run / "a.dat").exists(), (run / "b.dat").exists()) == (True, False)


def test_a_database_that_the_script_changes_is_copied(tmp_path):
    run = linked(tmp_path, "sqlite3.connect('shop.db').execute('drop table a ')", ["shop.db"])
    assert (run / "shop.db").is_file()
    assert not (run / "shop.db").is_symlink()


def test_a_large_folder_is_one_link(tmp_path):
    run = linked(tmp_path, "", [f"data/train/{number}.jpg" for number in range(300)])
    assert (run / "data").is_symlink()


def test_the_backup_of_an_interrupted_training_is_hidden():
    assert ProjectFiles("/project").is_hidden("backup", is_folder=True, is_data=False)
