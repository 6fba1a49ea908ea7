"""The hyperparameters that every learner has, and those of every network. A model subclasses them to add its own."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

# The volume temperatures at which the box kernels are tested, and so the ones that a space may use.
MIN_TEMPERATURE = 0.5
MAX_TEMPERATURE = 100.0
MUCH_TEXT = 20_000_000  # characters. Their pieces would take gigabytes, and their pairs of words add little

Value = bool | int | float | str
Configuration = dict[str, Value]
Scaling = Literal["standard", "quantile", "robust"]


class Recipe(NamedTuple):
    """The hyperparameters that say how columns become numbers."""

    scaling: Scaling = "standard"
    word_ngrams: int = 1
    char_ngrams: int = 0
    max_terms: int = 4096
    pool_texts: bool = False
    label_names: bool = True
    pretrained: str = ""
    max_tokens: int = 128


PLAIN = Recipe()
OF_TEXT = (*Recipe._fields[1:], "pretrained_lr")


class CommonHyperparameters(BaseModel):
    """What every learner has: how its features are prepared, and for how long a final run trains."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    epochs: int = Field(default=40, ge=1)
    """Of a final run. A search finds it: it is the winning trial's best epoch."""
    scaling: Scaling = "standard"
    word_ngrams: int = Field(default=PLAIN.word_ngrams, ge=1, le=5)
    char_ngrams: int = Field(default=PLAIN.char_ngrams, ge=0, le=8)
    max_terms: int = Field(default=PLAIN.max_terms, ge=1)
    pool_texts: bool = PLAIN.pool_texts
    """Count a row's words over all its columns of text together. Each column's own terms then weigh less."""
    label_names: bool = PLAIN.label_names
    """Also train on each label's name, as if it were the text of a row."""
    train_share: float = Field(default=1.0, gt=0, le=1)
    taxonomy_share: float = Field(default=1.0, ge=0, le=1)
    """Of the training rows, and of the taxonomy's edges, that it may see. A seed gives one draw of each."""

    @property
    def recipe(self) -> Recipe:
        return Recipe(**self.model_dump(include=set(Recipe._fields)))

    @classmethod
    def limits(cls, name: str) -> list[float]:
        """The values other than 0 that this hyperparameter may take, but not pass."""
        bounds = (getattr(rule, side, 0) for rule in cls.model_fields[name].metadata for side in ("ge", "le"))
        return list(filter(None, bounds))


class Hyperparameters(CommonHyperparameters):
    """What every torch model has."""

    lr: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    batch_size: int = Field(default=64, ge=1)
    hidden_dim: int = Field(default=128, ge=1)
    layers: int = Field(default=2, ge=1)
    activation: Literal["softplus", "relu", "gelu", "sigmoid"] = "softplus"
    layer_norm: bool = False
    dropout: float = Field(default=0.0, ge=0, lt=1)
    input_dropout: float = Field(default=0.0, ge=0, lt=1)
    row_weighting: float = Field(default=0.0, ge=0)
    """A row with n labels weighs 1 / n^this in the loss. MAP counts every row alike, however many it has."""
    averaging_epochs: float = Field(default=0.0, ge=0)
    """Score with a moving average of the weights over about this many epochs; 0 scores with the last ones."""
    pretrained: str = ""
    """A transformer that reads the texts in place of TF-IDF, and is fine-tuned with the rest."""
    pretrained_lr: float = Field(default=5e-5, gt=0)
    max_tokens: int = Field(default=PLAIN.max_tokens, ge=8)
