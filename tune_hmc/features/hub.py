"""Pretrained models, by their names on the Hugging Face Hub or by their folders. A name may end in `@REVISION`."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from tune_hmc.support.errors import InputError, first_line


@contextmanager
def loading(model: str) -> Iterator[tuple[str, str | None]]:
    """Gives the name and the revision. Import the libraries within it, so that their absence is explained too."""
    name, _, revision = (model, "", "") if Path(model).is_dir() else model.partition("@")
    try:
        yield name, revision or None
    except ImportError as error:
        raise InputError('pretrained models need the `text` extra: pip install ".[text]" in the checkout') from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"the pretrained model {model!r} could not be loaded: {first_line(error)}. If this machine has no "
            "internet, run `tune-hmc download` with the same datasets and space on one that has, and shares its files"
        ) from error


@cache
def fetch(model: str) -> None:
    """Load all that fine-tuning needs, which leaves it in the Hub's cache."""
    with loading(model) as (name, revision):
        from transformers import AutoModel, AutoTokenizer
        from transformers.utils.logging import disable_progress_bar

        disable_progress_bar()
        AutoTokenizer.from_pretrained(name, revision=revision)
        AutoModel.from_pretrained(name, revision=revision, use_safetensors=True)


def pinned(model: str) -> str:
    """With the commit that the name stands for today, since its owner may change the model at any time."""
    if Path(model).is_dir():
        return str(Path(model).absolute())
    with loading(model) as (name, revision):
        from huggingface_hub import hf_hub_download

        name = name if "/" in name else f"sentence-transformers/{name}"  # as that library reads it
        return f"{name}@{Path(hf_hub_download(name, 'config.json', revision=revision)).parent.name}"


def usual_prompt(model: str) -> str | None:
    """E5 was trained with a prompt, which its files do not declare."""
    return "query: " if re.search(r"\be5-(small|base|large)(?!-instruct)", model) else None


@cache
def configuration(model: str) -> Any:
    with loading(model) as (name, revision):
        from transformers import AutoConfig

        return AutoConfig.from_pretrained(name, revision=revision)
