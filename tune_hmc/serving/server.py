"""A predictor behind HTTP."""

import socket
import sys
import threading
from typing import Any

import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError

from tune_hmc.data.dataset import Schema
from tune_hmc.errors import InputError, explain
from tune_hmc.prediction.predictor import Predictor, as_frame
from tune_hmc.prediction.rules import Wanted
from tune_hmc.tables.table import Table, column_key

MAX_BODY_BYTES = 10 * 2**20
MAX_ROWS = 10_000
MAX_SCORES = 2_000_000
_TOO_LARGE = f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes; send fewer rows at a time"


class Question(Wanted):
    """Rows with the training data's columns, and the options of `tune-hmc predict`."""

    rows: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_ROWS)
    confidence: bool = True
    """It is given wherever the predictor has one."""
    scores: bool = False


class Prediction(BaseModel):
    labels: list[str]
    confidence: float | None = None
    scores: dict[str, float] | None = None


class Answer(BaseModel):
    predictions: list[Prediction]
    warnings: list[str]


def serve(predictor: Predictor, host: str, port: int) -> None:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}; change --host or --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or else each answer waits 40 ms
    print(f"Serving {predictor.manifest.name} on http://{host}:{listener.getsockname()[1]}", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(make_app(predictor), log_level="warning")).run([listener])


def make_app(predictor: Predictor) -> FastAPI:
    columns = ", ".join(f"`{column.name}` ({column.kind})" for column in predictor.manifest.columns.columns)
    app = FastAPI(title="tune_hmc", summary=predictor.manifest.name, description=f"A row's columns: {columns}.")
    one_at_a_time = threading.Lock()  # under the GIL, threads that predict together would each take longer

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "predictor": predictor.manifest.name}

    def reply(body: bytes) -> JSONResponse:
        try:
            with one_at_a_time:
                return JSONResponse(_answer(predictor, Question.model_validate_json(body)))
        except ValidationError as error:
            raise HTTPException(422, str(explain(error, "the request"))[:1000]) from error
        except InputError as error:
            raise HTTPException(422, str(error)[:1000]) from error

    # The body is read here, and not by FastAPI, so that one past the limit is never taken in.
    schema = {"required": True, "content": {"application/json": {"schema": Question.model_json_schema()}}}
    errors: dict[int | str, Any] = {413: {"description": _TOO_LARGE}, 422: {"description": "A bad row or option"}}

    @app.post("/predict", response_model=Answer, openapi_extra={"requestBody": schema}, responses=errors)
    async def predict(request: Request) -> JSONResponse:
        return await run_in_threadpool(reply, await _body(request))

    return app


async def _body(request: Request) -> bytes:
    too_large = HTTPException(413, _TOO_LARGE, headers={"Connection": "close"})
    if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise too_large
    body = bytearray()
    async for part in request.stream():
        body += part
        if len(body) > MAX_BODY_BYTES:
            raise too_large
    return bytes(body)


def _check_cells(rows: list[dict[str, Any]], schema: Schema) -> None:
    """In JSON, unlike a table, one row alone may lack a column, and a cell may hold anything."""
    keys = [column_key(column.name) for column in schema.columns]
    for number, row in enumerate(rows):
        cells = {column_key(name): cell for name, cell in row.items()}
        for key, column in zip(keys, schema.columns, strict=True):
            if key not in cells:
                raise InputError(f"the request, row {number}: no column {column.name!r}; give null for a missing value")
            if column.kind != "vector" and isinstance(cells[key], list | dict):
                raise InputError(f"the request, row {number}: {column.name!r} must be a single value")


def _answer(predictor: Predictor, question: Question) -> dict[str, Any]:
    if question.scores and len(question.rows) * len(predictor.taxonomy) > MAX_SCORES:
        raise InputError(f"more scores than the limit of {MAX_SCORES:,}; send fewer rows at a time")
    _check_cells(question.rows, predictor.manifest.columns)
    table = Table.of_frame(as_frame(question.rows), "the request")
    checks = predictor.new_checks()
    features = predictor.features(table, checks)
    has_confidence = question.confidence and predictor.manifest.decisions.confidence is not None
    columns = predictor.answers(features, question, confidence=has_confidence)
    columns.setdefault("confidence", [None] * len(question.rows))
    if question.scores:
        columns["scores"] = predictor.score_table(features, coherent=question.coherent).to_dict("records")
    predictions = [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    return {"predictions": predictions, "warnings": checks.findings(table.source)}
