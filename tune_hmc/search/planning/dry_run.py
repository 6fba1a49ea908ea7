"""`--dry-run`: the plan, and the rough cost of what is left of it."""

from tune_hmc.learners.device import GIB
from tune_hmc.runs.record import Record
from tune_hmc.search.planning.plan import Plan
from tune_hmc.support.formatting import counted, duration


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
