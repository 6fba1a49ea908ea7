"""A search with the real record, learners and studies, but in this process and without Ray."""

from contextlib import closing
from dataclasses import replace

from tests.helpers import TINY_SPACE
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import RecordWriter, has_record, read_record
from tune_hmc.search.planning.capacity import Capacity, Node
from tune_hmc.search.planning.plan import make_plan, plan_for
from tune_hmc.search.planning.resuming import enter
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.campaign import Campaign
from tune_hmc.search.scheduling.ensemble_queue import update_blends
from tune_hmc.spaces.space import parse_space
from tune_hmc.training.worker import work


def really(campaign, job, plan):
    for outcome in work(job, plan.datasets[job.dataset]):
        if outcome.state == "at rung" and not campaign.survives(job, outcome):
            return replace(outcome, state="ended")
    return outcome


def drive(
    folder,
    *,
    stop_after=None,
    slots=1,
    do=really,
    budget=None,
    retry=False,
    save_models=True,
    ensemble_size=0,
    **changes,
):
    """Search the tiny space with these changes. Gives the jobs that were done."""
    request = Request(retry_failed=retry, save_models=save_models, ensemble_size=ensemble_size)
    plan = make_plan(request, "tiny", parse_space(TINY_SPACE | changes, "tiny"), history=_history(folder))
    return _carry_out(folder, plan, request, stop_after, slots, do, budget)


def drive_request(**flags):
    """As `search` with these flags would."""
    request = Request(**{"ensemble_size": 0} | flags)
    history = _history(request.out)
    plan = plan_for(request, request.space_name or history.meta["space_name"], history)
    return _carry_out(request.out, plan, request, None, 1, really, None)


def _history(folder):
    return read_record(folder) if has_record(folder) else Record()


def _carry_out(folder, plan, request, stop_after, slots, do, budget):
    folder.mkdir(exist_ok=True)
    running, done = [], []
    with closing(RecordWriter(folder)) as record:
        enter(plan, record, read_record(folder), retry_failed=request.retry_failed)
        campaign = Campaign(plan, read_record(folder), record, request, Capacity([Node(slots)]), print, budget)
        while not campaign.is_done and len(done) != stop_after:
            running += iter(campaign.next_job, None)
            assert len(running) <= slots
            if running:
                done.append(running.pop(0))
                campaign.finish(done[-1], do(campaign, done[-1], plan))
        if campaign.is_done and request.ensemble_size:
            update_blends(record, plan.datasets, request.ensemble_size, print)
    return done
