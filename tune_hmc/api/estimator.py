"""The trainer as a scikit-learn estimator."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from tune_hmc.api.single_run import one_model
from tune_hmc.data.dataset import Column, Dataset, Schema, Split
from tune_hmc.data.splitting import hold_out
from tune_hmc.data.taxonomy import Taxonomy
from tune_hmc.errors import InputError
from tune_hmc.learners.device import CPU, default_device, random_state_kept
from tune_hmc.learners.examples import Inputs, chunk_rows
from tune_hmc.learners.parameters import hyperparameters, setting_parameters
from tune_hmc.metrics.coherence import Hierarchy
from tune_hmc.metrics.precision import mean_average_precision
from tune_hmc.spaces.portfolio import starts
from tune_hmc.spaces.space import load_preset
from tune_hmc.training.trial import SearchTrial


class HierarchicalClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """One model with one configuration. `y` is a 0/1 matrix of rows × labels, and so are the predictions.

    `taxonomy` holds (parent, child) pairs of column names if `y` is a DataFrame, else of column numbers. A
    share of the rows is held out to choose the epoch and the threshold. Hyperparameters left at None, and
    absent from `params`, are those that the `laptop` preset starts from.
    """

    def __init__(
        self,
        model: str = "mbm",
        taxonomy: Iterable[tuple[Any, Any]] | None = None,
        *,
        lr: float | None = None,
        hidden_dim: int | None = None,
        layers: int | None = None,
        dropout: float | None = None,
        params: dict[str, Any] | None = None,
        max_epochs: int = 40,
        patience: int = 8,
        validation_fraction: float = 0.15,
        random_state: int | None = 0,
    ) -> None:
        self.model, self.taxonomy, self.params = model, taxonomy, params
        self.lr, self.hidden_dim, self.layers, self.dropout = lr, hidden_dim, layers, dropout
        self.max_epochs, self.patience = max_epochs, patience
        self.validation_fraction, self.random_state = validation_fraction, random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        features, truth = self._features(X, reset=True), _indicators(y)
        check_consistent_length(features, truth)
        self.classes_ = np.asarray(getattr(y, "columns", range(truth.shape[1])))
        names = [str(label) for label in self.classes_]
        edges = [(str(parent), str(child)) for parent, child in self.taxonomy or ()]
        if unknown := sorted({name for edge in edges for name in edge} - set(names)):
            raise InputError(f"the taxonomy names {unknown[0]!r}, which is not a column of y")
        taxonomy = Taxonomy.from_edges(edges, names)
        rows = Split(features, taxonomy.encode([[names[label] for label in np.flatnonzero(row)] for row in truth]))
        seed = np.random.randint(2**31) if self.random_state is None else self.random_state
        train, valid = hold_out(rows, max(1, round(self.validation_fraction * len(rows))), seed)
        schema = Schema(columns=tuple(Column(name=name) for name in features))
        with random_state_kept(device := default_device()):
            self._train(Dataset("data", taxonomy, schema, train, valid, valid).without_test(), seed, device)
        self._columns = [taxonomy.index[name] for name in names]
        return self

    def _train(self, dataset: Dataset, seed: int, device: torch.device) -> None:
        spec = one_model(self.model)
        if spec.learner().needs_taxonomy and not dataset.taxonomy.edges.size:
            raise InputError(f"{spec.name} needs a taxonomy")
        parameters = setting_parameters(
            load_preset("laptop"), "", spec, len(dataset.train) * len(dataset.taxonomy), "laptop"
        )
        given = {
            name: value
            for name in ("lr", "hidden_dim", "layers", "dropout")
            if (value := getattr(self, name)) is not None
        }
        first = starts(parameters, spec.name, "auto")[0]
        hyper = hyperparameters(spec.learner(), first | given | (self.params or {}), "params")
        trial = SearchTrial(
            dataset, spec.learner(), hyper, max_epochs=self.max_epochs, patience=self.patience, device=device, seed=seed
        )
        for _ in trial:
            if trial.best_epoch == trial.epochs:
                state = {name: tensor.to(CPU, copy=True) for name, tensor in trial.latest[0].state().items()}
        data, best = trial.folds[0], trial.best()
        self.best_epoch_, self.threshold_ = best.best_epoch, np.inf if best.threshold is None else best.threshold
        self._fitted = spec.learner().restore(state, data.training.task(dataset.taxonomy), hyper, seed, CPU)
        self._encoding, self._hierarchy = data.encoding, Hierarchy(dataset.taxonomy)

    @torch.no_grad()
    def decision_function(self, X: Any) -> NDArray[Any]:
        """Coherent scores: no label is above its ancestors."""
        check_is_fitted(self)
        features, step = self._encoding(self._features(X, reset=False)), chunk_rows(len(self._columns))
        inputs = (Inputs(features[start : start + step], CPU) for start in range(0, len(features), step))
        chunks = (
            self._hierarchy.min_of_ancestors(self._fitted.decision_scores(self._fitted.score(rows))) for rows in inputs
        )
        return torch.cat(list(chunks))[:, self._columns].numpy()

    def predict(self, X: Any) -> NDArray[Any]:
        return (self.decision_function(X) >= self.threshold_).astype(int)

    @available_if(lambda self: one_model(self.model).learner().link != "none")  # type: ignore[untyped-decorator]
    def predict_proba(self, X: Any) -> NDArray[Any]:
        """Not for BoxE, whose scores are no probabilities."""
        scores = torch.from_numpy(self.decision_function(X)).double()
        return self._fitted.log_probabilities(scores).exp().clamp(max=1).numpy()

    def score(self, X: Any, y: Any) -> float:
        """MAP, between 0 and 1."""
        scores, truth = torch.from_numpy(self.decision_function(X)), torch.from_numpy(_indicators(y))
        return mean_average_precision([(scores, truth)]) / 100

    def _features(self, X: Any, *, reset: bool) -> pd.DataFrame:
        checked = validate_data(
            self, X, reset=reset, accept_sparse=True, dtype=np.float32, ensure_all_finite="allow-nan"
        )
        return pd.DataFrame(checked.toarray() if sparse.issparse(checked) else checked).add_prefix("x")


def _indicators(y: Any) -> NDArray[np.bool_]:
    matrix = y.toarray() if sparse.issparse(y) else np.asarray(y)
    if matrix.ndim != 2 or not np.isin(matrix, (0, 1)).all():
        raise InputError("y must be a 0/1 matrix of rows × labels; sklearn's MultiLabelBinarizer makes one")
    return np.asarray(matrix == 1)
