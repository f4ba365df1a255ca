#!/bin/bash
# The learning rate is the first argument, and BIAS comes from the environment.
python with_fire.py --lr "$1" --bias "${BIAS^}"
