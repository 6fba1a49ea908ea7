"""Texts as the tokens of a pretrained transformer, for a network that fine-tunes it."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pydantic import BaseModel

from tune_hmc.features import hub
from tune_hmc.features.blocks import Matrix
from tune_hmc.spaces.hyperparameters import Recipe
from tune_hmc.support import pulse
from tune_hmc.support.errors import InputError


class Tokens(BaseModel):
    """All the text columns of a row, as one text. It holds what a predictor would otherwise have to download."""

    columns: list[str]
    width: int
    prompt: str
    tokenizer: str
    """In the JSON of the `tokenizers` library."""
    transformer: dict[str, Any]
    """Its configuration."""

    @classmethod
    def fit(cls, columns: list[str], recipe: Recipe) -> "Tokens":
        with hub.loading(recipe.pretrained) as (name, revision):
            from transformers import AutoTokenizer

            tokenizer = AutoTokenizer.from_pretrained(name, revision=revision)
        if recipe.max_tokens > tokenizer.model_max_length:
            raise InputError(f"{name} reads {tokenizer.model_max_length} tokens at most; lower `max_tokens`")
        return cls(
            columns=columns,
            width=recipe.max_tokens,
            prompt=hub.usual_prompt(name) or "",
            tokenizer=tokenizer.backend_tokenizer.to_str(),
            transformer=hub.configuration(recipe.pretrained).to_dict() | {"_name_or_path": ""},
        )

    def __call__(self, features: pd.DataFrame) -> Matrix:
        """[rows, width]: each token's number plus 1, and then zeros."""
        numbers = np.zeros((len(features), self.width), np.float32)
        for row, texts in zip(numbers, features[self.columns].itertuples(index=False), strict=True):
            pulse.beat()
            tokens = self._tokenizer.encode(self.prompt + "\n".join(texts)).ids
            row[: len(tokens)] = np.add(tokens, 1)
        return numbers

    @cached_property
    def _tokenizer(self) -> Any:
        with hub.loading(self.transformer["model_type"]):
            from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.width)
        return tokenizer
