"""The selector's ranking and scores."""

from typing import Any

import numpy as np

from ...estimators.selector import PolarizationSelector
from ..record import Fields, Part, Record, add_prefix, require_field
from .encoder import read_parser, write_parser


def _write_ranking(selector: Any) -> Fields:
    parser_fields = {} if selector._parser is None else write_parser(selector._parser)
    return add_prefix("parser", parser_fields) | {
        "task": selector.task_,
        "ranking": selector.ranking_,
        "n_selected": selector.n_features_,
        "scores": selector.scores_,
        "gamma": selector.gamma_,
        "n_iter": selector.n_iter_,
        "converged": bool(selector.converged_),
        "curve": getattr(selector, "curve_", None),
    }


def _read_ranking(record: Record, selector: Any) -> None:
    d = selector.n_features_in_
    selector.task_ = record.take_choice("task", ("classification", "regression"))
    selector.ranking_ = record.take_integers("ranking", (d,), 1, d)
    require_field(len(np.unique(selector.ranking_)) == d, "ranking", "repeats a rank")
    selector.n_features_ = record.take_integer("n_selected", 1, d)
    selector.scores_ = record.take_scores("scores", (d,))
    selector.gamma_ = record.take_floats("gamma", (d,), minimum=0)
    selector.n_iter_ = record.take_integer("n_iter")
    selector.converged_ = record.take_value("converged", bool)
    has_parser = record.has_field("parser.kinds")
    selector._parser = read_parser(record.select_prefix("parser"), d) if has_parser else None
    if record.has_field("curve"):
        selector.curve_ = record.take_table("curve")


RANKING = Part(_write_ranking, _read_ranking, order=50)

PARTS = [RANKING.bind_to(PolarizationSelector)]
