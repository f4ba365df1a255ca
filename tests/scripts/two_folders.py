"""Writes `loss` into two TensorBoard folders, which rank the trials in opposite orders."""

from flags import flag
from tensorboard.summary import Writer

for folder, loss in (("train", flag("x")), ("val", 1 / flag("x"))):
    writer = Writer(f"logs/{folder}")
    writer.add_scalar("loss", loss, 1)
    writer.close()
