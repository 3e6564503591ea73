"""A study's hyperparameters."""

from ...schemas.settings.data import TrainingSettings
from ...schemas.training import Recipe


def recipe_of(settings: TrainingSettings) -> Recipe:
    return Recipe(
        settings.lora, settings.epochs, settings.learning_rate, settings.length, settings.batch_size
    )
