"""A search from its request to its full record."""

import time
from contextlib import ExitStack, closing
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from tune_hmc.errors import RunError
from tune_hmc.formatting import counted, duration
from tune_hmc.learners.neural import cost
from tune_hmc.runs.folder import exclusive
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import RecordWriter, has_record, read_record
from tune_hmc.search.checks import machine
from tune_hmc.search.checks.roster import Roster
from tune_hmc.search.planning.capacity import ASSUMED_GPU_MEMORY, Capacity, declared_capacity, describe
from tune_hmc.search.planning.plan import Plan, plan_for
from tune_hmc.search.planning.resuming import enter
from tune_hmc.search.ray import connection
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.campaign import Campaign
from tune_hmc.search.scheduling.ensemble_queue import update_blends
from tune_hmc.search.scheduling.time_budget import TimeBudget
from tune_hmc.search.watchers.progress import Progress

if TYPE_CHECKING:
    from tune_hmc.search.ray.survey import Survey


def search(request: Request, *, quiet: bool = False) -> Path:
    """Run or resume a search, and give its folder."""
    start, request = time.monotonic(), _with_own_budget(request)
    deadline = start + request.time_budget if request.time_budget else None
    capacity = declared_capacity(request)
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(quiet=quiet, deadline=deadline))
        _check_driver(request, progress)
        connect = cache(lambda: _connect(request, capacity, progress, stack))

        space_name = _given_space_name(request)
        if space_name is None:
            if request.address:
                connect()
            space_name, reason = _default_preset(capacity, request)
            progress.say(reason)
        folder = request.folder(space_name)
        is_new = not has_record(folder)
        if is_new:  # bad input should leave no folder behind
            plan = plan_for(request, space_name, Record())
        stack.enter_context(exclusive(folder))
        history = _history(folder)
        if history.settings or not is_new:
            plan = plan_for(request, space_name, history)
        record = stack.enter_context(closing(RecordWriter(folder)))
        enter(plan, record, history, retry_failed=request.retry_failed)
        progress.say("\n".join([f"{_size(plan)}, in {folder}", *_notes(plan)]))

        history = read_record(folder)
        finish = partial(update_blends, record, plan.datasets, request.ensemble_size, progress.say)
        if Campaign(plan, history, record, request, capacity, progress.say).is_done:
            finish()  # without starting Ray
            return folder
        roster, survey = connect()
        budget = TimeBudget(deadline) if deadline else None
        campaign = Campaign(plan, history, record, request, capacity, progress.say, budget)
        for share in sorted({search.gpu_share for search in campaign.searches}):
            capacity.check(request.cpus_per_trial, share)
            progress.say(f"{counted(campaign.slots(share), 'slot')} of {describe(request.cpus_per_trial, share)}")
        from tune_hmc.search.ray.tuning import run_campaign

        progress.update(campaign, 0, now=True)
        run_campaign(campaign, roster, survey, plan.datasets, partial(progress.update, campaign))
        progress.update(campaign, 0, now=True)
        finish()
        return folder


def _with_own_budget(request: Request) -> Request:
    """A space may have a time budget for when the command gives none."""
    if request.time_budget or not (name := _given_space_name(request)):
        return request
    return request.model_copy(
        update={"time_budget": request.base_space(name, _history(request.folder(name))).time_budget}
    )


def _check_driver(request: Request, progress: Progress) -> None:
    for problem in machine.driver_problems(request.out or Path("runs")):
        if problem.stops == "everything":
            raise RunError(f"this machine cannot run a search. {problem.message}")
        progress.say(problem.message)


def _connect(request: Request, capacity: Capacity, progress: Progress, stack: ExitStack) -> "tuple[Roster, Survey]":
    """Add the nodes that are alive and fit to those that are declared. If there are neither, wait for a first."""
    stack.enter_context(connection.connected(request.address))
    from tune_hmc.search.ray.survey import Survey

    uses_gpus = None if request.gpus_per_trial is None else request.gpus_per_trial > 0
    survey = Survey(is_embedded=not request.address, checks_gpus=uses_gpus is not False)
    roster = Roster(capacity, progress.say, uses_gpus=uses_gpus)
    roster.update(*survey.poll())
    if survey.is_complete and not capacity.nodes:
        progress.say(
            "Waiting for a first worker to join. On a cluster that scales from zero, declare its workers with "
            "--max-workers, --worker-cpus, --worker-gpus and --gpu-memory."
        )
    while not (survey.is_complete and capacity.nodes):
        time.sleep(0.2)
        progress.wait("a first worker" if survey.is_complete else None)
        roster.update(*survey.poll())
    progress.wait(None)
    if capacity.has_gpus and capacity.gpu_memory is None:
        capacity.gpu_memory = roster.smallest_card_gib
        if capacity.gpu_memory is None:
            progress.say(f"Assuming {ASSUMED_GPU_MEMORY:g} GiB per GPU; --gpu-memory says otherwise.")
    return roster, survey


def dry_run(request: Request) -> str:
    """The plan and its rough cost."""
    lines, space_name = [], _given_space_name(request)
    if space_name is None:
        space_name, reason = _default_preset(declared_capacity(request), request)
        lines.append(reason)
    plan = plan_for(request, space_name, _history(request.folder(space_name)), dry=True)
    space = plan.space
    datasets, models = (dict.fromkeys(getattr(s.entry, key) for s in plan.settings) for key in ("dataset", "model"))
    cpu, gpu = (duration(sum(s.total_seconds(speed) for s in plan.settings)) for speed in (cost.CPU_CORE, cost.GPU))
    return "\n".join(
        [
            *lines,
            _size(plan),
            f"Datasets: {', '.join(datasets)}",
            f"Models: {', '.join(models)}",
            f"Method: {space.method}" + ("" if space.method == "fixed" else f", at most {space.max_epochs} epochs"),
            f"Compute, roughly: {cpu} on one CPU core, or {gpu} on one H100 without MPS.",
            f"Estimated GPU memory per trial: up to {max(s.peak_bytes for s in plan.settings) / cost.GIB:.1f} GiB.",
            *_notes(plan),
        ]
    )


def _history(folder: Path | None) -> Record:
    return read_record(folder) if folder and has_record(folder) else Record()


def _given_space_name(request: Request) -> str | None:
    return request.space_name or _history(request.out).meta.get("space_name")


def _default_preset(capacity: Capacity, request: Request) -> tuple[str, str]:
    if request.gpus_per_trial != 0 and (capacity.has_gpus if request.address else machine.has_working_cards()):
        return "full", "No preset given: taking `full`, since there are GPUs."
    return "laptop", "No preset given: taking `laptop`, since no GPU is in use."


def _size(plan: Plan) -> str:
    counts = (
        counted(len(plan.settings), "setting"),
        counted(plan.n_trials, "search run"),
        counted(plan.n_finals, "final run"),
    )
    return f"{plan.space_name}: {', '.join(counts)}"


def _notes(plan: Plan) -> list[str]:
    notes = [f"{name}: {note}" for name, dataset in plan.datasets.items() for note in dataset.notes]
    return notes + [f"Left out {name}: {reason}." for name, reason in plan.left_out.items()]
