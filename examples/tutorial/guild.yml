train:
  main: train
  flags-import: all

evaluate:
  main: evaluate
  requires:
    - operation: train
      name: model
      select: model.pkl
