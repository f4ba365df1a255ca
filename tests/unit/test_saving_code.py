"""A script that keeps its best model in silence shows that in its source."""

import pytest
from logs import rank

from guild_raytune.core.objective import Objective
from guild_raytune.core.source import Module
from guild_raytune.metrics.sources import saving_code

SAVE = "\n    torch.save(model, 'model.pt')"
LOG = "wandb.log({'val_acc': a, 'val_f1': f})\n"


@pytest.mark.parametrize(
    ("objective", "source", "expected"),
    [
        ("-val_acc", f"{LOG}if a > best:{SAVE}", True),
        ("-val_acc", f"{LOG}if f > best:{SAVE}", False),
        ("-val_acc", f"{LOG}if a < best:{SAVE}", False),
        ("-val_acc", f"{LOG}if not a > best:{SAVE}", False),
        ("-val_acc", f"{LOG}if a > best: best = a", False),
        ("-val_acc", f"{LOG}if a > threshold:{SAVE}", False),
        ("-val_acc", f"{LOG}is_best = a > best_acc", True),
        ("-Val Accuracy", f"if self.best_acc <= valid_acc:{SAVE}", True),
        ("-eval/accuracy", "is_best = val_acc >= best_val_acc", True),
        ("Val Loss", f"if dev_loss < dev_best_loss:{SAVE}", True),
        ("loss", f"if val_loss < best:{SAVE}", False),
        ("-val_acc", f"if test_acc > best:{SAVE}", False),
        ("val_loss", f"print(f'val_loss: {{v:.3f}}')\nif not best or v < best:{SAVE}", True),
        ("loss", f"print(f'loss {{t}} val_loss {{v}}')\nif v < best:{SAVE}", False),
        ("val/loss", "if m['val/loss'] < min_loss - 1e-4: kept = copy.deepcopy(model)", True),
        ("val_loss", f"if val_loss < max_steps:{SAVE}", False),
    ],
)
def test_which_scripts_keep_their_best(tmp_path, objective, source, expected):
    (path := tmp_path / "train.py").write_text(source)
    assert bool(saving_code.keeps_best([Module(path)], Objective.parse(objective))) is expected


def test_a_notice_of_each_gain_shows_it_too():
    lines = [
        "val_acc: 0.5",
        "- Found new best accuracy",
        "val_acc: 0.8",
        "- Found new best accuracy",
    ]
    assert rank(["\n".join([*lines, "val_acc: 0.7", ""])], "-val_acc").trials[0].value == 0.8
