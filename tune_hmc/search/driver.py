"""A search from its request to its full record."""

import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Protocol

from tune_hmc.data.dataset import Dataset
from tune_hmc.learners.device import GIB
from tune_hmc.readers.spec import as_file, is_own
from tune_hmc.runs.backup.copying import read_run
from tune_hmc.runs.entries import ENSEMBLE
from tune_hmc.runs.folder import exclusive
from tune_hmc.runs.record import Record
from tune_hmc.runs.record_file import record_so_far
from tune_hmc.runs.writer import RecordWriter
from tune_hmc.search.capacity import Capacity, declared_capacity, describe, is_billed_by_aws
from tune_hmc.search.checks import machine
from tune_hmc.search.planning.plan import Plan, make_plan
from tune_hmc.search.planning.recording import check, enter
from tune_hmc.search.planning.resuming import NO_BACKUP, backup_of
from tune_hmc.search.ray.cluster import RayCluster
from tune_hmc.search.request import Request
from tune_hmc.search.scheduling.deadline import Deadline
from tune_hmc.search.scheduling.scheduler import Scheduler
from tune_hmc.search.watchers.backup import Backup
from tune_hmc.search.watchers.progress import Progress
from tune_hmc.search.watchers.status import ActivityFile, GpuMeter
from tune_hmc.search.watchers.tracker import Tracker
from tune_hmc.support.errors import InputError, RunError
from tune_hmc.support.formatting import counted, duration
from tune_hmc.support.memory import release_memory


class Cluster(Protocol):
    """Where jobs run."""

    capacity: Capacity

    def connect(self, deadline: Deadline) -> None:
        """Start or join it, unless that has been done, and find its `capacity`."""

    def run(self, scheduler: Scheduler, datasets: dict[str, Dataset], tick: Callable[[int], None]) -> None:
        """Do the scheduler's jobs. `tick` is called often, with the number of jobs that wait for a worker."""

    def close(self) -> None: ...


def search(
    request: Request, *, quiet: bool = False, make_cluster: Callable[[Request, Progress], Cluster] = RayCluster
) -> Path:
    """Run or resume a search, and give its folder."""
    deadline = Deadline(time.monotonic(), request.time_budget or math.inf)
    with ExitStack() as stack:
        progress = stack.enter_context(Progress(quiet=quiet))
        _check_this_machine(request, progress)
        tracker = Tracker(request.mlflow, progress.say) if request.mlflow else None
        cluster = stack.enter_context(closing(make_cluster(request, progress)))

        space_name = request.space_name
        if not (space_name or request.out):  # the folder is named after it
            space_name = _default_preset(request, cluster, deadline, progress)
        folder = request.folder(space_name or "")
        stack.enter_context(exclusive(folder))
        place = backup_of(request, record_so_far(folder))
        backup = stack.enter_context(Backup(place, folder, progress.say)) if place else None
        record = record_so_far(folder)
        space_name = space_name or record.run.asked.space_name or _default_preset(request, cluster, deadline, progress)

        datasets = request.datasets and [as_file(source, folder) for source in request.datasets]
        plan = make_plan(
            request.model_copy(update={"backup": place or NO_BACKUP, "datasets": datasets}), space_name, record
        )
        check(plan, record, folder)
        release_memory()  # what reading the datasets took
        writer = stack.enter_context(closing(RecordWriter(folder)))
        enter(plan, writer, retry_failed=request.retry_failed)
        progress.say("\n".join([f"{plan.summary()}, in {folder}", *plan.notes()]))
        _publish_predictors(writer)
        for follower in filter(None, [backup, tracker]):
            stack.enter_context(follower.following(writer))

        deadline = Deadline(deadline.start, request.time_budget or plan.space.time_budget or math.inf)
        _do_jobs(plan, writer, request, cluster, deadline, progress)
        if is_billed_by_aws(request):
            progress.say("The cluster is still running, and costs money. Fetch the run, and end it with `ray down`.")
        return folder


def dry_run(request: Request) -> str:
    """The plan and its rough cost."""
    lines = []
    space_name = request.space_name or record_so_far(request.out).run.asked.space_name
    if not space_name:
        space_name, reason = _preset_for(request, declared_capacity(request))
        lines.append(reason)
    folder = request.folder(space_name)
    if not next(path for path in (folder, *folder.parents) if path.exists()).is_dir():
        raise InputError(f"{folder}: cannot be a run folder, since a file is in its way")
    record = record_so_far(folder)
    if (place := backup_of(request, record)) and not record.settings:
        record = read_run(place, missing_ok=True)
    plan = make_plan(request, space_name, record, dry=True)
    check(plan, record, folder)
    return "\n".join(lines + describe_plan(plan, record))


def _do_jobs(
    plan: Plan, writer: RecordWriter, request: Request, cluster: Cluster, deadline: Deadline, progress: Progress
) -> None:
    scheduler = Scheduler(plan, writer, deadline, progress.say)
    if scheduler.is_done:
        return  # without starting Ray
    cluster.connect(deadline)
    if not request.cpus_per_trial and plan.has_much_text and cluster.capacity.slots(2, 0):
        request = request.model_copy(update={"cpus_per_trial": 2})  # each trial takes gigabytes, so fewer run at once
    scheduler.run_on(cluster.capacity, request)
    for share in sorted({setting.gpu_share for setting in scheduler.settings}):
        cluster.capacity.check(request.trial_cpus, share)
        progress.say(f"{counted(scheduler.slots(share), 'slot')} of {describe(request.trial_cpus, share)}")
    if (needed := deadline.least_seconds(scheduler.datasets.values(), scheduler.slots(0))) > deadline.seconds_left:
        progress.say(
            f"Warning: the time budget is too short. {duration(deadline.seconds_left)} of it are left, and the "
            f"cheapest model needs about {duration(needed)}. Only that one will run, so that there is a predictor."
        )
    progress.update(scheduler, 0, now=True)
    with closing(ActivityFile(scheduler, writer.folder)) as activity, closing(GpuMeter(scheduler, writer)) as meter:

        def tick(n_waiting: int) -> None:
            if n_waiting and not cluster.capacity.alive:
                deadline.check_wait("a worker")
            progress.update(scheduler, n_waiting)
            activity.update()
            meter.update()

        cluster.run(scheduler, plan.datasets, tick)
    progress.update(scheduler, 0, now=True)
    if failures := scheduler.not_made_again:
        raise RunError(
            f"{failures[0].dataset} / {failures[0].model} was lost, and could not be made again: {failures[0].error}\n"
            "Nothing has taken its place, and its results stand. The same command tries again."
        )


def _check_this_machine(request: Request, progress: Progress) -> None:
    for problem in machine.driver_problems(request.out or Path("runs")):
        if problem.stops == "everything":
            raise RunError(f"this machine cannot run a search. {problem.message}")
        progress.say(problem.message)


def _publish_predictors(writer: RecordWriter) -> None:
    """Their copies may be damaged, or missing, as after a restore."""
    writer.publish_code()
    if writer.record.run.asked.save_models:
        for dataset, model in [*writer.record.settings, *((dataset, ENSEMBLE) for dataset in writer.record.datasets)]:
            writer.publish(dataset, model)


def _default_preset(request: Request, cluster: Cluster, deadline: Deadline, progress: Progress) -> str:
    if request.cluster_address:
        cluster.connect(deadline)
    name, reason = _preset_for(request, cluster.capacity)
    progress.say(reason)
    return name


def _preset_for(request: Request, capacity: Capacity) -> tuple[str, str]:
    """Its name, and the reason. Models that are named are to be compared, which takes equal budgets."""
    has_own_data = any(map(is_own, request.datasets or ()))
    if has_own_data and not request.models:
        return "best", "No preset given: taking `best`, for the best predictor of your data."
    hint = " For the best predictor, give --preset best." if has_own_data else ""
    if request.gpus_per_trial != 0 and (capacity.has_gpus if request.cluster_address else machine.has_working_cards()):
        return "full", f"No preset given: taking `full`, since there are GPUs.{hint}"
    return "laptop", f"No preset given: taking `laptop`, since no GPU is in use.{hint}"


def describe_plan(plan: Plan, record: Record) -> list[str]:
    space = plan.space
    pairs = [(setting, record.settings.get(setting.key)) for setting in plan.settings]
    lines = [
        plan.summary(),
        f"Datasets: {', '.join(dict.fromkeys(setting.entry.dataset for setting in plan.settings))}",
        f"Models: {', '.join(dict.fromkeys(setting.entry.name for setting in plan.settings))}",
        f"Method: {space.method}" + ("" if space.method == "fixed" else f", at most {space.max_epochs} epochs"),
    ]
    if record.n_jobs:
        n_trials, n_finals = map(sum, zip(*(setting.work_left(recorded) for setting, recorded in pairs), strict=True))
        lines.append(f"Left to do: {counted(n_trials, 'search run')}, {counted(n_finals, 'final run')}")
    on_cpu, on_gpu = (
        sum(setting.total_seconds(recorded, on_gpu=on_gpu) for setting, recorded in pairs) for on_gpu in (False, True)
    )
    lines.append(
        f"Compute, roughly: {duration(on_cpu)} on one CPU core, or {duration(on_gpu)} on one H100 without MPS."
    )
    if price := plan.asked.gpu_price:
        lines.append(
            f"Cost, roughly: {on_gpu / 3600 * price:,.2f} at {price:g} for an hour of a GPU that is as fast as that. "
            "A slower card, the head and the workers' idle minutes add to it."
        )
    if largest := max(setting.gpu_bytes or 0 for setting in plan.settings):
        lines.append(f"Estimated GPU memory per trial: up to {largest / GIB:.1f} GiB.")
    neediest = max(plan.settings, key=lambda setting: setting.memory_bytes)
    if neediest.memory_bytes > 0.1 * GIB:
        lines.append(
            f"A trial of {neediest.entry.model} takes about {neediest.memory_bytes / GIB:.1f} GiB besides its data."
        )
    return lines + plan.notes()
