import hydra
from model import train


@hydra.main(version_base=None, config_path="conf", config_name="config")
def main(config):
    train(config.optimizer.lr, config.optimizer.epochs, config.bias)


if __name__ == "__main__":
    main()
