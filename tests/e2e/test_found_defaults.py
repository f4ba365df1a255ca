"""A search knows a script's own values before any trial has run."""


def test_a_plan_holds_the_values_of_the_composed_config(project):
    project.write("train.py", "import hydra\nhydra.main('conf', 'main', None)(print)()")
    project.write("conf/main.yaml", "defaults: [opt: adam]")
    project.write("conf/opt/adam.yaml", "lr: 1e-3")
    project.write("conf/opt/sgd.yaml", "lr: 1e-1\nmomentum: 0.9")
    project.guild("run train.py opt=sgd opt.lr=[0:2] -o raytune --minimize loss --stage")
    plan = project.runs[-1].get("op")["flags-extra"]["raytune"]
    assert (plan["defaults"], plan["types"]) == ({"opt.lr": 0.1}, {"opt.lr": "float"})
    assert plan["unset"] == {"opt.momentum": 0.9}
