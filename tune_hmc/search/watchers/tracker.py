"""`--mlflow`: a run in MLflow for each finished trial and final run. What is missing there follows from the record."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tune_hmc.runs.entries import FinalEntry, TrialEntry
from tune_hmc.runs.record import Record, SettingRecord
from tune_hmc.runs.record_file import read_record
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.watchers.follower import Follower
from tune_hmc.support.errors import needing_extra

RUN_TAG = "tune_hmc.run"
JOB_TAG = "tune_hmc.job"
# MLflow refuses longer ones. Its client splits a large batch by itself.
MAX_NAME = 250
MAX_VALUE = 5000
# Unless the user has set them. The client's own retries last minutes, and could create a run twice.
CLIENT_SETTINGS = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
}


class Tracker(Follower):
    def __init__(self, uri: str, say: Callable[[str], None]) -> None:
        super().__init__("logging", uri, say)
        with _client_settings(), needing_extra("mlflow", "--mlflow"):
            import mlflow  # noqa: F401  # so that its absence shows before the search
        self._sent: set[str] | None = None  # None where only the server can tell

    @contextmanager
    def following(self, writer: RecordWriter) -> Iterator[None]:
        with _client_settings(), super().following(writer):
            yield

    def catch_up(self, writer: RecordWriter) -> None:
        from mlflow import MlflowClient

        sent, self._sent = self._sent, None  # an error may fall after the server has taken a job
        record = read_record(writer.folder)
        client = MlflowClient(self._place)
        name = writer.folder.resolve().name[:MAX_NAME]
        found = client.get_experiment_by_name(name)
        experiment = found.experiment_id if found else client.create_experiment(name)
        if sent is None:
            sent = set(_jobs_there(client, experiment, record.run.id))
        for setting, job in ((each, job) for each in record.settings.values() for job in each.jobs):
            if isinstance(job, TrialEntry | FinalEntry) and _identity(job, record) not in sent:
                if self.is_interrupted:
                    raise InterruptedError("the search was stopped")
                _send(client, experiment, {RUN_TAG: record.run.id, JOB_TAG: _identity(job, record)}, setting, job)
                sent.add(_identity(job, record))
        self._sent = sent


def _identity(job: TrialEntry | FinalEntry, record: Record) -> str:
    """With its time, since a job that failed may be run again."""
    return "/".join(map(str, [*record.lasting_key(job), job.finished_at]))[-MAX_VALUE:]


def _jobs_there(client: Any, experiment: str, run_id: str) -> Iterator[str]:
    """A run that was sent only in part is deleted, so that it can be sent whole."""
    runs = []
    token = None
    while True:
        page = client.search_runs([experiment], f"tags.`{RUN_TAG}` = '{run_id}'", page_token=token)
        runs += page
        if not (token := page.token):
            break
    for run in runs:
        if run.info.status == "RUNNING":
            client.delete_run(run.info.run_id)
        else:
            yield run.data.tags[JOB_TAG]


def _send(
    client: Any, experiment: str, tags: dict[str, str], setting: SettingRecord, job: TrialEntry | FinalEntry
) -> None:
    from mlflow.entities import Metric, Param

    ended = int(1000 * job.finished_at)
    curves = {}
    if isinstance(job, TrialEntry):
        name = f"trial {job.trial}"
        kind = "trial"
        parameters = job.configuration
        figures = job.model_dump(include={"score", "valid_map", "valid_cv", "best_epoch", "epochs"}, exclude_none=True)
        curves = {"validation_score": job.scores, "training_loss": job.losses}
        tags = tags | {"state": job.state}
    else:
        name = f"final run, seed {job.seed}"
        kind = "final"
        parameters = setting.final_configuration(setting.trials.get(job.trial)) | {"seed": job.seed}
        figures = {f"test_{key}": value for key, value in job.metrics.items()}
    tags = (
        tags
        | {"dataset": job.dataset, "model": setting.entry.plain_name, "kind": kind}
        | ({"error": job.error} if job.error else {})
    )
    tags = {key: _as_value(value) for key, value in tags.items()}
    title = f"{setting.name[: MAX_NAME - len(name) - 2]}, {name}"
    run = client.create_run(experiment, ended - int(1000 * job.seconds), tags, title).info.run_id
    metrics = [Metric(_as_key(key), value, ended, 0) for key, value in figures.items()]
    metrics += [Metric(key, y, ended, epoch) for key, curve in curves.items() for epoch, y in enumerate(curve, start=1)]
    client.log_batch(run, metrics, [Param(_as_key(key), _as_value(value)) for key, value in parameters.items()])
    client.set_terminated(run, "FAILED" if job.error else "FINISHED", ended)


def _as_key(name: str) -> str:
    return re.sub(r"[^\w -]", "_", name)[:MAX_NAME]


def _as_value(value: object) -> str:
    return str(value).replace("\0", "")[:MAX_VALUE]


@contextmanager
def _client_settings() -> Iterator[None]:
    added = {name: value for name, value in CLIENT_SETTINGS.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
