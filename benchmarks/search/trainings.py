"""Six small real trainings. Each yields its validation metric after each of 20 steps."""

import functools
import warnings
from pathlib import Path

import numpy as np
from tasks import digits

STEPS = 20


def network(lr=0.03, momentum=0.9, weight_decay=1e-4, hidden=32, batch_size=100, seed=0):
    """scikit-learn's MLP on the digits, with SGD."""
    from sklearn.neural_network import MLPClassifier

    x, val_x, y, val_y = digits()
    settings = {"solver": "sgd", "learning_rate_init": lr, "momentum": momentum}
    settings |= {"alpha": weight_decay, "batch_size": batch_size, "random_state": seed}
    model = MLPClassifier([hidden], **settings)
    for _ in range(STEPS):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            model.partial_fit(x, y, classes=range(10))
            right = model.predict_proba(val_x)[range(len(val_y)), val_y]
        yield -np.log(np.maximum(right, 1e-15)).mean()


def trees(
    eta=0.1, max_depth=6, min_child_weight=1.0, subsample=1.0, colsample_bytree=1.0, reg_lambda=1.0
):
    """XGBoost on the digits, odd against even. A step is four rounds."""
    settings = locals() | {"objective": "binary:logistic", "nthread": 1, "max_bin": 17}
    import xgboost

    x, val_x, y, val_y = digits()
    data, held_out = xgboost.DMatrix(x, y % 2), xgboost.DMatrix(val_x, val_y % 2)
    model = xgboost.Booster(settings, [data, held_out])
    for step in range(STEPS):
        for tree in range(4 * step, 4 * step + 4):
            model.update(data, tree)
        yield float(model.eval(held_out).rpartition(":")[2])


def _fit(model, optimizer, data, batches):
    """Trainings take turns in one process, so each step seeds torch for itself."""
    import torch

    x, val_x, y, val_y = map(torch.as_tensor, data)
    for step in range(STEPS):
        torch.manual_seed(step)
        model.train()
        for rows in torch.randint(len(x), (batches, 64)):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(x[rows]), y[rows]).backward()
            optimizer.step()
        yield torch.nn.functional.cross_entropy(model.eval()(val_x), val_y).item()


def _classes(first):
    x, val_x, y, val_y = digits()
    rows, val_rows = y // 5 == first // 5, val_y // 5 == first // 5
    return np.float32(x[rows]), np.float32(val_x[val_rows]), y[rows] % 5, val_y[val_rows] % 5


@functools.cache
def _pretrained():
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, 5))
    list(_fit(model, torch.optim.Adam(model.parameters(), 0.01), _classes(0), 10))
    return model[0].state_dict()


def fine_tuning(learning_rate=3e-3, weight_decay=0.01, dropout=0.1, seed=0):
    """A network that has learnt the digits 0 to 4 gets a new head, and learns 5 to 9."""
    import torch
    from torch import nn

    weights = _pretrained()
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(64, 64), nn.ReLU(), nn.Dropout(dropout), nn.Linear(64, 5))
    model[0].load_state_dict(weights)
    optimizer = torch.optim.AdamW(model.parameters(), learning_rate, weight_decay=weight_decay)
    return _fit(model, optimizer, _classes(5), 5)


def language_model(lr=3e-3, weight_decay=0.0, dropout=0.0, hidden_size=64, seed=0):
    """It predicts each letter of this project's licence from the four before it."""
    import torch
    from torch import nn

    text = " ".join((Path(__file__).parents[2] / "LICENSE").read_text().lower().split())
    letters, codes = np.unique(list(text), return_inverse=True)
    windows = np.lib.stride_tricks.sliding_window_view(codes, 5)
    train, held_out = windows[1000:].copy(), windows[:1000].copy()
    torch.manual_seed(seed)
    model = nn.Sequential(
        *(nn.Embedding(len(letters), 8), nn.Flatten(), nn.Linear(32, hidden_size), nn.Tanh()),
        *(nn.Dropout(dropout), nn.Linear(hidden_size, len(letters))),
    )
    optimizer = torch.optim.AdamW(model.parameters(), lr, weight_decay=weight_decay)
    return _fit(model, optimizer, (train[:, :4], held_out[:, :4], train[:, 4], held_out[:, 4]), 10)


def agent(lr=3.0, gamma=0.99, ent_coef=0.01, num_envs=32, seed=0):
    """REINFORCE in a slippery corridor, with a small prize near the start and a large one far."""
    rng, logits = np.random.default_rng(seed), np.zeros((10, 2))

    def play(count):
        policy = np.exp(logits - logits.max(1, keepdims=True))
        policy /= policy.sum(1, keepdims=True)
        state, moves = np.full(count, 3), []
        for _ in range(20):
            is_alive, action = (state > 0) & (state < 9), rng.random(count) < policy[state, 1]
            after = state + is_alive * np.where(action ^ (rng.random(count) < 0.1), 1, -1)
            reward = is_alive * (0.3 * (after == 0) + (after == 9) - 0.02)
            moves.append((state, action.astype(int), reward, is_alive))
            state = after
        return policy, moves

    for _ in range(STEPS):
        for _ in range(5):
            (policy, moves), future = play(num_envs), 0
            logs = np.log(policy + 1e-12)
            gradient = -ent_coef * policy * (logs - (policy * logs).sum(1, keepdims=True))
            for state, action, reward, is_alive in reversed(moves):
                future = reward + gamma * future
                scores = (np.eye(2)[action] - policy[state]) * (future * is_alive)[:, None]
                np.add.at(gradient, state, scores / num_envs)
            logits += lr * gradient
        yield sum(reward for _, _, reward, _ in play(2000)[1]).mean()


def recommender(lr=0.01, reg=0.1, momentum=0.5, factors=16, seed=0):
    """Matrix factorization, which fills in pixels of the digits that were held out."""
    rng, table = np.random.default_rng(seed), digits()[0][:300]
    is_seen = np.random.default_rng(0).random(table.shape) < 0.6
    parts = [rng.normal(0, 0.1, (size, factors)) for size in table.shape]
    speeds = [np.zeros_like(part) for part in parts]
    for _ in range(STEPS):
        with np.errstate(all="ignore"):
            for _ in range(5):
                error = (parts[0] @ parts[1].T - table) * is_seen
                gradients = error @ parts[1], error.T @ parts[0]
                for part, speed, gradient in zip(parts, speeds, gradients, strict=True):
                    speed[:] = momentum * speed - lr * (gradient + reg * part)
                    part += speed
            value = np.sqrt(np.mean((parts[0] @ parts[1].T - table)[~is_seen] ** 2))
        yield value
