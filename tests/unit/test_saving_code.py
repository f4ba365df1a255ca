"""A script that keeps its best model in silence shows that in its source."""

import pytest
from logs import rank, read

from guild_raytune.core.objective import Objective
from guild_raytune.core.scalars import Scalar
from guild_raytune.core.source import Module
from guild_raytune.metrics import values
from guild_raytune.metrics.sources import saving_code
from guild_raytune.metrics.sources.kept_model import KeptModel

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
        ("-val_acc", f"{LOG}if a > best: json.dump(a, open('best_metrics.json', 'w'))", False),
        ("-val_acc", f"{LOG}if a > best: plt.savefig(f'{{out}}/best.png')", False),
        ("-val_acc", f"{LOG}if a > best:\n    np.save('val_probs.npy', p){SAVE}", True),
        ("-val_acc", f"{LOG}if a > best: np.save('results/weights.npy', w)", True),
        ("-val_acc", f"{LOG}if a > threshold:{SAVE}", False),
        ("-val_acc", f"{LOG}if args.save and a > best:{SAVE}", False),
        ("-val_acc", f"{LOG}if a > best:\n  if args.save:{SAVE}", False),
        ("-val_acc", f"{LOG}if a > best:{SAVE}\n{SAVE.strip()}", False),
        ("-val_acc", f"{LOG}if a > best: kept = model.state_dict().copy()", False),
        ("-val_acc", f"def unused():\n  if val_acc > best:{SAVE}", False),
        ("-val_acc", f"def main():\n  if val_acc > best:{SAVE}\nmain()", True),
        ("val_loss", f"print('train_loss:', loss)\nif loss < best:{SAVE}", False),
        ("valid_rse", f"print('{{}} | valid rse {{:4f}}'.format(n, v))\nif v < best:{SAVE}", True),
        ("val_mae", f"print('val mae %f val mse %f' % (u, v))\nif v < best:{SAVE}", False),
        ("-dev_acc", f"log.info('epoch %d dev acc %.4f', e, a)\nif a > self.best:{SAVE}", True),
        ("val_loss", f"if val_loss == min(history):{SAVE}", True),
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
    wanted = Objective.parse(objective)
    kept = KeptModel(saving_code.find([Module(path)]), wanted.name, wanted.mode)
    assert bool(kept.statement()) is expected


@pytest.mark.parametrize("other", ["val_acc", "n100"])
def test_a_model_that_is_kept_by_another_metric(tmp_path, other):
    (path := tmp_path / "train.py").write_text(f"if {other} > best:{SAVE}")
    pairs = [(3.0, 0.2), (2.0, 0.4), (1.0, 0.3)]
    scalars = read("".join(f"val_loss: {a} {other}: {b}\n" for a, b in pairs), "val_loss").scalars
    kept = KeptModel(saving_code.find([Module(path)]), "val_loss", "min")
    kept.add(scalars)
    (record := values.Record()).add([*scalars, Scalar.stating(kept.statement(), 0)])
    assert values.of(record, Objective("val_loss")).by_rule["kept"] == 2.0


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("if v < best: best, wait, best_epoch = v, 0, epoch", True),
        ("if score > self.best_score: self.best_score = score", True),
        ("if v < best: best, kept = v, weights", False),
        ("if v < best: best = v\nif wait == 0: best_params = params", False),
        ("if v < best: best = v\nmodel.load_state_dict(state)", False),
        ("if v < best: keep(w.copy())", False),
        ("MLPClassifier(early_stopping=True).fit(x, y)", False),
    ],
)
def test_which_scripts_hold_no_earlier_model(tmp_path, source, expected):
    (path := tmp_path / "train.py").write_text(source)
    assert saving_code.find([Module(path)]).forgets_best is expected


def test_a_notice_of_each_gain_shows_it_too():
    lines = [
        "val_acc: 0.5",
        "[22:19] Net.Train: - Found new best",
        "val_acc: 0.8",
        "- Found new best accuracy",
    ]
    assert rank(["\n".join([*lines, "val_acc: 0.7", ""])], "-val_acc").trials[0].value == 0.8
