"""Fine-tunes a pretrained encoder to tell praise from complaints. It knows nothing of Guild."""

import itertools
import random
from dataclasses import dataclass

from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
    set_seed,
)

THINGS = ["film", "meal", "hotel", "book", "concert", "service"]
# The words for evaluation are not trained on, so only what the model knew before can place them.
TRAINING = {1: ["great", "lovely", "superb", "enjoyable"], 0: ["awful", "dull", "poor", "nasty"]}
EVALUATION = {1: ["excellent", "delightful"], 0: ["terrible", "disappointing"]}


@dataclass
class ModelArguments:
    model_name: str = "sentence-transformers/all-MiniLM-L6-v2"


def reviews(words, tokenizer):
    rows = [
        {**tokenizer(f"The {thing} was {word}."), "labels": label}
        for label in words
        for thing, word in itertools.product(THINGS, words[label])
    ]
    return random.sample(rows, len(rows))


def accuracy(prediction):
    return {"accuracy": (prediction.predictions.argmax(1) == prediction.label_ids).mean()}


def main():
    ours, training = HfArgumentParser(
        [ModelArguments, TrainingArguments]
    ).parse_args_into_dataclasses()
    set_seed(training.seed)
    tokenizer = AutoTokenizer.from_pretrained(ours.model_name)
    trainer = Trainer(
        AutoModelForSequenceClassification.from_pretrained(ours.model_name, num_labels=2),
        training,
        train_dataset=reviews(TRAINING, tokenizer),
        eval_dataset=reviews(EVALUATION, tokenizer),
        processing_class=tokenizer,
        compute_metrics=accuracy,
    )
    trainer.train()
    trainer.save_model()
    print(trainer.evaluate())


if __name__ == "__main__":
    main()
