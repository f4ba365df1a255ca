# The examples, each built on one of the package's templates. `guild operations` lists them.

- model: script
  extends: guild_raytune.templates/script
  params: {main: examples/script/train}
  sourcecode: [examples/script/*.py]
  operations:
    train:
      description: Tune an unchanged scikit-learn script
      flags:
        lr: "loguniform[1e-4:1e-1]"
        hidden: [16, 32, 64]
      raytune: {minimize: val_loss, searcher: auto}

- model: lightning
  extends: guild_raytune.templates/lightning
  params: {model: "net:Net", data: "net:Data"}
  sourcecode: {root: examples/lightning}
  operations:
    train:
      description: Tune a LightningModule with ASHA
      flags:
        lr: "loguniform[1e-4:1e-1]"
        dropout: "uniform[0.0:0.5]"

- model: checkpoints
  extends: guild_raytune.templates/script
  params: {main: examples/checkpoints/train}
  sourcecode: [examples/checkpoints/*.py]
  operations:
    train:
      description: Tune a script that saves checkpoints with population based training
      flags:
        lr: "loguniform[1e-4:1e-1]"
      raytune: {minimize: val/loss, max-trials: 8, scheduler: pbt}

- model: xgboost
  extends: guild_raytune.templates/script
  params: {main: examples/xgboost/train}
  sourcecode: [examples/xgboost/*.py]
  operations:
    train:
      description: Train XGBoost models that gain threads as others end
      flags:
        stages: [5, 40]
      raytune: {minimize: val/loss, resize: even}

- model: trainable
  extends: guild_raytune.templates/trainable
  params: {trainable: "objective:run"}
  sourcecode: {root: examples/trainable}
  operations:
    train:
      description: Tune a function trainable
      flags:
        opt.lr: "loguniform[1e-3:1e-1]"
        opt.momentum: "uniform[0.0:0.9]"
      raytune: {minimize: loss}

- model: tuner
  extends: guild_raytune.templates/tuner
  params: {main: examples/tuner/tune_digits}
  sourcecode: [examples/tuner/*.py]

- model: ray-train
  extends: guild_raytune.templates/tuner
  params: {main: examples/ray_train/autoencoder}
  sourcecode: [examples/ray_train/*.py]
