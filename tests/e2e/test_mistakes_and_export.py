"""A mistake costs one round of trials, and a winner can leave Guild."""

import yaml

SECRET = "FAKE-key-0010"
VARIABLES = """
    import json, os
    lr = 0.5
    seed = 1
    api_key = "none"
    out_dir = "out"
    os.makedirs(out_dir, exist_ok=True)
    open(f"{out_dir}/model.txt", "w").write(f"{lr} {seed} {open('data/part').read()}")
    json.dump({"key": api_key, "lr": lr}, open("result.json", "w"))
    print("loss:", lr + seed)
    """


def test_a_flag_that_a_config_file_replaces_stops_the_search(project):
    project.write("settings.py", "lr = 0.001")
    project.write(
        "train.py",
        "lr = 0.5\ndecay = 0.1\nexec(open('settings.py').read())\nprint('loss:', lr + decay)",
    )
    console = project.refused(
        "run train.py lr=uniform[0.1:1.0] decay=uniform[0.0:1.0] -o raytune -Fo max-concurrent=1"
    )
    assert "replaced the value of lr" in console
    assert "each had lr=0.001 instead" in console
    assert len(project.trials) == 2


def test_a_mistake_costs_one_round_and_hydra_does_not_hide_it(project):
    project.write("config.yaml", "lr: 1\nmodel: {_target_: absent.Net}")
    project.write(
        "train.py",
        """
        import hydra
        @hydra.main(config_path=".", config_name="config", version_base=None)
        def main(config):
            hydra.utils.instantiate(config.model, lr=config.lr)
        main()
        """,
    )
    console = project.refused(
        f"run train.py lr=[1,2,3,4] +api_key={SECRET} -o raytune -Fo max-concurrent=1"
    )
    assert "train '+api_key=***' lr=1\n" in console
    assert "before any step: ModuleNotFoundError: No module named 'absent'" in console
    assert len(project.trials) == 2
    assert "has no winner" in project.refused("run raytune:export")


def test_the_exported_command_trains_the_winner(project):
    project.write("train.py", VARIABLES)
    project.write("data/part", "rows")
    project.write("result.json", "the user's")
    flags = f"lr=[0.2,0.1] seed=[1,2] api_key={SECRET} out_dir={project.gates}/models"
    options = "-Fo link=data -Fo average-over=seed"
    project.guild(f"run train.py {flags} -o raytune --minimize loss {options}")
    console = project.guild(f"run raytune:export search={project.search.short_id}")
    model = project.dir / "model"
    one = model / "seed=2"
    assert yaml.safe_load((one / "flags.yml").read_text()).items() >= {("lr", 0.1), ("seed", 2)}
    assert (one / "files/out_dir-output/model.txt").read_text() == "0.1 2 rows"
    assert '"lr": 0.1' in (one / "files/result.json").read_text()
    assert (one / "source/data").is_symlink()
    assert not any(SECRET in path.read_text() for path in model.rglob("*") if path.is_file())

    assert "train:      sh model/seed=2/train.sh" in console
    assert (
        project.finish(project.spawn(["sh", one / "train.sh"], {"API_KEY": "k"})) == "loss: 2.1\n"
    )
    assert (one / "source/out_dir-output/model.txt").read_text() == "0.1 2 rows"
    assert (project.dir / "result.json").read_text() == "the user's"
    assert "dest=model-2" in project.refused("run raytune:export")
