"""The built-in operations, in the form of guild.yml."""

from typing import Any

from guild_raytune.compat.guild.models import OPERATIONS
from guild_raytune.integrations.lightning import DEFAULT_EPOCHS
from guild_raytune.plan.options import PLAIN_FLAGS, SETTABLE, TABLE

TRAIN, TUNER, LAUNCH = (f"{OPERATIONS}.{name}" for name in ("train", "tuner", "launch"))

# These hold only while no model or trainable of the user's is named.
BUNDLED_FLAGS = {
    "lr": ("loguniform[1e-4:1e-1]", "Learning rate"),
    "hidden": ([32, 64, 128], "Units in the hidden layer"),
    "batch_size": (64, "Samples in a batch"),
    "seed": (0, "Random seed"),
}
BUNDLED_OPTIONS = {"scheduler": "asha"}

_SEARCH = """\
Search an operation's flags with Ray Tune; every trial is a Guild run.

Use it as 'guild run OPERATION -o raytune', and give the options below as '-Fo NAME=VALUE'.
"""
_TRAIN = """\
Tune a Lightning model or a Tune trainable with Ray Tune.

With no flags it tunes a small classifier on scikit-learn's digits under ASHA. For your own, name \
'model' and 'data'. Any other flag goes to the constructor that takes it: 'model.X' and 'data.X' \
say which, and 'trainer.X' goes to the Trainer. Give flags lists or functions, such as \
lr='loguniform[1e-4:1e-1]', to search them. 'guild run raytune --help-op' lists the options for -Fo.
"""
_COMMAND = """\
Tune any command with Ray Tune.

Give the command as cmd='python -m pkg.train --epochs 9'. It is split into words as a shell would \
split it, but no shell runs it. {name} in it stands for that flag's value, and the other flags are \
passed as 'pass-as' says. Give flags lists or functions, such as lr='loguniform[1e-4:1e-1]', to \
search them. 'guild run raytune --help-op' lists the options for -Fo.
"""
_SWEEP = """\
Run a W&B sweep file as a search, with no account and no server.

The program gets its arguments and its wandb.config as under 'wandb agent'. Flags, -m, --minimize, \
--maximize and -Fo on the command line override the file.
"""
SWEEP_FILE = "sweep.yaml"
_STATUS = "Show a search's progress, its running trials, its leaders and its failures."
_ADD = """\
Make a search run one configuration next.

Give its flags, as in lr=0.003 hidden=64. A searched flag that you leave out has the script's \
default. A search that is not running takes it up when you restart it.
"""
_SET = """\
Change the limits or the ranges of a search while it runs.

Give a flag another range, as in lr='loguniform[1e-5:1]', and earlier trials still count. \
With max-concurrent=0 the running trials finish, and then the search waits. The value null takes a \
limit away. A search that is not running takes the change up when you restart it.
"""
_CONFIRM = """\
Run a search's best configurations again, to see whether its winner really is the best.

Give one flag a list of values, as in seed='range[1:5]'. Each configuration runs once for each \
value, in a new search that ranks them by their means.
"""
_EXPORT = """\
Write a search's winner to a folder: its files, its checkpoint, its flags and its plain command.
"""
_PUBLISH = "Write a report on a search, as Markdown and HTML."
_IMPORT = "Import Ray Tune's results or Optuna's studies as Guild runs."
_CHECK = "Show which CPUs and GPUs reach a trial and its DataLoader, and where any are lost."
CONFIRM_TOP = 3
_TOP = {"description": "How many configurations to run", "type": "int", "default": CONFIRM_TOP}
_WHICH = {"description": "The start of a search's id (default is the latest)", "type": "string"}


def search() -> dict[str, Any]:
    flags = {name: _option(name) for name in TABLE}
    return _operation("search", _SEARCH, flags) | {"can-stage-trials": True}


def built_in() -> dict[str, Any]:
    bundled = {
        name: {"default": default, "description": f"{meaning}, for the bundled classifier"}
        for name, (default, meaning) in BUNDLED_FLAGS.items()
    }
    train_flags = trainer_flags() | bundled | {name: _option(name) for name in PLAIN_FLAGS}
    command_flags = {"cmd": _flag("The command", "string"), "pass-as": _option("pass-as")}
    meanings = {name: row.metadata["meaning"] for name, row in TABLE.items()}
    meanings["max-trials"] = "How many configurations the searcher chooses in all"
    publish_flags = {
        "search": _WHICH,
        "dest": _flag("The folder to write to", "string", default="report"),
        "top": _flag("Trials that get a page of their own", "int", default=3, min=0),
    }
    import_flags = {
        "path": _flag(
            "A folder of Tune's results, or Optuna's SQLite or journal file",
            "existing-path",
            required=True,
        ),
        "minimize": _flag("The scalar that ranks trials, if lower is better", "string"),
        "maximize": _flag("The scalar that ranks trials, if higher is better", "string"),
    }
    return {
        "train": _searchable(TRAIN, _TRAIN, train_flags),
        "command": _searchable(LAUNCH, _COMMAND, command_flags),
        "sweep": _searchable(
            LAUNCH, _SWEEP, {"file": _flag("The sweep file", "string", default=SWEEP_FILE)}
        ),
        "status": _in_place(_STATUS, {"json": _flag("Print JSON", "boolean")}),
        "add": _in_place(_ADD, {}),
        "set": _in_place(_SET, {name: {"description": meanings[name]} for name in SETTABLE}),
        "confirm": _in_place(_CONFIRM, {"top": _TOP}),
        "export": _in_place(
            _EXPORT, {"dest": _flag("The folder to write to", "string", default="model")}
        ),
        "publish": _operation("publish", _PUBLISH, publish_flags),
        "import": _operation("import_results", _IMPORT, import_flags),
        "check": _operation("check", _CHECK, {}),
    }


def trainer_flags() -> dict[str, Any]:
    return {
        "model": _flag("A LightningModule, as module:Name", "string"),
        "data": _flag("A LightningDataModule, as module:Name", "string"),
        "trainable": _flag("In place of those, a Tune trainable as module:name", "string"),
        "data-dir": _flag("A folder that every trial reads, passed on as 'data_dir'", "path"),
        "epochs": _flag(f"The Trainer's max_epochs (default is {DEFAULT_EPOCHS})", "int"),
        "train-workers": _flag("DDP processes in each trial (default is 1)", "int"),
    }


def _searchable(module: str, description: str, flags: dict[str, Any]) -> dict[str, Any]:
    command = f"${{python_exe}} -um {module}"
    return {"description": description, "exec": command, "flags": flags, "raytune": {}}


def _in_place(description: str, flags: dict[str, Any]) -> dict[str, Any]:
    return _operation("in_place", description, {"search": _WHICH} | flags)


def _operation(module: str, description: str, flags: dict[str, Any]) -> dict[str, Any]:
    return {
        "description": description,
        "exec": f"${{guild_python_exe}} -um {OPERATIONS}.{module}",
        "flags": flags,
        "sourcecode": False,
        "output-scalars": False,
        "pip-freeze": False,
    }


def _flag(description: str, kind: str, **more: Any) -> dict[str, Any]:
    return {"description": description, "type": kind, **more}


def _option(name: str) -> dict[str, Any]:
    row = TABLE[name].metadata
    return {"description": f"{row['meaning']} (default is {row['shown']})".replace("`", "'")}
