"""`fera evaluate`: score a saved model on a corpus."""

from pathlib import Path

import click

from fera_pipeline.cli.options import add_corpus_options, read_corpus_from_options


@click.command()
@click.argument("model")
@add_corpus_options
@click.option("--out", required=True, type=click.Path(path_type=Path), help="A new directory.")
@click.option(
    "--worst-errors",
    type=click.IntRange(0, 100),
    default=0,
    metavar="COUNT",
    help="Show so many false positives and negatives of each label, as faces with saliency.",
)
def evaluate(model: str, out: Path, worst_errors: int, **options: str | None) -> None:
    """Score the model directory MODEL on the test partition of ROOT, or on all of it.

    MODEL may be a bundled model, `action_units` or `expression`. People whom it was trained or
    tuned on are left out.
    """
    from fera_pipeline.core.atomic import check_new_directory
    from fera_pipeline.evaluation.saved_model import evaluate_saved_model
    from fera_pipeline.evaluation.terminal import print_evaluation, print_paths, warn_of_exclusions
    from fera_pipeline.models.directory import ModelDirectory

    check_new_directory(out)
    if ModelDirectory.read(model).card.signature.needs_landmarks:
        options["landmarks"] = "true"
    _, corpus, _ = read_corpus_from_options("evaluation", **options)
    evaluation = evaluate_saved_model(model, corpus, out, worst_errors)
    warn_of_exclusions(evaluation.provenance.exclusions)
    print_evaluation(evaluation)
    print_paths({"Report": out / "report.html"})
