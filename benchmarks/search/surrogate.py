"""A setting's trials without training: a recorded one as it was, and any other from a Gaussian process."""

import json
import warnings
import zlib

import numpy as np
from record import parameters
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel
from sklearn.linear_model import Ridge
from table import table


class Surrogate:
    def __init__(self, dataset, model):
        self.domains = parameters(model)
        self.trials = table().query("dataset == @dataset and model == @model and score > 0")
        self.random = self.trials.query("origin == 'random'")
        self._recorded = dict(zip(self.trials["key"], self.trials["curves"], strict=True))
        self._points, scores = np.array(list(map(self._point, self.trials["configuration"]))), self.trials["score"]
        # On the logarithm of the gap to the top, which tells the good ones apart.
        self._ceiling = scores.max() + (scores.max() - scores.quantile(0.75))
        kernel = 1.0 * Matern(np.full(self._points.shape[1], 2.0), (0.3, 30), nu=2.5) + WhiteKernel(0.05, (0.01, 1))
        with warnings.catch_warnings(action="ignore"):
            self._gaps = GaussianProcessRegressor(kernel, normalize_y=True).fit(
                self._points, np.log(self._ceiling - scores)
            )
        self._noise = np.sqrt(self._gaps.kernel_.k2.noise_level) * np.log(self._ceiling - scores).std()
        self._pace = Ridge(0.1).fit(self._points, np.log(self.trials["seconds"] / self.trials["curves"].map(len)))

    def __call__(self, configuration):
        key, point = json.dumps({name: configuration[name] for name in self.domains}), self._point(configuration)
        if (curves := self._recorded.get(key)) is None:
            noise = np.random.RandomState(zlib.crc32(key.encode())).normal(0, self._noise * np.sqrt(2), 2)
            gap = self._gaps.predict([point])[0]
            # The shape of its curve is that of the nearest recorded trial that scored about the same.
            distances = np.linalg.norm((self._points - point) / self._gaps.kernel_.k1.k2.length_scale, axis=1)
            like = self.trials.iloc[np.argmin(distances + abs(np.log(self._ceiling - self.trials["score"]) - gap))]
            curves = like["curves"] + self._ceiling - np.exp(gap + noise) - like["score"]
        seconds = np.exp(self._pace.coef_ @ point + self._pace.intercept_)
        return [(seconds, *halves) for halves in curves]

    def _point(self, configuration):
        point = []
        for name, domain in self.domains.items():
            value, ends = configuration[name], (domain.extremes[0], domain.extremes[-1])
            if isinstance(value, str):
                point += [0.7 * (value == choice) for choice in domain.choices]
            elif not domain.is_fixed:
                value, low, high = (np.log if domain.is_log or name in ("hidden_dim", "batch_size") else np.array)(
                    [1.0 * value, *ends]
                )
                point.append((value - low) / (high - low))
        return np.array(point)
