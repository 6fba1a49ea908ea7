"""What a search is doing at this moment. Its driver keeps this in the run folder, for `status` to read."""

import time
from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel, ValidationError

from tune_hmc.support.storing import replacing

FILE_NAME = ".activity.json"
STALE_SECONDS = 60  # a driver that was killed leaves the file behind


class RunningJob(BaseModel):
    setting: str
    job: str
    node: str | None
    """None while it waits for a worker."""
    seconds: float


class Activity(BaseModel):
    written_at: float
    running: list[RunningJob]
    seconds_left: float | None

    def write(self, run: Path) -> None:
        with suppress(OSError), replacing(run / FILE_NAME) as partial:  # a full disk is for the record to tell of
            partial.write_text(self.model_dump_json(), encoding="utf-8")


def read_activity(run: Path) -> Activity | None:
    """None if no search is at work there."""
    with suppress(OSError, ValidationError):
        activity = Activity.model_validate_json((run / FILE_NAME).read_bytes())
        if time.time() - activity.written_at < STALE_SECONDS:
            return activity
    return None
