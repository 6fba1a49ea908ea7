"""What the replayed and the live comparison share: a study's trials in a row, and how soon they reach a goal."""

from typing import NamedTuple

import numpy as np

from tune_hmc.runs.entries import SettingEntry, TrialEntry
from tune_hmc.search.methods.study import Study
from tune_hmc.spaces.space import Space

RANDOM_TRIALS = 100


class Step(NamedTuple):
    """A study after a trial. `unseen` is its winner's MAP on the odd validation rows."""

    seconds: float
    best: float
    unseen: float
    winner: dict


def steps(dataset, model, parameters, run, max_seconds, *, by_even_rows=False, siblings=list, **protocol):
    """`run` takes a configuration, and gives each epoch's seconds and MAP on the even and on the odd rows."""
    protocol, names = Space(**protocol).protocol, {"dataset": dataset, "model": model}
    budget = {"n_trials": 0, "n_seeds": 0}
    entry = SettingEntry(
        **names,
        **budget,
        plain_name=model,
        model_source=model,
        model_code=None,
        protocol=protocol,
        parameters=parameters,
    )
    study, found = Study(entry, [], siblings), [Step(0, 0, 0, {})]
    while found[-1].seconds < max_seconds:
        number, seconds = len(found) - 1, found[-1].seconds
        configuration, best, rungs, state = study.ask(number), (0, 0), {}, "complete"
        for epoch, (spent, even, odd) in enumerate(run(configuration), start=1):
            seconds, best = seconds + spent, max(best, (even if by_even_rows else (even + odd) / 2, odd))
            if epoch in protocol.rungs:
                rungs[epoch] = best[0]
                if not study.survives(number, epoch, best[0]):
                    state = "pruned"
                    break
        ending = {"state": state, "score": best[0], "rungs": rungs}
        study.tell(TrialEntry(**names, **ending, trial=number, proposal=number, configuration=configuration))
        found.append(
            Step(seconds, *best, configuration) if best[0] > found[-1].best else found[-1]._replace(seconds=seconds)
        )
    return found[1:]


def expected_best(chosen_by, reported=None, n_draws=RANDOM_TRIALS):
    """Of so many draws, with replacement, from a pool of random trials."""
    order = np.argsort(chosen_by)
    chances = np.diff(np.linspace(0, 1, len(order) + 1) ** n_draws)
    return chances @ np.asarray(chosen_by if reported is None else reported)[order]


def seconds_to(goal, found):
    return next((step.seconds for step in found if step.best >= goal), np.inf)


def at(seconds, found):
    """The last step that had ended by then."""
    return next((step for step in reversed(found) if step.seconds <= seconds), Step(0, np.nan, np.nan, {}))
