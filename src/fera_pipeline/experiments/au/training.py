"""Training the AU network: single frames first, then the temporal layer alone."""

from fera_pipeline.core.errors import InputError
from fera_pipeline.experiments.au.network import AuHead, build_au_network, inherit_weights
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.models.directory import ModelDirectory
from fera_pipeline.models.face_network import FaceNetwork
from fera_pipeline.models.outputs import Outputs
from fera_pipeline.models.weights import load_weights
from fera_pipeline.training.trainer import Trainer, TrainingJob

TEMPORAL_STAGE = {"learning_rate": 0.01, "batch_size": 32, "weight_decay": 0.1}


class AuTrainer(Trainer[AuRecipe]):
    def fit_model(self, job: TrainingJob) -> FaceNetwork:
        recipe, labels, parent = self.recipe, self.volumes.label_names, self.parent
        network = build_au_network(self.config, labels, self.get_outputs().intensities, not parent)
        if parent and not inherit_weights(
            network, labels, load_weights(parent.files), parent.card.labels
        ):
            raise InputError(
                f"{recipe.start_from} has another backbone. With au.start_from, leave backbone, "
                "stride and colour unset."
            )
        self.add_augmentation(network)
        head, context = network.head, network.temporal_context
        assert isinstance(head, AuHead)

        # Single frames make far more varied batches than whole windows.
        head.uses_time, network.temporal_context = False, (0, 0)
        head.temporal.requires_grad_(False)
        self.run_stage(job, network)
        if recipe.model.temporal:
            head.uses_time, network.temporal_context = True, context
            network.requires_grad_(False)
            head.temporal.requires_grad_(True)
            changes = TEMPORAL_STAGE | {"epochs": recipe.temporal_epochs}
            settings = recipe.training.model_copy(update=changes)
            runs = self.get_runs(job.fold, "train", settings.run_length)
            self.run_stage(job, network, runs=runs, settings=settings)
        return network

    def load_parent(self) -> ModelDirectory | None:
        return ModelDirectory.read(self.recipe.start_from) if self.recipe.start_from else None

    def get_outputs(self) -> Outputs:
        intensities = list(self.volumes.intensity_labels) if self.recipe.intensity else []
        return Outputs(intensities=intensities, per_person_baseline=self.recipe.per_person_baseline)
