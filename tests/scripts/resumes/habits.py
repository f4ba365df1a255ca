"""What the scripts of all three libraries share. A case is a list of words, joined with `+`."""

import errno
import os
import random
import shutil

import torch

from guild_raytune.core import checkpoints

EPOCHS = 5
X = torch.linspace(0, 1, 12)[:, None]
# Training overshoots the validation targets, so the best epoch is an early one.
Y, VALIDATION_Y = 2 * X, 0.6 * X


class Rows(torch.utils.data.Dataset):
    def __init__(self, targets, is_noisy=False):
        self.targets, self.is_noisy = targets, is_noisy

    def __len__(self):
        return len(X)

    def __getitem__(self, n):
        noise = random.random() / 10 if self.is_noisy else 0
        return {"x": X[n] + noise, "labels": self.targets[n]}


def layers():
    first, last = torch.nn.Linear(1, 4), torch.nn.Linear(4, 1)
    for parameter in last.parameters():
        torch.nn.init.zeros_(parameter)
    return torch.nn.Sequential(first, torch.nn.Dropout(0.2), last)


def batch_size(words, rate):
    """As if PBT had changed it along with the rate."""
    return 6 if "resized" in words and rate < 0.01 else 4


def weights(model):
    return [each.flatten().tolist() for each in model.parameters()]


def break_the_disk(words):
    def fail(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    if "io_error" in words:
        checkpoints._sync = fail
    if "full" in words:
        usage = shutil.disk_usage(".")._replace(free=1 << 20)
        shutil.disk_usage = lambda _: usage
