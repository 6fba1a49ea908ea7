"""The metrics that a search is asked for."""

from pathlib import Path

from tune_hmc.runs.columns import METRICS
from tune_hmc.runs.entries import MetricEntry
from tune_hmc.runs.record import Record
from tune_hmc.search.request import Request
from tune_hmc.spaces.space import Space
from tune_hmc.support.errors import InputError
from tune_hmc.training.own_metrics import OwnMetric


def asked_metrics(
    request: Request, space: Space, record: Record, warnings: list[str]
) -> tuple[dict[str, MetricEntry], list[OwnMetric]]:
    """Their entries, and those that the workers must be sent. Without the flag, the run's own are kept."""
    entries: dict[str, MetricEntry] = {}
    sources = [source for source in request.metrics or () if source != "none"]
    if request.metrics is None:
        for name, entry in record.run.metrics.items():
            if not entry.code or Path(entry.source.rpartition(":")[0]).exists():
                sources.append(entry.source)
            else:
                entries[name] = entry
                warnings.append(f"Warning: {entry.source} is gone, so new final runs have no {name}.")
        if request.space_name:
            named = {source.rpartition(":")[2] for source in space.metrics}
            sources = [source for source in sources if source.rpartition(":")[2] not in named] + space.metrics
    if ".py:" in space.objective:  # on resuming, the run has its whole path
        recorded = record.run.metrics.get(space.objective.rpartition(":")[2])
        sources.append(recorded.source if recorded and not (request.objective or request.space) else space.objective)
    own: dict[str, OwnMetric] = {}
    for source in sources:
        if source.lower() in METRICS:
            entries[source.lower()] = MetricEntry(source=source.lower())
            continue
        metric = OwnMetric.read(source)
        if own.setdefault(metric.name, metric) != metric:
            raise InputError(f"two metrics are named {metric.name!r}; rename one of the functions")
        entries[metric.name] = metric.entry
    return entries, list(own.values())
