import random

import habits
import safetensors.torch
import torch
import torch._dynamo
from transformers import (
    EarlyStoppingCallback,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

OBJECTIVE = "eval_loss"


class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = habits.layers()

    def forward(self, x, labels):
        return {"loss": (self.layers(x).float() - labels).square().mean()}


class Decays(TrainerCallback):
    def __init__(self):
        self.draws, self.saves = [], 0

    def on_epoch_begin(self, args, state, control, **_):
        self.draws.append(random.random())

    def on_epoch_end(self, args, state, control, model, **_):
        model.layers[1].p *= 0.9
        model.layers[0].requires_grad_(state.epoch < 2)

    def on_save(self, args, state, control, **_):
        self.saves += 1


class OwnSteps(Trainer):
    def _maybe_log_save_evaluate(self, *args, **kwargs):
        if self.control.should_evaluate:
            self.evaluate()


def train(case, rate):
    words = case.split("+")
    habits.break_the_disk(words)
    set_seed(0)
    model, decays = Net(), Decays()
    if case.startswith("load "):
        saved = safetensors.torch.load_file(f"{case.removeprefix('load ')}/model.safetensors")
        model.load_state_dict({n: v for n, v in saved.items() if not n.startswith("tied")})
        return {"weights": habits.weights(model)}
    settings = {"eval_strategy": "epoch", "save_strategy": "no", "logging_steps": 2}
    settings["num_train_epochs"] = habits.EPOCHS
    settings["per_device_train_batch_size"] = habits.batch_size(words, rate)
    settings |= {"bf16": "mixed" in words, "use_cpu": True, "disable_tqdm": True}
    callbacks = [decays] if "by_hand" in words else []
    if "tied" in words:
        model.tied = torch.nn.Linear(1, 4)
        model.tied.weight, model.tied.bias = model.layers[0].weight, model.layers[0].bias
        settings["lr_scheduler_type"] = "constant"
    if "stops" in words:
        settings |= {"save_strategy": "epoch", "load_best_model_at_end": True}
        settings |= {"save_total_limit": 1, "eval_on_start": True}
        callbacks.append(EarlyStoppingCallback(2))
    if "plateau" in words:
        settings |= {"lr_scheduler_type": "reduce_lr_on_plateau", "save_only_model": True}
        settings |= {"lr_scheduler_kwargs": {"patience": 0}, "metric_for_best_model": "loss"}
    if "steps" in words:
        settings |= {"eval_strategy": "steps", "eval_steps": 2, "max_steps": 8}
    if "twice" in words:
        settings |= {"save_strategy": "epoch", "num_train_epochs": 3}
    if "generator" in words:
        decays.numbers = (n for n in range(9))
        callbacks.append(decays)
    trainer = (OwnSteps if "subclass" in words else Trainer)(
        model,
        TrainingArguments("out", learning_rate=rate, **settings),
        train_dataset=habits.Rows(habits.Y, "noisy" in words),
        eval_dataset=habits.Rows(habits.VALIDATION_Y),
        callbacks=callbacks,
    )
    if "baseline" in words:
        trainer.evaluate()
    output = trainer.train(resume_from_checkpoint=False)
    losses = [[each.get("loss"), each.get("eval_loss")] for each in trainer.state.log_history]
    if "twice" in words:
        trainer.train()
    returned = [output.global_step, output.training_loss, trainer.state.epoch, losses]
    return {
        "weights": habits.weights(model),
        "returned": [*returned, trainer.state.best_model_checkpoint, decays.draws, decays.saves],
        "rate": trainer.optimizer.param_groups[0]["lr"],
    }
