"""`python -m starter CORPORA`: build the starter, and print the figures of docs/starter.md."""

from pathlib import Path

import click

from spam_model.errors import PostsiftError
from spam_model.model.file import STARTER, save_model
from spam_model.training.preconditions import check_model_target
from starter.builder import build
from starter.corpora import SPLITS, unpacked
from starter.distillation import bundled_embedding, distil
from starter.encoder import Encoder, download
from starter.figures import print_figures
from starter.training_mail import gather


@click.command()
@click.argument("corpora", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--without", type=click.Choice(SPLITS), help="Leave this split out.")
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    default=STARTER,
    help="Write the model here. Default: over the bundled starter.",
)
@click.option(
    "--encoder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder with the pretrained encoder. Default: download it.",
)
@click.option("--keep-embedding", is_flag=True, help="Reuse the bundled starter's word vectors.")
def main(
    corpora: Path, without: str | None, out: Path, encoder: Path | None, keep_embedding: bool
) -> None:
    """Build the starter, and print what it flags of each source when that is left out."""
    try:
        check_model_target(out)
        with unpacked(corpora) as folder:
            samples = gather(folder, without)
        embedding = (
            bundled_embedding() if keep_embedding else distil(Encoder(encoder or download()))
        )
        model, held_out = build(samples, embedding)
        save_model(model, out)
    except (PostsiftError, OSError) as error:
        raise click.ClickException(str(error)) from error
    print_figures(held_out)
    click.echo(f"\n5.0 is at logit {model.scale.spam_logit:.2f}.")


if __name__ == "__main__":
    main()
