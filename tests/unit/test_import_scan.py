import pytest

from guild_raytune.client.entry import Entry
from guild_raytune.runner import fork
from guild_raytune.runner.import_scan import scan


def of(folder, main, **others):
    for name, text in {"main": main, **others}.items():
        (folder / f"{name}.py").write_text(text)
    return scan(folder, [folder / "main.py"])


def test_imports_are_followed_through_the_project_only(tmp_path):
    found = of(
        tmp_path, "import helper, wandb", helper="from scipy import stats", unused="import torch"
    )
    assert (found.preload, found.libraries) == (("scipy", "scipy.stats"), ("scipy", "wandb"))
    assert found.obstacle is None


@pytest.mark.parametrize(
    "code",
    [
        "import os\nos.environ['OMP_NUM_THREADS'] = '1'",
        "from os import environ\nenviron.setdefault('A', '1')",
        "import dotenv\ndotenv.load_dotenv()",
        "bucket = hash('word') % 7",
        "import logging\nlogging.basicConfig()\nimport pytorch_lightning",
    ],
)
def test_what_makes_a_fork_unsafe(tmp_path, code):
    assert of(tmp_path, "import helper", helper=code).obstacle.startswith("helper.py ")


def test_a_project_module_that_hides_a_loaded_one(tmp_path):
    entry = Entry.parse(["python", "main.py"])
    (tmp_path / "main.py").touch()
    assert not fork.is_shadowed(entry, tmp_path)
    (tmp_path / "json.py").touch()
    assert fork.is_shadowed(entry, tmp_path)


@pytest.mark.parametrize(
    ("command", "main"),
    [
        ("python3.11 -u train.py --x 1", "train.py"),
        ("/env/bin/python -um guild.op_main pkg.train -- --x 1", "pkg.train"),
        ("${python_exe} -m pkg", "pkg"),
        ("python -O train.py", None),
        ("python -c pass", None),
        ("Rscript train.py", None),
    ],
)
def test_which_commands_can_be_forked(command, main):
    entry = Entry.parse(command.split())
    assert (entry and entry.main) == main


@pytest.mark.parametrize(
    ("code", "reports"),
    [
        ("import guild_raytune as g\ng.report({})", True),
        ("from guild_raytune import report\nreport({})", True),
        ("import guild_raytune\nprint('report', guild_raytune.allocation())", False),
        ("# guild_raytune.report would do too", False),
    ],
)
def test_only_a_use_of_report_counts_as_one(tmp_path, code, reports):
    assert of(tmp_path, code).reports == reports


def test_a_late_import_of_a_library_that_is_there_already_is_safe(tmp_path):
    code = "import torch\ntorch.manual_seed(0)\nfrom torch.optim import swa_utils"
    assert of(tmp_path, code).obstacle is None
