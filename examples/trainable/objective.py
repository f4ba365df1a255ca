"""A function trainable, as one writes it for Ray Tune: gradient descent on a narrow valley."""

from ray import tune


def run(config):
    x, y, vx, vy = 1.0, 1.0, 0.0, 0.0
    lr, momentum = config["opt"]["lr"], config["opt"]["momentum"]
    for _ in range(20):
        vx, vy = momentum * vx - lr * 2 * x, momentum * vy - lr * 20 * y
        x, y = x + vx, y + vy
        tune.report({"loss": x * x + 10 * y * y})
