"""How `best` fine-tunes a convolutional --init model, whose features cannot be cached."""

from accelvision_common.config import Budget, Choices
from refinenet.config import Config
from refinenet.data.dataset import SegmentationData


def derive(choices: Choices[Config], data: SegmentationData, budget: Budget) -> None:
    choices.choose("encoder.frozen_levels", 1, "the --init model is fine-tuned, except for its finest level")
    choices.choose("encoder_optimizer.lr", 1e-4, "a fine-tuning rate for a convolutional encoder")
    has_batch_norm = choices.config.decoder.arch == "compact"
    choices.choose("decoder_optimizer.lr", 2e-3 if has_batch_norm else 2e-4, "a fine-tuning rate for this decoder")
    choices.choose("stages.batch_norm", "frozen", "keeps the statistics of the --init model")
    choices.choose("clip_norm", 1.0, "protects its weights from the first, large gradients")
    choices.limit_validation(data.val, max(round(budget.minutes * (10 if budget.on_host else 100)), 8))
