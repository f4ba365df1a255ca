import sys

import yaml
from model import train

with open(sys.argv[1]) as file:
    config = yaml.safe_load(file)
train(config["optimizer"]["lr"], bias=config["bias"])
