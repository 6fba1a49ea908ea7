"""A predictor behind HTTP."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
import uvicorn
from fastapi import FastAPI, HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field, ValidationError, model_validator
from starlette.requests import ClientDisconnect

from tune_hmc.data.dataset import Schema
from tune_hmc.features.blocks import chunk_rows
from tune_hmc.prediction.predictor import Predictor
from tune_hmc.prediction.rules import Wanted
from tune_hmc.support.errors import InputError, explain
from tune_hmc.support.files import reading
from tune_hmc.tables.records import frame_of, named_cells
from tune_hmc.tables.table import Table

MAX_BODY_BYTES = 10 * 2**20
MAX_ROWS = 10_000
MAX_SCORES = 2_000_000
MAX_ROW_CHARACTERS = 500_000
SOURCE = "the request"
_TOO_LARGE = f"the body is larger than the limit of {MAX_BODY_BYTES:,} bytes; send fewer rows at a time"


class Question(Wanted):
    """Rows with the training data's columns, and the options of `tune-hmc predict`."""

    rows: list[dict[str, Any]] = Field(min_length=1, max_length=MAX_ROWS)
    confidence: bool = True
    """It is given wherever the predictor has one for the answers that are asked for."""
    scores: bool = False

    @model_validator(mode="before")
    @classmethod
    def _has_known_keys(cls, keys: Any) -> Any:
        """pydantic would make an error for each of them, which takes far more memory than the request."""
        for key in (key for key in keys if key not in cls.model_fields) if isinstance(keys, dict) else ():
            raise ValueError(f"{key}: unknown key")
        return keys


class Prediction(BaseModel):
    id: Any = None
    """The row's own, if it has the training data's id column, or `id`."""
    labels: list[str]
    probabilities: list[float] | None = None
    confidence: float | None = None
    needs_review: bool | None = None
    scores: dict[str, float] | None = None


class Answer(BaseModel):
    predictions: list[Prediction]
    warnings: list[str]
    predictor: str
    """The SHA-256 of its predictor.json."""


def serve(predictor: Predictor, host: str, port: int, min_confidence: float | None = None) -> None:
    app = make_app(predictor, min_confidence)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"cannot listen on {host}, port {port}: {error.strerror}; change --host or --port") from error
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or else each answer waits 40 ms
    print(f"Serving {predictor.manifest.name} on http://{host}:{listener.getsockname()[1]}", file=sys.stderr)
    uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])


def make_app(predictor: Predictor, min_confidence: float | None = None) -> FastAPI:
    """`min_confidence` holds for the requests that give none."""
    if min_confidence is not None:
        predictor.rules.confidence(np.zeros(0))  # one that has none is refused now
    columns = ", ".join(f"`{column.name}` ({column.kind})" for column in predictor.manifest.columns.columns)
    app = FastAPI(title="tune_hmc", summary=predictor.manifest.name, description=f"A row's columns: {columns}.")
    one_at_a_time = threading.Lock()  # under the GIL, threads that predict together would each take longer

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok", "predictor": predictor.manifest.name, "sha256": predictor.manifest.checksum}

    def reply(body: bytes) -> JSONResponse:
        try:
            with one_at_a_time:
                question = Question.model_validate_json(body)
                if question.min_confidence is None:
                    question = question.model_copy(update={"min_confidence": min_confidence})
                return JSONResponse(_answer(predictor, question))
        except ValidationError as error:
            raise HTTPException(422, str(explain(error, SOURCE))[:1000]) from error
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
    with suppress(ClientDisconnect):  # what has come is then answered to nobody
        async for part in request.stream():
            body += part
            if len(body) > MAX_BODY_BYTES:
                raise too_large
    return bytes(body)


def _table(rows: list[dict[str, Any]], schema: Schema) -> Table:
    """Unlike in a file, every row must have every column, so that its answer never depends on the other rows."""
    with reading(SOURCE):
        cells = named_cells(rows, schema.names)
    for number, row in enumerate(cells):
        for name in (name for name in schema.names if name not in row):
            raise InputError(f"{SOURCE}, row {number}: no column {name!r}; give null for a missing value")
    return Table.of_frame(frame_of(cells), SOURCE)


def _parts(features: pd.DataFrame, n_labels: int) -> Iterator[pd.DataFrame]:
    """Memory grows with a part's characters and with its scores."""
    lengths = np.zeros(len(features), np.int64)
    for _, column in features.select_dtypes(exclude="number").items():
        lengths += [len(cell) for cell in column.tolist()]
    for row in np.flatnonzero(lengths > MAX_ROW_CHARACTERS):
        raise InputError(f"{SOURCE}, row {row}: it has more than the limit of {MAX_ROW_CHARACTERS:,} characters")
    numbers = (lengths / MAX_ROW_CHARACTERS + 1 / chunk_rows(n_labels)).cumsum().astype(int)
    return (features[start:end] for start, end in pairwise([0, *np.flatnonzero(np.diff(numbers)) + 1, len(features)]))


def _answer(predictor: Predictor, question: Question) -> dict[str, Any]:
    checks = predictor.new_checks()
    features = predictor.features(_table(question.rows, predictor.manifest.columns), checks)
    has_confidence = question.confidence and predictor.rules.has_confidence(question)
    n_values = question.scores * len(features) * len(predictor.taxonomy)
    predictions = []
    for part in _parts(features, len(predictor.taxonomy)):
        columns = predictor.answers(part, question, confidence=has_confidence)
        columns.setdefault("confidence", [None] * len(part))
        if (n_values := n_values + sum(map(len, columns["labels"]))) > MAX_SCORES:
            raise InputError(f"more scores and labels than the limit of {MAX_SCORES:,}; send fewer rows at a time")
        if question.scores:
            columns["scores"] = predictor.score_table(part, coherent=question.coherent).to_dict("records")
        predictions += [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]
    id_column = predictor.manifest.columns.id_column or "id"
    ids = ({"id": row[id_column]} if id_column in row else {} for row in named_cells(question.rows, [id_column]))
    predictions = [own | prediction for own, prediction in zip(ids, predictions, strict=True)]
    return {"predictions": predictions, "warnings": checks.findings(SOURCE), "predictor": predictor.manifest.checksum}
