optimizer:
  lr: 0.1
bias: true
