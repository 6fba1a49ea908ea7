"""A scikit-learn estimator for use without a search."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse, special
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from tune_hmc.api.single_run import one_model
from tune_hmc.api.targets import Targets, named_edges
from tune_hmc.data.dataset import Column, Dataset, Labelling, Schema, Split
from tune_hmc.data.sparse_rows import as_column
from tune_hmc.data.splitting import held_out_rows
from tune_hmc.learners.device import default_device
from tune_hmc.learners.parameters import hyperparameters, setting_parameters
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.prediction.saving import files_of, from_files
from tune_hmc.readers.columns import infer_schema
from tune_hmc.readers.spec import DatasetSpec
from tune_hmc.spaces.portfolio import starts
from tune_hmc.spaces.space import Protocol, load_preset
from tune_hmc.support.errors import InputError
from tune_hmc.tables.records import table_of
from tune_hmc.tables.table import FEATURES
from tune_hmc.tables.typed import typed_features
from tune_hmc.training.trial import SearchTrial


class HierarchicalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One model with one configuration. `y` is a 0/1 matrix, a list of each row's labels, or one class per row.

    `taxonomy` has (parent, child) pairs, or is a dict of each parent's children, or a `DiGraph`. It names the columns
    of `y`, which are those of a DataFrame, else `labels`, else their numbers. A share of the rows is held out to choose
    the epoch, the threshold and the calibration. Hyperparameters left at None, and absent from `params`, are those that
    the `laptop` preset starts from. A DataFrame may have texts, categories and dates, as a file may.
    """

    def __init__(
        self,
        model: str = "mbm",
        taxonomy: Iterable[Any] | None = None,
        *,
        labels: Sequence[Any] | None = None,
        lr: float | None = None,
        hidden_dim: int | None = None,
        layers: int | None = None,
        dropout: float | None = None,
        params: dict[str, Any] | None = None,
        max_epochs: int = 40,
        patience: int = 8,
        validation_fraction: float = 0.15,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.model = model
        self.labels = labels
        self.params = params
        # A generator could be neither cloned nor read twice.
        self.taxonomy = list(taxonomy) if isinstance(taxonomy, Iterator) else taxonomy
        self.lr = lr
        self.hidden_dim = hidden_dim
        self.layers = layers
        self.dropout = dropout
        self.max_epochs = max_epochs
        self.patience = patience
        self.validation_fraction = validation_fraction
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        self._is_sparse = sparse.issparse(X)
        self._table_schema = _schema_of(X)
        features = self._features(X, reset=True)
        self._targets = Targets.of(y, named_edges(self.taxonomy), self.labels)
        self.classes_ = self._targets.classes
        taxonomy = self._targets.taxonomy
        truth = self._targets.encode(y)
        check_consistent_length(features, truth)
        if len(features) < 2:
            raise InputError("1 sample is too few, since some are held out")
        seed = self.random_state if isinstance(self.random_state, int | np.integer) else None
        seed = int(check_random_state(self.random_state).randint(2**31) if seed is None else seed)
        rows = Split(features, truth)
        n_held = max(1, round(self.validation_fraction * len(rows)))
        held = held_out_rows(rows, n_held, seed=seed, spare_labels=True)  # it never trains on these
        train, valid = rows.take(np.delete(np.arange(len(rows)), held)), rows.take(held)
        schema = self._table_schema or Schema(
            columns=tuple(Column(name=name, kind="sparse" if self._is_sparse else "number") for name in features)
        )
        self._train(Dataset("data", taxonomy, schema, train, valid, valid).without_test(), seed, default_device())
        return self

    def _train(self, dataset: Dataset, seed: int, device: torch.device) -> None:
        spec = one_model(self.model)
        if spec.learner().needs_taxonomy and not dataset.taxonomy.edges.size:
            raise InputError(f"{spec.name} needs a taxonomy")
        parameters = setting_parameters(
            load_preset("laptop"),
            "",
            spec,
            len(dataset.train) * len(dataset.taxonomy),
            "laptop",
            dataset.schema if dataset.schema.has_text else None,
            spec.parent,
        )
        given = {
            name: value
            for name in ("lr", "hidden_dim", "layers", "dropout")
            if (value := getattr(self, name)) is not None
        }
        first = starts(parameters, spec.parent or spec.name, "auto")[0]
        hyper = hyperparameters(spec.learner(), first | given | (self.params or {}), "params")
        protocol = Protocol(max_epochs=self.max_epochs, patience=self.patience, search_seed=seed)
        trial = SearchTrial(dataset, spec.learner(), hyper, protocol, device, keeps_model=True)
        list(trial)
        best = trial.best()
        self.best_epoch_ = best.best_epoch
        self.threshold_ = np.inf if best.threshold is None else best.threshold
        self._spec = spec
        self._predictor = trial.predictor(spec, trial.decisions())

    def __getstate__(self) -> dict[str, Any]:
        """A user's own class cannot be pickled, but its predictor's files can."""
        state = dict(super().__getstate__())
        return state | {"_predictor": files_of(self._predictor)} if "_predictor" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_predictor" in state:
            self._predictor = from_files(state["_predictor"], [self._spec])

    def decision_function(self, X: Any) -> NDArray[Any]:
        """Coherent scores: no label is above its ancestors."""
        scores = self._decided(X)[:, self._targets.columns]
        is_binary = self._targets.is_single and scores.shape[1] == 2
        return scores[:, 1] - scores[:, 0] if is_binary else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """A 0/1 matrix, whose columns are `classes_`; or one class per row, if `y` was so."""
        scores = self._decided(X)[:, self._targets.columns]
        return self.classes_[scores.argmax(1)] if self._targets.is_single else (scores >= self.threshold_).astype(int)

    def predict_proba(self, X: Any) -> NDArray[Any]:
        decided = self._decided(X)
        rules = self._predictor.rules
        chances = rules.in_units(decided) if rules.gives_probabilities else special.expit(decided.astype(np.float64))
        chosen = chances[:, self._targets.columns]
        return np.asarray(chosen / chosen.sum(1, keepdims=True)) if self._targets.is_single else chosen

    def score(self, X: Any, y: Any) -> float:
        """MAP, between 0 and 1."""
        scores = self._raw(X)
        return (
            mean_average_precision([(torch.from_numpy(scores), torch.from_numpy(self._targets.encode(y).toarray()))])
            / 100
        )

    def _raw(self, X: Any) -> NDArray[Any]:
        check_is_fitted(self)
        return self._predictor.raw_scores(self._features(X, reset=False))

    def _decided(self, X: Any) -> NDArray[Any]:
        scores = self._raw(X)
        return self._predictor.rules.decided(scores)

    def _features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        if self._table_schema:
            validate_data(self, X, reset=reset, skip_check_array=True)
            return typed_features(table_of(X, self._table_schema.names), self._table_schema).reset_index(drop=True)
        kinds = [np.float64, np.float32]
        checked = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=kinds, ensure_all_finite="allow-nan")
        if self._is_sparse:
            matrix = sparse.csr_array(checked, copy=True)
            matrix.data = np.nan_to_num(matrix.data)
            return pd.DataFrame({FEATURES: as_column(matrix)})
        return pd.DataFrame(checked.toarray() if sparse.issparse(checked) else checked).add_prefix("x")


def _schema_of(X: Any) -> Schema | None:
    """Of a DataFrame that has more than numbers."""
    if not isinstance(X, pd.DataFrame) or X.select_dtypes(exclude=["number", "bool"]).columns.empty:
        return None
    return infer_schema(table_of(X, ()), DatasetSpec(name="data"), Labelling(), [])
