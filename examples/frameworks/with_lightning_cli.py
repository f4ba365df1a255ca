import torch
from model import POINTS
from pytorch_lightning import LightningModule
from pytorch_lightning.cli import LightningCLI


class Line(LightningModule):
    def __init__(self, lr: float = 0.1, bias: bool = True):
        super().__init__()
        self.lr, self.layer = lr, torch.nn.Linear(1, 1, bias)

    def training_step(self, batch):
        loss = (self.layer(batch[:, :1]) - batch[:, 1:]).square().mean()
        self.log("loss", loss, on_step=False, on_epoch=True)
        return loss

    def train_dataloader(self):
        return torch.utils.data.DataLoader(torch.tensor(POINTS), batch_size=7)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), self.lr)


if __name__ == "__main__":
    LightningCLI(Line, seed_everything_default=0)
