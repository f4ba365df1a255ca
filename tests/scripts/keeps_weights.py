"""Its loss is its one weight, so each saved model shows its own value."""

import copy
import os
import shutil

import torch

way = os.environ["FLAG_WAY"]
model, best = torch.nn.Linear(1, 1, bias=False), 99
torch.compile(lambda x: model.eval()(x), backend="eager", fullgraph=True)(torch.ones(1))
for epoch, loss in enumerate([9.0, 2.0, 6.0, 3.0, 5.0], 1):
    model.weight.data.fill_(loss)
    model.eval()
    print(f"epoch {epoch} val_loss {loss}")
    if way == "after a warm-up":
        torch.save({"epoch": epoch, "model": model.state_dict()}, "last.pt")
        if epoch > 2 and loss < best:
            best = loss
            shutil.copyfile("last.pt", "best.pt")
    elif way == "the later one":
        if epoch in (2, 3):
            torch.save({"model": model.state_dict()}, f"best-{epoch}.pt")
    elif loss < best:
        best, kept = loss, model.state_dict()
        if way == "with a copy":
            kept = copy.deepcopy(kept)
if way == "the later one":
    os.remove("best-2.pt")
    os.rename("best-3.pt", "best.pt")
elif way != "after a warm-up":
    print(f"Best val_loss: {best}")
    with open("best.pt", "wb") as file:
        torch.save({"model": kept}, file)
