from dataclasses import dataclass

import tyro
from model import train


@dataclass
class Optimizer:
    lr: float = 0.1


@dataclass
class Config:
    optimizer: Optimizer
    bias: bool = True


if __name__ == "__main__":
    config = tyro.cli(Config)
    train(config.optimizer.lr, bias=config.bias)
