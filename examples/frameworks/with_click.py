import click
from model import train


@click.command()
@click.option("--lr", default=0.1)
@click.option("--bias/--no-bias", default=True)
def main(lr, bias):
    train(lr, bias=bias)


if __name__ == "__main__":
    main()
