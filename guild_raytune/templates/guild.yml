# Operation templates. A project's guild.yml takes one with
#
#   - model: mine
#     extends: guild_raytune.templates/lightning
#
# and may then set `params`, and add to or override any part of the operation.

- config: lightning
  description: Tunes a LightningModule
  params:
    model: null
    data: null
    epochs: 10
  operations:
    train:
      description: Tune a LightningModule; other flags go to the constructor that takes them
      exec: ${python_exe} -um guild_raytune.operations.train
      flags:
        model: {default: "{{model}}", type: string, description: "The LightningModule, as module:Name"}
        data: {default: "{{data}}", type: string, description: "The LightningDataModule, as module:Name"}
        epochs: {default: "{{epochs}}", type: int, description: The Trainer's max_epochs}
      raytune:
        scheduler: asha

- config: script
  description: Tunes a script as it is
  params:
    main: train
  operations:
    train:
      description: Tune {{main}}
      main: "{{main}}"
      flags-import: all
      raytune: {}

- config: command
  description: Tunes any command
  params:
    cmd: null
  operations:
    train:
      description: Tune a command; {name} in it stands for that flag, and others go by pass-as
      exec: ${python_exe} -um guild_raytune.operations.launch
      flags:
        cmd: {default: "{{cmd}}", type: string, description: The command}
      raytune: {}

- config: trainable
  description: Tunes a Tune trainable
  params:
    trainable: null
  operations:
    train:
      description: Tune a function or class trainable; the flags are its config
      exec: ${python_exe} -um guild_raytune.operations.train
      flags:
        trainable: {default: "{{trainable}}", type: string, required: yes, description: "As module:name"}
      raytune: {}

- config: tuner
  description: Records a script that builds its own Tuner
  params:
    main: tune
  operations:
    tune:
      description: Run {{main}}, and record each of its trials as a run
      main: "{{main}}"
      flags-import: all
      plugins: [raytune]
