"""What each ingredient of train_au adds: python -m benchmarks.au_ablation grid|sample [VARIANT...]

`grid` is three folds of the GRID clips of `speakers`; `sample` is the generated sample's ten AUs.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from benchmarks.common import get_speakers_directory
from benchmarks.networks import build_trainer
from fera_pipeline.core.cache import Store
from fera_pipeline.core.workers import console
from fera_pipeline.corpora.registry import read_corpus
from fera_pipeline.corpora.sample.generate import generate_sample
from fera_pipeline.corpora.settings import CorpusSettings
from fera_pipeline.evaluation.evaluator import evaluate_folds
from fera_pipeline.evaluation.provenance import Provenance
from fera_pipeline.evaluation.tables import format_score
from fera_pipeline.experiments.au.settings import AuRecipe
from fera_pipeline.labels.cleaning import CleaningSettings, clean_labels
from fera_pipeline.labels.splits import SplitSettings, split_by_subject

NO_AUGMENTATION = {"mirror": False} | dict.fromkeys(
    ["rotation", "zoom", "shift", "colour", "light", "blur"], 0
)
VARIANTS = {
    "default": {},
    "no_regions": {"model": {"regions": 0}},
    "no_temporal": {"model": {"temporal": False}},
    "no_augmentation": {"augmentation": NO_AUGMENTATION},
    "no_class_weights": {"training": {"class_weighting": False}},
    "no_relations": {"model": {"relations": False}},
    "baseline": {"per_person_baseline": True},
    "from_expression": {"start_from": "expression"},
}


def load_corpus_and_folds(name, scratch):
    if name == "sample":
        corpus = read_corpus(
            CorpusSettings(root=str(generate_sample(scratch / "sample", views=[6])))
        )
    else:
        corpus = read_corpus(CorpusSettings(format="table", root=str(get_speakers_directory())))
        clips = corpus.clips[corpus.clips["media"].str.endswith(".mpg")]
        labels = corpus.labels[corpus.labels["performance"].isin(clips["performance"])]
        corpus = replace(corpus, clips=clips, labels=labels)
    corpus = clean_labels(corpus, corpus.label_names, CleaningSettings(), 0)
    settings = SplitSettings(folds=3 if name == "grid" else None)
    return corpus, split_by_subject(corpus, settings).folds


def main(name, *variants):
    console.quiet = True
    with tempfile.TemporaryDirectory() as scratch:
        store = Store(Path(scratch, "store"))
        corpus, folds = load_corpus_and_folds(name, Path(scratch))
        for variant in variants or VARIANTS:
            recipe = AuRecipe(**VARIANTS[variant])
            trainer = build_trainer(recipe, corpus, store)
            volumes, results = trainer.volumes, [trainer.train_fold(fold, 0) for fold in folds]
            provenance = Provenance.from_corpus(corpus, trainer.crops, volumes, "")
            test = evaluate_folds("", provenance, volumes, results, None).test
            motion = f", AU17 {format_score(test['AU17'], 'auc')}" if "AU17" in test else ""
            mean = test["mean"]
            print(
                f"{variant}: AUC {format_score(mean, 'auc')}, "
                f"F1 {format_score(mean, 'f1')}{motion}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
