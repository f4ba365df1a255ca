"""XGBoost on scikit-learn's breast cancer data, with as many threads as the trial holds."""

import xgboost
from sklearn.datasets import load_breast_cancer
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import guild_raytune

eta = 0.1
depth = 4
stages = 10  # of five trees each

x, val_x, y, val_y = train_test_split(*load_breast_cancer(return_X_y=True), random_state=0)
train, val = xgboost.DMatrix(x, y), xgboost.DMatrix(val_x)

threads = guild_raytune.allocation().threads
settings = {"objective": "binary:logistic", "eta": eta, "max_depth": depth, "nthread": threads}
checkpoint = guild_raytune.last_checkpoint()
model = xgboost.Booster(model_file=checkpoint) if checkpoint else None

for _ in range(model.num_boosted_rounds() // 5 if model else 0, stages):
    model = xgboost.train(settings, train, num_boost_round=5, xgb_model=model)
    model.save_model("model.ubj")
    metrics = {"val/loss": log_loss(val_y, model.predict(val)), "threads": threads}
    guild_raytune.report(metrics, checkpoint="model.ubj")
