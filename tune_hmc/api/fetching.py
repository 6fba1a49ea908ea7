"""`download`: all that a search would otherwise fetch on first use."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tune_hmc.features import hub
from tune_hmc.features.sentences import fetch_model
from tune_hmc.readers.benchmarks import catalogue
from tune_hmc.readers.spec import resolve
from tune_hmc.spaces.space import Space, load_preset, load_space
from tune_hmc.support.errors import InputError


def fetch(
    datasets: list[str],
    preset: str | None,
    space_file: Path | None,
    data_dir: Path | None,
    table_options: dict[str, Any],
    say: Callable[[str], None],
) -> None:
    if preset and space_file:
        raise InputError("give --preset or --space, not both")
    space = load_space(space_file) if space_file else load_preset(preset) if preset else Space()
    missing = []
    for spec in resolve(datasets or space.datasets or ["paper"], **table_options):
        if not spec.train and spec.name in catalogue.files():
            try:
                say(f"{spec.name}: {catalogue.fetch(spec.name, data_dir)['train'].parent}")
            except catalogue.MissingDataError as error:
                missing.append(error)
        elif spec.text_features != "tfidf":
            say(f"{spec.name}: {fetch_model(spec.sentence_model)}")
        else:
            say(f"{spec.name}: nothing to download")
    for encoder in _encoders(space):
        hub.fetch(encoder)
        say(f"{encoder}: in the Hub's cache")
    if missing:
        raise catalogue.MissingDataError.of_all(missing)


def _encoders(space: Space) -> list[str]:
    sections = [space.parameters, space.for_text, space.for_much_text, *space.per_model.values()]
    sections += [variant.parameters for variant in space.variants.values()]
    sections += [section for by_model in space.per_setting.values() for section in by_model.values()]
    names = [name for section in sections if "pretrained" in section for name in section["pretrained"].choices]
    return sorted({str(name) for name in [*names, *space.sweep.get("pretrained", ())] if name})
