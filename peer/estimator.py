"""A classifier and a regressor that predict with a model file, or through a peer. They need scikit-learn."""

import json
import re
import warnings
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from peer.client import DEFAULT_URL, Client, read_state, read_token
from peer.client.rows import as_columns, as_records, given_names, to_json
from peer.learning.encode import Encoder
from peer.learning.model import Floats, Model
from peer.learning.modelfile import load_model
from peer.learning.outputs import outputs
from peer.schema.columns import Schema
from peer.schema.names import fold, listing

File = str | PathLike[str]


class _PeerEstimator(BaseEstimator):  # type: ignore[misc]
    """Give `model`, a file from `driftpeer export`, or else a peer's `state` folder or `url`.

    It is ready as it is. `fit` learns nothing, so that cross-validation never feeds a cluster: it reads the
    file again, and takes the type of any classes from `y`. `partial_fit` sends rows to the peer.
    """

    def __init__(
        self,
        model: File | None = None,
        *,
        url: str | None = None,
        state: File | None = None,
        token_file: File | None = None,
        ca_file: File | None = None,
        shared: bool = False,
        version: str | None = None,
    ) -> None:
        self.model, self.url, self.state = model, url, state
        self.token_file, self.ca_file, self.shared, self.version = token_file, ca_file, shared, version

    def fit(self, X: Any = None, y: Any = None) -> Self:
        if self.model is None:
            with self._client() as client:
                self._loaded: tuple[Model | None, Schema] = None, Schema.of_answer(client.schema())
        elif self.url or self.state or self.shared or self.version:
            raise ValueError("give either a model file, or a peer with its settings")
        else:
            self._loaded = load_model(Path(self.model).read_bytes())
        self._take_schema(self._loaded[1], y)
        self._source = self.get_params()
        return self

    def partial_fit(self, X: Any, y: Any, classes: Any = None, ids: Any = None) -> Self:
        if self.model is not None:
            raise ValueError("a model file cannot learn; give a peer's state or url instead")
        with self._client() as client:
            client.learn(X, y, ids=ids)
        return self if self._is_current() else self.fit(X, y if classes is None else classes)

    def _take_schema(self, schema: Schema, y: Any) -> None:
        raise NotImplementedError

    def _outputs(self, X: Any) -> Floats:
        model, schema = self._ready()._loaded
        records = as_records(X)
        if model is None:
            result = self._ask_peer(X if records is None else records)
        elif records is not None:  # as a peer would get them, with None for NaN
            result = outputs(model, schema, Encoder(schema).rows(json.loads(to_json(records))))
        else:
            columns = as_columns(X, list(schema.names), known=(schema.label, *schema.ignore))
            result = outputs(model, schema, Encoder(schema).columns(columns))
        if (given := given_names(X, records, len(schema.names))) is not None:
            _warn_of_absent(given, schema)
        return result

    def _ask_peer(self, X: Any) -> Floats:
        with self._client() as client:
            answer = client.predict(X, shared=self.shared, version=self.version)
        if answer.values is None or answer.intervals is None:
            return answer.probabilities
        return np.column_stack((answer.values, answer.intervals))

    @property
    def feature_names_in_(self) -> NDArray[Any]:
        return np.array(self._ready()._loaded[1].names, object)

    @property
    def n_features_in_(self) -> int:
        return len(self.feature_names_in_)

    def __sklearn_is_fitted__(self) -> bool:
        return True

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _is_current(self) -> bool:
        return getattr(self, "_source", None) == self.get_params()

    def _ready(self) -> Self:
        return self if self._is_current() else self.fit()

    def _client(self) -> Client:
        """A new one each time, so that the estimator can be copied to other processes."""
        url, token = read_state(self.state) if self.state else (DEFAULT_URL, None)
        token = read_token(self.token_file) if self.token_file else token
        return Client(self.url or url, token, ca_file=self.ca_file)


class PeerClassifier(ClassifierMixin, _PeerEstimator):  # type: ignore[misc]
    __doc__ = _PeerEstimator.__doc__

    def predict_proba(self, X: Any) -> Floats:
        return self._outputs(X)[:, self._order]

    def predict(self, X: Any) -> NDArray[Any]:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]

    @property
    def classes_(self) -> NDArray[Any]:
        return self._ready()._classes

    def _take_schema(self, schema: Schema, y: Any) -> None:
        if schema.target:
            raise ValueError(f"{schema.label!r} is a number, so use PeerRegressor")
        classes = _typed(schema, y)
        self._order = classes.argsort()  # scikit-learn takes classes to be sorted
        self._classes = classes[self._order]


class PeerRegressor(RegressorMixin, _PeerEstimator):  # type: ignore[misc]
    __doc__ = _PeerEstimator.__doc__

    def predict(self, X: Any) -> Floats:
        return self._outputs(X)[:, 0]

    def predict_interval(self, X: Any) -> Floats:
        """(rows, 2): the low and high end of each 90% interval."""
        return self._outputs(X)[:, 1:]

    def _take_schema(self, schema: Schema, y: Any) -> None:
        if not schema.target:
            raise ValueError(f"{schema.label!r} holds classes, so use PeerClassifier")


def _warn_of_absent(given: list[Any], schema: Schema) -> None:
    """Also names the unknown columns, since one of them may be an absent one renamed."""
    present = set(map(fold, given))
    if absent := [name for name in schema.names if fold(name) not in present]:
        message = f"X lacks the model's columns {listing(absent)}, so those cells count as missing"
        known = set(map(fold, (*schema.names, schema.label, *schema.ignore, *schema.roles)))
        if unknown := [name for name in given if fold(name) not in known]:
            message += f"; the model does not know {listing(unknown)}"
        warnings.warn(message, stacklevel=4)  # the caller of the estimator's method


def _typed(schema: Schema, y: Any) -> NDArray[Any]:
    """The classes as `y` writes them. Without it, whole numbers and truth values are taken for such."""
    classes: list[Any] = list(schema.classes)
    seen = [] if y is None else list(dict.fromkeys(np.ravel(y).tolist()))
    if not any(isinstance(label, str) for label in seen):
        if all(re.fullmatch(r"-?\d{1,18}", name) for name in classes):
            classes = list(map(int, classes))
        elif {name.lower() for name in classes} == {"false", "true"}:
            classes = [name.lower() == "true" for name in classes]
    for label, at in zip(seen, Encoder(schema).labels(seen), strict=True):
        classes[at] = label
    return np.array(classes, object if isinstance(classes[0], str) else None)
