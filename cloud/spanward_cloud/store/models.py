"""Every model that the cloud has sent, by id: a gateway's events are weighed against the one it runs."""

import logging
from pathlib import Path

from spanward.detect.model import Model
from spanward.detect.model_file import load_model, save_model
from spanward.errors import InputError

log = logging.getLogger(__name__)


class ModelShelf:
    def __init__(self, folder: Path, problems: dict[str, str]) -> None:
        self._folder = folder
        self._problems = problems
        self._loaded: dict[str, Model | None] = {}

    def keep(self, model: Model) -> None:
        save_model(model, self._folder / f"{model.id}.safetensors")
        self._loaded[model.id] = model
        self._problems.pop(f"Model {model.id}", None)

    def get(self, model_id: str) -> Model | None:
        if model_id not in self._loaded:
            try:
                self._loaded[model_id] = load_model(self._folder / f"{model_id}.safetensors")
            except InputError as error:
                self._loaded[model_id] = None
                problem = "a gateway runs it, but the cloud does not have it. Set `model` in [[structures]]."
                self._problems[f"Model {model_id}"] = problem
                log.error("Model %s: %s (%s)", model_id, problem, error)
        return self._loaded[model_id]
