"""A report that is published from another shell has no secret of the search."""

import re

SCRIPT = """
    import argparse, os, credentials
    parser = argparse.ArgumentParser()
    parser.add_argument("--x", type=float, default=0.1)
    parser.add_argument("--db_pass", default="FAKE-default")
    print(args := parser.parse_args())
    print("files", credentials.DB, open(os.environ["DOTENV"]).read().split("=")[1])
    print("env", os.environ["DB_PASSWORD"], "and", os.environ["PIN_PASSWORD"], "!")
    print("pin:", os.environ["PIN_PASSWORD"])
    print(f"epoch 4711 {os.environ['MONITOR_KEY']} {args.x}4711")
"""


def test_secrets_of_flags_variables_and_files(project):
    project.write("train.py", SCRIPT)
    project.write("credentials.py", "DB = 'FAKE-0001'")
    project.write("private/.local/.env", "WANDB_API_KEY=FAKE-0002")
    project.write("config.yaml", "lr: 0.1\napiKey: FAKE-0003\n")
    project.write("rows.csv", "a,b\n1,2\n")
    env = {"DB_PASSWORD": "hunter2", "PIN_PASSWORD": "4711", "MONITOR_KEY": "val_loss"}
    env["DOTENV"] = str(project.dir / "private/.local/.env")
    console = project.guild(
        "run train.py x=[0.1] db_pass=[FAKE-a,FAKE-b] -o raytune -N val_loss", env
    )
    console += project.guild("run raytune:publish") + project.guild("run raytune:status")
    files = [path for path in (project.dir / "report").rglob("*.*") if path.suffix != ".png"]
    texts = [re.sub(r'src="data:[^"]*"', "", path.read_text()) for path in files]
    assert not [text for text in [*texts, console] if re.search("FAKE-|hunter2", text)]
    output = next(path for path in files if path.name == "output.txt").read_text()
    assert "env *** and *** !\npin: ***\nepoch 4711 val_loss 0.14711\n" in output
    assert "pin" not in next(path for path in files if path.name == "scalars.csv").read_text()
    assert "Masked in sourcecode/config.yaml: apiKey" in console
    assert "Left out (credentials): sourcecode/credentials.py" in console
    assert "Left out (data): sourcecode/rows.csv" in console
