# What each console log in this folder truly says, model-labelled from the trainers'
# behaviour and without reference to the parser. Made-up logs leave out some start-up and
# timing lines.
#
# objective  the name as printed; a leading - maximizes, a slash qualifies it
# curve      one value for each evaluation, in order: no training batch, no repeat of an
#            earlier evaluation, no closing test value
# rule       how the value of the delivered model follows from the log:
#              closing  the script's closing statement of it (this wins over the others)
#              best     the model kept or restored as the best
#              folds    the mean over folds
#              mean     the mean of the last tenth
#              last     the last evaluation
# value      the value under that rule
# read       what the search takes from the log alone, where it cannot tell that value

- log: lightgbm_early_stopping.txt
  trainer: LightGBM
  origin: run with lightgbm 4.7.0
  objective: "binary_logloss"
  curve: [0.60498, 0.57702, 0.553927, 0.531865, 0.537554, 0.519756, 0.506238, 0.48859,
    0.509015, 0.494214, 0.514021]
  rule: closing
  value: 0.48859

- log: lightgbm_train_valid.txt
  trainer: LightGBM
  origin: run with lightgbm 4.7.0
  objective: "valid_1/binary_logloss"
  curve: [0.577998, 0.541083, 0.520247, 0.505377, 0.510186, 0.517488, 0.496557, 0.514146,
    0.524246, 0.518516, 0.510994, 0.516305, 0.52888, 0.5294]
  rule: last
  value: 0.5294

- log: lightgbm_train_valid.txt
  trainer: LightGBM
  origin: run with lightgbm 4.7.0
  objective: "-valid_1/auc"
  curve: [0.814167, 0.825833, 0.843958, 0.850417, 0.85, 0.840833, 0.854167, 0.840625,
    0.847708, 0.84625, 0.850417, 0.845417, 0.836667, 0.836667]
  rule: last
  value: 0.836667

- log: lightgbm_cv.txt
  trainer: LightGBM cv
  origin: run with lightgbm 4.7.0
  objective: "binary_logloss"
  curve: [0.618745, 0.566555, 0.539156, 0.524659, 0.517165, 0.51588, 0.506633, 0.5044,
    0.510036, 0.518148, 0.519197, 0.529272]
  rule: closing
  value: 0.5044

# Not visible in the log: early_stopping_rounds=5 stops without a message.
- log: xgboost_early_stopping.txt
  trainer: XGBoost
  origin: run with xgboost 3.2.0
  objective: "validation_1-logloss"
  curve: [0.61022, 0.56576, 0.53618, 0.5261, 0.52518, 0.5314, 0.52332, 0.53301, 0.53402,
    0.53262, 0.5458, 0.54802]
  rule: best
  value: 0.52332
  read: 0.54802

- log: xgboost_train.txt
  trainer: XGBoost
  origin: run with xgboost 3.2.0
  objective: "-eval-auc"
  curve: [0.78625, 0.81771, 0.8375, 0.83583, 0.84292, 0.83271, 0.82979, 0.84188, 0.83958,
    0.84333, 0.84917, 0.84667]
  rule: last
  value: 0.84667

# CatBoost calls its validation set "test".
- log: catboost.txt
  trainer: CatBoost
  origin: run with catboost 1.2.10
  objective: "test"
  curve: [0.5731702, 0.5556201, 0.5562156, 0.5613236, 0.5417683, 0.5684115, 0.5613603,
    0.5687237, 0.5785134, 0.5906706]
  rule: closing
  value: 0.5417683116

- log: sklearn_mlp.txt
  trainer: scikit-learn MLPClassifier
  origin: run with scikit-learn 1.9.1
  objective: "-Validation score"
  curve: [0.736, 0.728, 0.744, 0.776, 0.776, 0.784, 0.784, 0.8, 0.792, 0.792, 0.8, 0.8,
    0.784]
  rule: best
  value: 0.8

- log: sklearn_gradient_boosting.txt
  trainer: scikit-learn GradientBoosting
  origin: run with scikit-learn 1.9.1
  objective: "Train Loss"
  curve: [1.2945, 1.2304, 1.1511, 1.1284, 1.0647, 1.0288, 0.9993, 0.9359, 0.9371, 0.8888,
    0.7384, 0.633, 0.5584, 0.5032]
  rule: last
  value: 0.5032

- log: keras_verbose1.txt
  trainer: Keras
  origin: run with keras 3.16.0
  objective: "val_loss"
  curve: [0.5446, 0.5024, 0.5173, 0.4984, 0.5073, 0.5199, 0.5192, 0.5452]
  rule: last
  value: 0.5452

- log: keras_verbose1.txt
  trainer: Keras
  origin: run with keras 3.16.0
  objective: "-val_accuracy"
  curve: [0.71, 0.76, 0.77, 0.77, 0.76, 0.76, 0.78, 0.75]
  rule: last
  value: 0.75

- log: keras_verbose1_callbacks.txt
  trainer: Keras
  origin: run with keras 3.16.0
  objective: "val_loss"
  curve: [0.5446, 0.5024, 0.5173, 0.4984, 0.5073, 0.5199]
  rule: best
  value: 0.4984

# The restored epoch, 4, was chosen by val_loss.
- log: keras_verbose1_callbacks.txt
  trainer: Keras
  origin: run with keras 3.16.0
  objective: "-val_accuracy"
  curve: [0.71, 0.76, 0.77, 0.77, 0.76, 0.76]
  rule: best
  value: 0.77

- log: keras_verbose2.txt
  trainer: Keras
  origin: run with keras 3.16.0
  objective: "val_loss"
  curve: [0.5432, 0.5401, 0.5219, 0.5274, 0.5195, 0.4963, 0.5087, 0.536, 0.5358]
  rule: best
  value: 0.4963

# The closing evaluation repeats epoch 3, which load_best_model_at_end restored.
# Its closing evaluation is printed like the others. In a search, the integration tells them apart.
- log: huggingface_trainer.txt
  trainer: Hugging Face Trainer
  origin: run with transformers 5.27.1
  objective: "eval_loss"
  curve: [0.6014, 0.3306, 0.2826, 0.4862, 0.6688, 0.6021, 0.5847, 0.5586, 0.2826]
  rule: closing
  value: 0.2826

- log: huggingface_trainer.txt
  trainer: Hugging Face Trainer
  origin: run with transformers 5.27.1
  objective: "-eval_accuracy"
  curve: [0.6953, 0.8828, 0.9297, 0.8984, 0.875, 0.875, 0.8906, 0.8906]
  rule: closing
  value: 0.9297

- log: lightning_validate.txt
  trainer: Lightning
  origin: run with lightning 2.6.6
  objective: "val_loss"
  curve: [0.4782913327217102]
  rule: closing
  value: 0.4782913327217102

- log: lightning_validate.txt
  trainer: Lightning
  origin: run with lightning 2.6.6
  objective: "-val_acc"
  curve: [0.7799999713897705]
  rule: closing
  value: 0.7799999713897705

- log: skorch.txt
  trainer: skorch
  origin: run with skorch 1.4.0
  objective: "valid_loss"
  curve: [0.5314, 0.4843, 0.4618, 0.4475, 0.4415, 0.4406, 0.4422, 0.4461, 0.4486]
  rule: best
  value: 0.4406

# The restored epoch, 6, was chosen by valid_loss; it does not have the highest valid_acc.
- log: skorch.txt
  trainer: skorch
  origin: run with skorch 1.4.0
  objective: "-valid_acc"
  curve: [0.77, 0.81, 0.8, 0.82, 0.81, 0.8, 0.82, 0.82, 0.81]
  rule: best
  value: 0.8

- log: pytorch_tabnet.txt
  trainer: pytorch-tabnet
  origin: run with pytorch-tabnet 4.1.0
  objective: "-valid_auc"
  curve: [0.58375, 0.57333, 0.64458, 0.64625, 0.65083, 0.60458, 0.64917, 0.655, 0.66625,
    0.67458, 0.685, 0.71458, 0.73625, 0.70208, 0.7075, 0.76458, 0.78417, 0.7875, 0.7975,
    0.78458, 0.76333, 0.73875, 0.71208]
  rule: closing
  value: 0.7975

- log: pytorch_ignite.txt
  trainer: PyTorch-Ignite
  origin: run with pytorch-ignite 0.5.5, with handlers that print the results
  objective: "Validation/Avg loss"
  curve: [0.53, 0.52, 0.48, 0.48, 0.49, 0.48, 0.49, 0.51, 0.52]
  rule: last
  value: 0.52

- log: pytorch_ignite.txt
  trainer: PyTorch-Ignite
  origin: run with pytorch-ignite 0.5.5, with handlers that print the results
  objective: "-Validation/Avg accuracy"
  curve: [0.78, 0.75, 0.81, 0.81, 0.79, 0.78, 0.78, 0.76, 0.76]
  rule: last
  value: 0.76

- log: fastai.txt
  trainer: fastai
  origin: run with fastai 2.8.12 and fastprogress 1.0.3
  objective: "valid_loss"
  curve: [0.630753, 0.502595, 0.543675, 0.499718, 0.494323, 0.536716, 0.556688, 0.527056]
  rule: best
  value: 0.494323

# The restored epoch, 4, was chosen by valid_loss; it does not have the highest accuracy.
- log: fastai.txt
  trainer: fastai
  origin: run with fastai 2.8.12 and fastprogress 1.0.3
  objective: "-accuracy"
  curve: [0.63, 0.76, 0.75, 0.81, 0.77, 0.75, 0.74, 0.75]
  rule: best
  value: 0.77

# The log names model-last; spaCy also writes model-best without saying so.
- log: spacy_train.txt
  trainer: spaCy
  origin: run with spacy 3.8.21
  objective: "-ENTS_F"
  curve: [0.0, 0.0, 71.21, 74.81, 81.12, 81.2, 80.95, 79.03, 79.71]
  rule: last
  value: 79.71

- log: spacy_train.txt
  trainer: spaCy
  origin: run with spacy 3.8.21
  objective: "-SCORE"
  curve: [0.0, 0.0, 0.71, 0.75, 0.81, 0.81, 0.81, 0.79, 0.8]
  rule: last
  value: 0.8

# Already a mean over up to 100 episodes.
- log: stable_baselines3.txt
  trainer: Stable-Baselines3
  origin: run with stable-baselines3 2.9.2
  objective: "-ep_rew_mean"
  curve: [25.6, 25.7, 29.8]
  rule: last
  value: 29.8

- log: stable_baselines3_eval.txt
  trainer: Stable-Baselines3 EvalCallback
  origin: run with stable-baselines3 2.9.2
  objective: "-episode_reward"
  curve: [139.2, 61.0, 86.8, 79.4, 77.2, 63.8, 155.2, 101.0, 97.0, 177.0, 186.6, 228.2,
    500.0, 487.2, 189.6, 302.0, 242.6]
  rule: best
  value: 500.0

- log: kaggle_kfold.txt
  trainer: Kaggle-style K-fold script
  origin: run with torch 2.13.0 and scikit-learn 1.9.1, in a script written for this corpus
  objective: "-Score"
  curve: [0.8588, 0.8714, 0.8641, 0.8564, 0.8164, 0.8285, 0.8167, 0.8131, 0.7345, 0.843,
    0.8577, 0.8276]
  rule: closing
  value: 0.8505

- log: kfold_plain.txt
  trainer: Kaggle-style K-fold script
  origin: run with torch 2.13.0 and scikit-learn 1.9.1, in a script written for this corpus
  objective: "-val_acc"
  curve: [0.7305, 0.7545, 0.7784, 0.7904, 0.7006, 0.7066, 0.7305, 0.7425, 0.741, 0.8012,
    0.8193, 0.8133]
  rule: closing
  value: 0.782067

- log: kfold_plain.txt
  trainer: Kaggle-style K-fold script
  origin: run with torch 2.13.0 and scikit-learn 1.9.1, in a script written for this corpus
  objective: "val_loss"
  curve: [0.567, 0.5269, 0.505, 0.4904, 0.5849, 0.5586, 0.5476, 0.5389, 0.531, 0.4718,
    0.4487, 0.4408]
  rule: folds
  value: 0.490033

# The test set is the evaluation of each epoch.
- log: pytorch_mnist.txt
  trainer: pytorch/examples mnist
  origin: layout of pytorch/examples mnist/main.py, with made-up numbers
  objective: "Average loss"
  curve: [0.0512, 0.0371, 0.0329, 0.0348]
  rule: last
  value: 0.0348

# It is printed as a fraction.
- log: pytorch_mnist.txt
  trainer: pytorch/examples mnist
  origin: layout of pytorch/examples mnist/main.py, with made-up numbers
  objective: "-Accuracy"
  curve: [0.9833, 0.9874, 0.9896, 0.9887]
  rule: last
  value: 0.9887

# The script also copies its best checkpoint, without saying so.
- log: pytorch_imagenet.txt
  trainer: pytorch/examples imagenet
  origin: layout of pytorch/examples imagenet/main.py, with made-up numbers
  objective: "-Acc@1"
  curve: [31.46, 44.82, 52.38, 50.94]
  rule: last
  value: 50.94

# Not visible in the log: the script reloads its best model before the test.
- log: pytorch_word_language_model.txt
  trainer: pytorch/examples word_language_model
  origin: layout of pytorch/examples word_language_model/main.py, with made-up numbers
  objective: "valid loss"
  curve: [5.54, 5.29, 5.17, 5.21, 5.04, 5.07]
  rule: best
  value: 5.04
  read: 5.07

# Not visible in the log: the script reloads its best model before the test.
- log: pytorch_word_language_model.txt
  trainer: pytorch/examples word_language_model
  origin: layout of pytorch/examples word_language_model/main.py, with made-up numbers
  objective: "valid ppl"
  curve: [253.71, 198.77, 176.32, 183.66, 154.23, 159.17]
  rule: best
  value: 154.23
  read: 159.17

- log: pytorch_transfer_learning.txt
  trainer: PyTorch transfer-learning tutorial
  origin: layout of pytorch/tutorials transfer_learning_tutorial.py, with made-up numbers
  objective: "-val/Acc"
  curve: [0.8693, 0.9085, 0.8889, 0.9412, 0.9216, 0.915]
  rule: closing
  value: 0.941176

- log: torchvision_classification.txt
  trainer: torchvision references
  origin: layout of torchvision references/classification/train.py, with made-up numbers
  objective: "-Acc@1"
  curve: [28.35, 41.725, 49.1, 47.675]
  rule: last
  value: 47.675

# "Max accuracy" is a running maximum, not a closing statement.
- log: deit.txt
  trainer: DeiT / MAE
  origin: layout of facebookresearch/deit main.py, with made-up numbers
  objective: "-Acc@1"
  curve: [38.26, 55.74, 63.18, 61.92]
  rule: last
  value: 61.92

# The "* Acc@1" line restates the average of the last Test line, with one digit less.
- log: deit.txt
  trainer: DeiT / MAE
  origin: layout of facebookresearch/deit main.py, with made-up numbers
  objective: "Test/loss"
  curve: [2.8712, 2.0432, 1.6522, 1.7192]
  rule: last
  value: 1.7192

# The closing lines call Acc@1 "Best metric" and "top1"; the JSON is sorted by it, not by
# epoch.
- log: timm.txt
  trainer: timm
  origin: layout of timm 1.0 train.py, with made-up numbers
  objective: "-Acc@1"
  curve: [54.36, 68.42, 66.18]
  rule: closing
  value: 68.42

# The closing validation of best.pt repeats an epoch; the rows under "all" are single
# classes.
- log: ultralytics_yolov8.txt
  trainer: Ultralytics YOLOv8
  origin: layout of ultralytics 8.4.190 detect training, with made-up numbers
  objective: "-mAP50-95"
  curve: [0.312, 0.398, 0.447, 0.431, 0.439]
  rule: closing
  value: 0.447

- log: ultralytics_yolov8.txt
  trainer: Ultralytics YOLOv8
  origin: layout of ultralytics 8.4.190 detect training, with made-up numbers
  objective: "-mAP50"
  curve: [0.515, 0.601, 0.65, 0.634, 0.642]
  rule: closing
  value: 0.65

# The closing validation of best.pt repeats an epoch; the rows under "all" are single
# classes.
- log: yolov5.txt
  trainer: YOLOv5
  origin: layout of yolov5 7.0.14 train.py, with made-up numbers
  objective: "-mAP50-95"
  curve: [0.204, 0.291, 0.356, 0.372, 0.361]
  rule: closing
  value: 0.372

- log: yolov5.txt
  trainer: YOLOv5
  origin: layout of yolov5 7.0.14 train.py, with made-up numbers
  objective: "-mAP50"
  curve: [0.407, 0.494, 0.559, 0.575, 0.564]
  rule: closing
  value: 0.575

# Each evaluation is printed as a fraction, in a table and as CSV; the curve is that of
# the table.
- log: detectron2.txt
  trainer: detectron2
  origin: layout of detectron2 0.6 DefaultTrainer and COCOEvaluator, with made-up numbers
  objective: "-AP"
  curve: [33.826, 32.472]
  rule: last
  value: 32.472

- log: detectron2.txt
  trainer: detectron2
  origin: layout of detectron2 0.6 DefaultTrainer and COCOEvaluator, with made-up numbers
  objective: "-AP50"
  curve: [52.83, 51.465]
  rule: last
  value: 51.465

# save_best keeps the best checkpoint and says so; training does not stop early.
- log: mmdetection.txt
  trainer: MMEngine / MMDetection
  origin: layout of mmengine 0.10.7 and mmdet 3.3.0, with made-up numbers
  objective: "-coco/bbox_mAP"
  curve: [0.284, 0.347, 0.331]
  rule: best
  value: 0.347

- log: cleanrl_ppo.txt
  trainer: CleanRL
  origin: layout of CleanRL ppo.py, with made-up numbers
  objective: "-episodic_return"
  curve: [9.0, 33.0, 39.0, 28.0, 31.0, 14.0, 36.0, 30.0, 23.0, 26.0, 58.0, 20.0, 22.0,
    28.0, 92.0, 91.0, 48.0, 51.0, 48.0, 79.0, 36.0, 91.0, 34.0, 131.0, 33.0, 61.0, 107.0,
    126.0, 107.0, 101.0, 106.0, 69.0, 124.0, 61.0, 109.0, 121.0, 130.0, 131.0, 73.0,
    202.0, 167.0, 210.0, 213.0, 75.0, 76.0, 228.0, 184.0, 154.0, 173.0, 126.0]
  rule: mean
  value: 173.0

# always_save_checkpoint, the default, saves after every evaluation.
- log: nanogpt.txt
  trainer: nanoGPT
  origin: layout of nanoGPT train.py, with made-up numbers
  objective: "val loss"
  curve: [4.2791, 1.7342, 1.5218, 1.4763, 1.4937, 1.5486]
  rule: last
  value: 1.5486

# The closing evaluation is a new one.
- log: litgpt.txt
  trainer: LitGPT
  origin: layout of litgpt 0.5.13 finetune/lora.py, with made-up numbers
  objective: "val loss"
  curve: [1.2473, 1.0916, 1.1184]
  rule: closing
  value: 1.132

# The closing validation uses new batches, so its value differs; the test line also says
# "validation loss".
- log: megatron_lm.txt
  trainer: Megatron-LM
  origin: layout of Megatron-LM megatron/training/training.py, with made-up numbers
  objective: "lm loss value"
  curve: [6.812473, 5.937106, 5.561842, 5.604319]
  rule: closing
  value: 5.589257

- log: fairseq.txt
  trainer: fairseq
  origin: layout of fairseq 0.12 fairseq_cli/train.py with --log-format simple, with made-up numbers
  objective: "valid/loss"
  curve: [7.412, 6.238, 6.291, 6.347]
  rule: best
  value: 6.238

- log: fairseq.txt
  trainer: fairseq
  origin: layout of fairseq 0.12 fairseq_cli/train.py with --log-format simple, with made-up numbers
  objective: "valid/ppl"
  curve: [90.45, 40.09, 41.59, 43.23]
  rule: best
  value: 40.09

- log: torchtitan.txt
  trainer: torchtitan
  origin: layout of torchtitan 0.4.0, with made-up numbers
  objective: "validate/loss"
  curve: [8.0627, 5.3184, 4.3472, 4.0219, 4.0683]
  rule: last
  value: 4.0683

- log: opennmt.txt
  trainer: OpenNMT-py
  origin: layout of OpenNMT-py 3.5.1, with made-up numbers
  objective: "Validation perplexity"
  curve: [84.3172, 41.9056, 43.2281, 46.7419]
  rule: best
  value: 41.9056

- log: opennmt.txt
  trainer: OpenNMT-py
  origin: layout of OpenNMT-py 3.5.1, with made-up numbers
  objective: "-Validation accuracy"
  curve: [29.4817, 38.7264, 38.1093, 37.5528]
  rule: best
  value: 38.7264

# The script keeps no model; Test is that of the best Val so far.
- log: pyg_gcn.txt
  trainer: PyTorch Geometric example
  origin: layout of pytorch_geometric examples/gcn.py, with made-up numbers
  objective: "-Val"
  curve: [0.412, 0.538, 0.646, 0.702, 0.748, 0.772, 0.766, 0.784, 0.792, 0.786, 0.778,
    0.78]
  rule: last
  value: 0.78

- log: ogb_arxiv.txt
  trainer: OGB example
  origin: layout of ogb examples/nodeproppred/arxiv/gnn.py, with made-up numbers
  objective: "-Valid"
  curve: [31.42, 48.77, 59.13, 63.58, 62.41, 29.86, 50.24, 61.97, 60.35, 61.12, 33.09,
    47.61, 58.44, 62.73, 64.26]
  rule: closing
  value: 63.27

# The test set is the evaluation of each epoch.
- log: flax_mnist.txt
  trainer: Flax example
  origin: layout of flax examples/mnist/train.py (Linen), with made-up numbers
  objective: "test_loss"
  curve: [0.0614, 0.0473, 0.0352, 0.0391, 0.0318, 0.0297, 0.0336, 0.0284, 0.0341, 0.0322]
  rule: last
  value: 0.0322

- log: flax_mnist.txt
  trainer: Flax example
  origin: layout of flax examples/mnist/train.py (Linen), with made-up numbers
  objective: "-test_accuracy"
  curve: [98.07, 98.49, 98.86, 98.72, 99.01, 99.08, 98.95, 99.17, 99.04, 99.11]
  rule: last
  value: 99.11

# The best checkpoint, of epoch 4, is loaded for the test.
- log: speechbrain.txt
  trainer: SpeechBrain
  origin: layout of speechbrain 1.1.2 FileTrainLogger, with made-up numbers
  objective: "valid WER"
  curve: [41.27, 28.64, 22.91, 21.38, 22.05]
  rule: best
  value: 21.38
  read: 22.05

- log: speechbrain.txt
  trainer: SpeechBrain
  origin: layout of speechbrain 1.1.2 FileTrainLogger, with made-up numbers
  objective: "valid loss"
  curve: [1.47, 0.962, 0.781, 0.743, 0.768]
  rule: best
  value: 0.743
  read: 0.768

# The closing report is on the test set, though it does not say so.
- log: flair.txt
  trainer: Flair
  origin: layout of flair 0.15.1 ModelTrainer, with made-up numbers
  objective: "-dev/f1-score"
  curve: [0.7134, 0.8261, 0.8547, 0.8419]
  rule: best
  value: 0.8547
