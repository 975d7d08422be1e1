"""The Open Inference Protocol, with Triton's binary tensor extension."""

import json
import math
import struct
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any

import msgspec
import numpy as np
from aiohttp import web
from numpy.typing import NDArray

from peer.daemon.api import body
from peer.daemon.api.forms import JsonForm
from peer.daemon.api.service import ModelUnavailable, Predicted, Service, describe
from peer.daemon.listener import Refusal, json_response, read_body
from peer.learning.encode import Encoder, RowError
from peer.learning.model import Floats
from peer.learning.outputs import outputs
from peer.schema.names import match_columns, show

MODEL = "default"
SERVING = "1"  # in a path, in place of a version: whichever is being served
HEADER_LENGTH = "Inference-Header-Content-Length"
MAX_JSON_BYTES = 2 * 2**20  # decoded in one go, unlike binary data

DTYPES = {
    "BOOL": np.dtype("?"),
    "BYTES": np.dtype(object),
    **{f"FP{8 * size}": np.dtype(f"<f{size}") for size in (2, 4, 8)},
    **{f"INT{8 * size}": np.dtype(f"<i{size}") for size in (1, 2, 4, 8)},
    **{f"UINT{8 * size}": np.dtype(f"<u{size}") for size in (1, 2, 4, 8)},
}

Size = Annotated[int, msgspec.Meta(ge=0, le=2**31)]


class Parameters(msgspec.Struct, frozen=True):
    binary_data_size: Size | None = None
    binary_data: bool | None = None
    binary_data_output: bool = False


class Input(msgspec.Struct):
    name: str
    shape: Annotated[list[Size], msgspec.Meta(min_length=1, max_length=2)]
    datatype: str
    data: list[body.Cell | list[body.Cell]] | None = None
    parameters: Parameters | None = None


class Output(msgspec.Struct):
    name: str
    parameters: Parameters | None = None


class Inference(msgspec.Struct):
    inputs: Annotated[list[Input], msgspec.Meta(min_length=1)]
    id: str | None = None
    outputs: Annotated[list[Output], msgspec.Meta(max_length=2)] | None = None
    parameters: Parameters | None = None


_NONE = Parameters()


def version_in(path: str) -> str | None:
    """The version that a model's path asks for, if it is a particular one."""
    version = path.partition("/versions/")[2].partition("/")[0]
    return None if version in ("", SERVING) else version


class V2:
    def __init__(self, service: Service, encoder: Encoder) -> None:
        self._service, self._encoder, self._schema = service, encoder, service.schema
        names = [name.encode() for name in self._schema.classes]
        self._binary_labels = {name.decode(): struct.pack("<I", len(name)) + name for name in names}
        # Each output is the field of a `Prediction` with its name.
        shapes = {"labels": [-1], "probabilities": [-1, len(names)]}
        self._shapes = {"values": [-1], "intervals": [-1, 2]} if self._schema.target else shapes

    async def server(self, request: web.BaseRequest) -> web.Response:
        from peer.daemon.api.openapi import version

        return json_response(
            {"name": "driftpeer", "version": version(), "extensions": ["binary_tensor_data"]}
        )

    async def ready(self, request: web.BaseRequest) -> web.Response:
        """The protocol says no with a 4xx. Its answer for a model has the model's name."""
        name = {"name": MODEL} if request.path.startswith("/v2/models/") else {}
        try:
            self._service.model(version=version_in(request.path))
        except ModelUnavailable as error:
            return json_response({**name, "ready": False, "error": str(error)}, 400)
        return json_response({**name, "ready": True})

    async def metadata(self, request: web.BaseRequest) -> web.Response:
        columns = self._schema.columns
        kinds = {"number": "FP64", "boolean": "BOOL"}
        inputs = [{"name": c.name, "datatype": kinds.get(c.kind, "BYTES"), "shape": [-1]} for c in columns]
        if all(column.kind == "number" for column in columns):
            inputs = [{"name": "rows", "datatype": "FP64", "shape": [-1, len(columns)]}]
        offered = [
            {"name": name, "datatype": "BYTES" if name == "labels" else "FP64", "shape": shape}
            for name, shape in self._shapes.items()
        ]
        versions = [SERVING]
        with suppress(ModelUnavailable):
            versions.append(self._service.model(version=version_in(request.path)).version)
        return json_response(
            {
                "name": MODEL,
                "versions": versions,
                "platform": "driftpeer",
                "inputs": inputs,
                "outputs": offered,
            }
        )

    async def infer(self, request: web.BaseRequest) -> web.Response:
        data = memoryview(await read_body(request, body.MAX_BODY_BYTES))
        length = request.headers.get(HEADER_LENGTH, str(len(data)))
        if not (length.isascii() and length.isdigit() and len(length) < 10 and int(length) <= len(data)):
            raise Refusal(400, f"{HEADER_LENGTH} must be a number of bytes within the body")
        if int(length) > MAX_JSON_BYTES:
            raise Refusal(
                413, f"the JSON is larger than the limit of {MAX_JSON_BYTES:,} bytes; send binary tensors"
            )
        inference = _decode(data[: int(length)])
        service = self._service
        model = service.model(version=version_in(request.path))
        try:
            count, encode = self._rows(await self._tensors(inference.inputs, data[int(length) :]))
        except (ValueError, OverflowError, struct.error) as error:
            raise Refusal(400, str(error)) from None
        parts = []
        for at in range(0, count, service.slice_rows):
            if at:
                await service.make_way()
            try:
                parts.append(outputs(model, self._schema, encode(slice(at, at + service.slice_rows))))
            except RowError as error:
                raise RowError(at + error.row, error.column, error.reason) from None
        return await self._answer(inference, service.prediction(model, parts))

    async def _tensors(self, inputs: list[Input], binary: memoryview) -> dict[str, NDArray[Any]]:
        tensors: dict[str, NDArray[Any]] = {}
        for tensor in inputs:
            name = f"input {show(tensor.name)}"
            if tensor.name in tensors:
                raise ValueError(f"{name} is given twice")
            if tensor.datatype not in DTYPES:
                raise ValueError(f"{name} has the unknown datatype {show(tensor.datatype)}")
            if tensor.shape[0] > self._service.max_rows:
                raise Refusal(413, f"{name} has more than the limit of {self._service.max_rows:,} rows")
            if tensor.shape[1:] > [columns := len(self._schema.names)]:
                raise ValueError(f"{name} is too wide: expected shape [rows, {columns}], not {tensor.shape}")
            size = (tensor.parameters or _NONE).binary_data_size
            if size is None:
                cells = _from_json(tensor)
            elif size > len(binary):
                raise ValueError(f"{name} claims {size} bytes, and the body has {len(binary)} left")
            elif tensor.datatype == "BYTES":
                cells = await self._strings(binary[:size], math.prod(tensor.shape), name)
            else:
                dtype = DTYPES[tensor.datatype]
                cells = np.frombuffer(binary[: size - size % dtype.itemsize], dtype)
            if cells.size != math.prod(tensor.shape):
                raise ValueError(f"{name} has {cells.size} values, which is not its shape, {tensor.shape}")
            tensors[tensor.name] = cells.reshape(tensor.shape)
            binary = binary[size or 0 :]
        if binary:
            raise ValueError(f"{len(binary)} bytes of the body belong to no input")
        return tensors

    async def _strings(self, data: memoryview, count: int, name: str) -> NDArray[Any]:
        """Each is a 32-bit length, then UTF-8."""
        cells: list[str] = []
        at = 0
        while at < len(data):
            if len(cells) == count:
                raise ValueError(f"{name} has more strings than its shape")
            start = at + 4
            at = start + int.from_bytes(data[at:start], "little")
            if at > len(data):
                raise ValueError(f"{name} ends inside a string")
            cells.append(str(data[start:at], "utf-8"))
            if len(cells) % 2048 == 0:
                await self._service.make_way()
        return np.array(cells, object)

    def _rows(self, tensors: dict[str, NDArray[Any]]) -> tuple[int, Callable[[slice], Floats]]:
        """One tensor that holds every column, whatever its name, or one tensor named for each column."""
        names = self._schema.names
        first = next(iter(tensors.values()))
        if len(tensors) == 1 and first.shape[1:] == (len(names),):
            return len(first), lambda rows: self._encoder.matrix(first[rows])
        if len(tensors) == 1 and len(names) > 1:
            raise ValueError(
                f"expected shape [rows, {len(names)}] or a tensor per column, not {list(first.shape)}"
            )
        columns = {name: tensors[name] for name in match_columns(tensors, names)}
        for name, cells in columns.items():
            if cells.shape not in ((len(first),), (len(first), 1)):
                raise ValueError(
                    f"input {show(name)} must have shape [{len(first)}], not {list(cells.shape)}"
                )
        return len(first), lambda rows: self._encoder.columns(
            {n: c[rows].ravel() for n, c in columns.items()}
        )

    async def _answer(self, inference: Inference, result: Predicted) -> web.Response:
        tensors, binary = [], []
        for wanted in inference.outputs or map(Output, self._shapes):
            if wanted.name not in self._shapes:
                offered = " and ".join(map(repr, self._shapes))
                raise Refusal(400, f"no output {show(wanted.name)}; there are {offered}")
            as_binary = (wanted.parameters or _NONE).binary_data
            if as_binary is None:
                as_binary = (inference.parameters or _NONE).binary_data_output
            output: dict[str, Any] = {"name": wanted.name}
            if wanted.name == "labels":
                output |= {"datatype": "BYTES", "shape": [len(result.labels)]}
                if as_binary:
                    binary.append(b"".join(map(self._binary_labels.__getitem__, result.labels)))
                else:
                    output["data"] = result.labels
            else:
                numbers = getattr(result, wanted.name)
                output |= {"datatype": "FP64", "shape": numbers.shape}
                if as_binary:
                    binary.append(numbers.astype("<f8", copy=False).tobytes())
                else:
                    output["data"] = await JsonForm(self._service).array(numbers.ravel())
            if as_binary:
                output["parameters"] = {"binary_data_size": len(binary[-1])}
            tensors.append(output)
        about = {"schema": self._schema.fingerprint.hex(), **describe(result.model)}
        answer = {
            "model_name": MODEL,
            "model_version": result.model.version,
            "id": inference.id or "",
            "parameters": {name: value for name, value in about.items() if value is not None},
            "outputs": tensors,
        }
        if not binary:
            return json_response(answer)
        header = msgspec.json.encode(answer)
        return web.Response(body=b"".join([header, *binary]), headers={HEADER_LENGTH: str(len(header))})


def _decode(data: memoryview) -> Inference:
    """Clients write a missing number as NaN, which is not JSON. Only the slower parser takes it."""
    try:
        return body.decode(data, Inference)
    except Refusal:
        text = bytes(data)
        if b"NaN" not in text and b"Infinity" not in text:
            raise
    try:
        parsed = json.loads(text, parse_constant=lambda word: None if word == "NaN" else float(word))
        msgspec.json.encode(parsed)  # refuses half a surrogate pair, as the strict parser does
        return msgspec.convert(parsed, Inference)
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise Refusal(400, f"the body is not an inference request: {str(error)[:300]}") from None


def _from_json(tensor: Input) -> NDArray[Any]:
    """Flat or nested. The cells keep their JSON types, for the encoder to check."""
    if tensor.data is None:
        raise ValueError(f"input {show(tensor.name)} has neither data nor a binary_data_size")
    cells: list[Any] = tensor.data
    if cells and isinstance(cells[0], list):
        if any(not isinstance(row, list) or [len(row)] != tensor.shape[1:] for row in cells):
            raise ValueError(f"the data of input {show(tensor.name)} does not have its shape, {tensor.shape}")
        cells = [cell for row in cells for cell in row]
    return np.fromiter(cells, object, len(cells))
