import torch
import torch.nn.functional as F

from accelvision_common.data.pixels import to_image
from accelvision_common.drawing import contact_sheet
from accelvision_common.task import Goal, Optimizer, Picture, Stage, Task
from tests.tint.predict import Accuracy, Classifier, Spec


class Tint(Task):
    goal = Goal("accuracy", higher_is_better=True)

    def __init__(self, config, data):
        super().__init__()
        self.config, self.data = config, data
        self.network = Spec(config.width).build()
        self.scorer = Accuracy(Classifier(self.network, Spec(config.width)))

    def stages(self):
        adam = Optimizer(list(self.parameters()), torch.optim.Adam, self.config.lr)
        return [Stage(name="main", samples=self.data.train, optimizers={"network": adam}, epochs=10)]

    def forward(self, batch):
        return {"cross_entropy": F.cross_entropy(self.network(batch["image"] / 255).float(), batch["label"])}

    def evaluate(self, batch):
        return self.scorer.evaluate(batch)

    def summarize(self, gathered):
        return self.scorer.summarize(gathered)

    def visualize(self, batch):
        return {"inputs": Picture(sheet(batch))}

    def model_settings(self):
        return {"width": self.config.width}


def sheet(batch):
    return contact_sheet({"inputs": [to_image(image) for image in batch["image"]]}, cell=32)
