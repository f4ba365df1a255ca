import typer
from model import train


def main(learning_rate: float = 0.1, bias: bool = True):
    train(learning_rate, bias=bias)


if __name__ == "__main__":
    typer.run(main)
