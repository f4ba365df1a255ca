"""Trains with dropout, holds `megabytes` of the GPU, and saves its best model."""

import json
import sys
from pathlib import Path

import torch
from flags import flag, wait_for

device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)
x = torch.randn(512, 32).to(device)
y = x[:, :1] * x[:, 1:2]
layers = [torch.nn.Linear(32, 256), torch.nn.ReLU(), torch.nn.Dropout(0.1), torch.nn.Linear(256, 1)]
model = torch.nn.Sequential(*layers).to(device)


def validation_loss():
    model.eval()
    with torch.no_grad():
        return (model(x[256:]) - y[256:]).square().mean()


def as_graph(function):
    function()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        result = function()
    return lambda: graph.replay() or result


if sys.argv[1:2] == ["load"]:
    model.load_state_dict(torch.load(sys.argv[2], map_location=device))
    print(validation_loss().item())
    sys.exit()

held = torch.zeros(flag("megabytes", 0) << 20, dtype=torch.uint8, device=device)
Path("seen.json").write_text(json.dumps(device))
evaluate = as_graph(validation_loss) if flag("way") == "graph" else validation_loss
forward = torch.compile(model) if flag("way") == "compiled" else model
optimizer, best = torch.optim.Adam(model.parameters(), flag("lr", 0.01)), float("inf")
for epoch in range(1, 13):
    model.train()
    if epoch == 12 and flag("spoils"):  # so that its best model is not its last
        optimizer.param_groups[0]["lr"] = 0.5
    for _ in range(flag("updates", 10)):
        optimizer.zero_grad()
        (forward(x[:256]) - y[:256]).square().mean().backward()
        optimizer.step()
    print(f"epoch {epoch}/12 val_loss {(loss := evaluate().item())}")
    if loss < best:
        best = loss
        torch.save(model.state_dict(), "model.pt")
    if flag("waits"):
        wait_for()
