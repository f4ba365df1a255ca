defaults:
  - optimizer: short
  - _self_
bias: true
