"""The thorough check of every node, before a search is paid for."""

import time
from pathlib import Path
from typing import Any

from tune_hmc.search.capacity import declared_capacity
from tune_hmc.search.checks import machine
from tune_hmc.search.checks.machine import NodeReport
from tune_hmc.search.ray import connection
from tune_hmc.search.request import Request
from tune_hmc.search.watchers.progress import Progress


def diagnose(address: str | None, *, quiet: bool = False) -> dict[str, Any]:
    """`ready` is false if something would stop a search, or keep a node out of it."""
    reports: dict[str, NodeReport] = {}
    request = Request(address=address)
    address = request.cluster_address
    connection.check_address(address)
    with Progress(quiet=quiet) as progress, connection.connected(address):
        from tune_hmc.search.ray.survey import Survey, summon_worker

        progress.say("Training every model on each node, which takes a minute.")
        capacity = declared_capacity(request)
        survey = Survey(is_embedded=not address, thorough=True)
        summons = summon_worker() if capacity.declared else None
        while True:
            alive, new_reports = survey.poll()
            reports |= new_reports
            is_waiting = summons is not None and not any(node.cpus for node in alive.values())
            if survey.is_complete and not is_waiting:
                break
            progress.wait("a first worker" if is_waiting else None)
            time.sleep(0.5)

    for key, report in reports.items():
        if version := report.versions.get("sqlite"):
            report.problems += machine.sqlite_problems(version, is_driver=key == survey.own_node)
    reports[survey.own_node].problems += machine.disk_problems(Path("runs"))
    # A machine alone falls back to its CPU; a cluster's GPUs are paid for.
    is_ready = all(report.is_working and not (report.gpus_fail and len(reports) > 1) for report in reports.values())
    return {"ready": is_ready, "nodes": [_summary(report) for report in reports.values()]}


def _summary(report: NodeReport) -> dict[str, Any]:
    return {
        "name": report.name,
        "versions": report.versions,
        "gpus": [card.model_dump(mode="json", exclude={"problems"}) for card in report.cards if card.is_usable],
        "problems": list(dict.fromkeys(problem.message for problem in report.problems)),
    }
