"""Training the expression network."""

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.expression.network import build_expression_network
from fera_pipeline.experiments.expression.settings import ExpressionRecipe
from fera_pipeline.models.backbone import has_fixed_input_size
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.training.trainer import Trainer, TrainingJob


class ExpressionTrainer(Trainer[ExpressionRecipe]):
    def fit_model(self, job: TrainingJob) -> FaceNetwork:
        recipe = self.recipe
        network = build_expression_network(
            self.config, len(self.volumes.label_names), pretrained=True
        )
        self.add_augmentation(network)
        (size,) = network.sizes
        if has_fixed_input_size(recipe.model.backbone) and set(recipe.early_sizes) - {size}:
            raise InputError(
                f"{recipe.model.backbone} takes one input size. Set expression.early_sizes={size}."
            )
        network.sizes = (*recipe.early_sizes, size)
        self.run_stage(job, network, self.build_objective(job.fold, recipe.label_smoothing))
        return network
