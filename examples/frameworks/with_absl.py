from absl import app, flags
from model import train

LR = flags.DEFINE_float("lr", 0.1, "Learning rate")
BIAS = flags.DEFINE_bool("bias", True, "Whether the line has an offset")

if __name__ == "__main__":
    app.run(lambda _: train(LR.value, bias=BIAS.value))
