"""A script that builds its own Tuner, and knows nothing of Guild."""

from ray import tune
from ray.tune.schedulers import ASHAScheduler
from sklearn.datasets import load_digits
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import train_test_split

samples = 8


def train(config):
    images, labels = load_digits(return_X_y=True)
    x, val_x, y, val_y = train_test_split(images / 16, labels, random_state=0)
    model = SGDClassifier(alpha=config["alpha"], random_state=0)
    for _ in range(10):
        model.partial_fit(x, y, classes=range(10))
        tune.report({"val": {"acc": model.score(val_x, val_y)}})


tuner = tune.Tuner(
    train,
    param_space={"alpha": tune.loguniform(1e-5, 1)},
    tune_config=tune.TuneConfig(
        metric="val/acc",
        mode="max",
        num_samples=samples,
        scheduler=ASHAScheduler(max_t=10),
        reuse_actors=True,
    ),
)
print("Best config:", tuner.fit().get_best_result().config)
