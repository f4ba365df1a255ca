"""An Optuna study, imported and looked at as any other search."""

import json

import optuna

from guild_raytune.reporting.frames import load

KEY, PASSWORD = "sk-4f9a8b7c6d5e4f3a2b1c", "hunter2hunter2"


def objective(trial):
    trial.suggest_int("n", trial.number, trial.number)
    trial.suggest_categorical("db", [f"postgres://me:{PASSWORD}@db/{name}" for name in "ab"])
    trial.set_user_attr("api_key", KEY)
    for step in (0, 10):
        trial.report(trial.number + step, step)
    if trial.number == 2:
        raise optuna.TrialPruned
    return 5 / trial.number**2 if trial.number else 10


def test_a_study_compares_publishes_and_loads(project, monkeypatch):
    name = "<script>x</script>"
    study = optuna.create_study(storage=f"sqlite:///{project.dir}/a b.db", study_name=name)
    study.optimize(objective, n_trials=3)
    console = project.guild("run raytune:import path='a b.db'")
    assert "with 3 new and 0 updated of 3 trials; minimizing value" in console
    assert project.best.flags == study.best_params
    assert project.best.scalars["intermediate_value"] == [(0, 1), (10, 11)]

    compare = console.partition("compare:  guild ")[2].splitlines()[0]
    assert project.guild(f"{compare} --csv -").splitlines()[1].startswith(project.best.short_id)
    status = project.guild("run raytune:status json=yes")
    assert json.loads(status)["trials"] == {"completed": 2, "pruned": 1}
    project.guild("run raytune:publish top=1")
    assert name not in (project.dir / "report/index.html").read_text()
    published = [path.read_bytes() for path in project.dir.glob("report/**/*") if path.is_file()]
    for text in (console.encode(), status.encode(), *published):
        assert KEY.encode() not in text and PASSWORD.encode() not in text

    monkeypatch.setattr("guild.config.guild_home", lambda: str(project.home))
    assert load().best.value == study.best_value
