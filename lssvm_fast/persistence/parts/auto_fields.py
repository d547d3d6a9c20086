"""The fields of an Auto model. Every shape and index is checked: compiled loops will see them."""

from typing import Any

import numpy as np

from ..._typing import Array
from ...encoding.parser import TableParser
from ...ensemble.effects import ValueEffects
from ...ensemble.matches import ExactMatches
from ...ensemble.member import Member
from ...ensemble.model import LINKS, AutoModel, Component, Ensemble
from ...ensemble.smooth import SmoothMember
from ...ensemble.stacking import ClassStack, NumericStack
from ...ensemble.target_power import TargetPower
from ...kernels.families import KERNEL_FAMILIES
from ...kernels.function import Kernel
from ...metric.basis import SEGMENT_COUNT, SegmentBasis
from ...metric.features import FeatureMap
from ...metric.parameters import Metric
from ...prediction.kernel_model import KernelModel
from ...sampling.clusters import PartitionTree
from ..record import Fields, Record, add_prefix, require_field
from .model_fields import read_model, write_model

STATIONARY_KERNELS = [name for name, family in KERNEL_FAMILIES.items() if family.is_stationary]

# A longer list means that the file is damaged.
MAX_LIST_LENGTH = 10**6


def _write_list(name: str, items: list[Fields]) -> Fields:
    fields: Fields = {f"{name}.count": len(items)}
    for index, item in enumerate(items):
        fields |= add_prefix(f"{name}.{index}", item)
    return fields


def _select_list(record: Record, name: str, minimum: int = 1) -> Any:
    count = record.take_integer(f"{name}.count", minimum, MAX_LIST_LENGTH)
    return (record.select_prefix(f"{name}.{index}") for index in range(count))


def _take_positions(record: Record, name: str, feature_count: int) -> Array:
    positions = record.take_floats(name, (None, feature_count), minimum=0, allow_float32=True)
    require_field(len(positions), name, "is empty")
    return np.ascontiguousarray(positions, np.float32)


def write_auto_model(model: AutoModel) -> Fields:
    """Describe the features and every ensemble."""
    return {
        **add_prefix("features", vars(model.feature_map)),
        "basis.knots": model.basis.knots,
        "basis.heights": model.basis.heights,
        "positions": model.training_positions,
        **_write_list("ensembles", [_write_ensemble(each) for each in model.ensembles]),
    }


def read_auto_model(record: Record, parser: TableParser, is_classifier: bool) -> AutoModel:
    """Rebuild a model on the columns that `parser` reads."""
    feature_map = _read_feature_map(record.select_prefix("features"), parser)
    shape = feature_map.feature_count, SEGMENT_COUNT + 1
    knots, heights = (
        np.ascontiguousarray(record.take_floats(f"basis.{name}", shape))
        for name in ("knots", "heights")
    )
    is_rising = (knots[:, 1:] >= knots[:, :-1]).all() and (knots[:, -1] > knots[:, 0]).all()
    require_field(is_rising, "basis.knots", "does not rise")
    positions = _take_positions(record, "positions", len(knots))
    model = AutoModel(feature_map, SegmentBasis(knots, heights), positions, [])
    variable_count = len(parser.number_columns) + len(parser.code_columns)
    for view in _select_list(record, "ensembles"):
        model.ensembles.append(_read_ensemble(view, model, variable_count, is_classifier))
    return model


def _read_feature_map(record: Record, parser: TableParser) -> FeatureMap:
    number_count = len(parser.number_columns)
    level_indices = record.take_integers("level_indices", (None,), 0, len(parser.code_columns) - 1)
    return FeatureMap(
        record.take_scores("sentinels", (2, number_count)),
        record.take_floats("fill_values", (number_count,)),
        record.take_integers("number_indices", (None,), 0, number_count - 1),
        record.take_integers("missing_indices", (None,), 0, 3 * number_count - 1),
        level_indices,
        record.take_integers("level_codes", level_indices.shape),
        record.take_floats("level_defaults", level_indices.shape),
    )


def _write_ensemble(ensemble: Ensemble) -> Fields:
    fields = add_prefix("stack", ensemble.stack._asdict())
    fields |= _write_list("components", [_write_component(each) for each in ensemble.components])
    fields |= _write_list("effects", [each._asdict() for each in ensemble.effects])
    if (matches := ensemble.matches) is not None:
        names = ("positions", "means", "fractions")
        fields |= {f"matches.{name}": getattr(matches, name) for name in names}
    return fields


def _read_ensemble(
    record: Record, model: AutoModel, variable_count: int, is_classifier: bool
) -> Ensemble:
    stack = (_read_class_stack if is_classifier else _read_numeric_stack)(
        record.select_prefix("stack")
    )
    output_count = stack.output_count
    components = [_read_component(view, model) for view in _select_list(record, "components")]
    counts = [component.members[0].output_count for component in components]
    is_match = not any(count % output_count for count in counts)
    is_match &= sum(counts) == output_count * len(stack.component_weights)
    require_field(is_match, "components.count", "does not match the stack")
    effects = []
    for view in _select_list(record, "effects", minimum=0):
        values = view.take_floats("values", (None,))
        require_field(len(values), "values", "is empty")
        variable = view.take_integer("variable", 0, variable_count - 1)
        effects.append(
            ValueEffects(variable, values, view.take_floats("effects", (len(values), output_count)))
        )
    matches = None
    if record.has_field("matches.positions"):
        positions = _take_positions(record, "matches.positions", len(model.basis.knots))
        matches = ExactMatches(
            positions,
            record.take_floats("matches.means", (len(positions), output_count)),
            record.take_floats("matches.fractions", (len(positions),), minimum=0),
        )
    return Ensemble(components, stack, effects, matches)


def _read_numeric_stack(record: Record) -> NumericStack:
    weights = record.take_floats("weights", (None, None), minimum=0)
    require_field(weights.any(), "weights", "is all 0")
    limits = record.take_scores("limits", (2, weights.shape[1]))
    is_range = (limits[0] <= limits[1]) & (limits[0] < np.inf) & (limits[1] > -np.inf)
    require_field(is_range.all(), "limits", "is not a range")
    return NumericStack(weights, limits)


def _read_class_stack(record: Record) -> ClassStack:
    knots = record.take_floats("knots", (None, None))
    offsets = record.take_floats("offsets", (None,))
    weights = record.take_floats("component_weights", (len(knots),), minimum=0)
    require_field(weights.any() and offsets.size, "component_weights", "is all 0")
    return ClassStack(
        knots,
        record.take_floats("slopes", (len(knots), knots.shape[1] + 1), minimum=0),
        record.take_floats("link_offsets", (len(knots), len(offsets))),
        weights,
        offsets,
    )


def _write_component(component: Component) -> Fields:
    members = [
        _write_member(member) if isinstance(member, Member) else write_model(member.model)
        for member in component.members
    ]
    power = None if component.power is None else np.array(component.power)
    return {"link": component.link, "power": power} | _write_list("members", members)


def _read_component(record: Record, model: AutoModel) -> Component:
    members = [
        _read_member(view, model) if view.has_field("heights") else _read_smooth_member(view, model)
        for view in _select_list(record, "members")
    ]
    counts = {member.output_count for member in members}
    require_field(len(counts) == 1, "members.count", "covers different numbers of outputs")
    power = record.take_optional(record.take_floats, "power", (len(TargetPower._fields),))
    link = record.take_choice("link", LINKS)
    return Component(members, link, None if power is None else TargetPower(*power.tolist()))


def _read_smooth_member(record: Record, model: AutoModel) -> SmoothMember:
    own = read_model(record, len(model.basis.knots), None, None)
    if not (isinstance(own, KernelModel) and own.kernel.family.is_stationary):
        raise ValueError("a smooth member does not have a stationary kernel")
    return SmoothMember(own)


def _write_member(member: Member) -> Fields:
    names = ("support", "cluster_ends", "coef", "landmarks", "landmark_coef", "additive_coef")
    return {
        "kernel": member.kernel.name,
        **vars(member.metric),
        **member.tree._asdict(),
        **{name: getattr(member, name) for name in (*names, "intercept")},
    }


def _read_member(record: Record, model: AutoModel) -> Member:
    row_count, feature_count = model.training_positions.shape
    mixed = record.take_integers("mixed_features", (None,), 0, feature_count - 1)
    heights = np.ascontiguousarray(record.take_floats("heights", model.basis.heights.shape))
    thresholds = record.take_floats("thresholds", (None,))
    ends = record.take_integers("cluster_ends", (len(thresholds) + 1,), 1, row_count)
    require_field((np.diff(ends) > 0).all(), "cluster_ends", "does not rise")
    intercept = record.take_floats("intercept", (None,))
    output_count = len(intercept)
    require_field(output_count, "intercept", "is empty")
    landmarks = record.take_integers("landmarks", (None,), 0, row_count - 1)
    additive_coef = record.take_floats("additive_coef", (None, output_count))
    is_complete = len(additive_coef) in (0, len(model.basis.additive_pieces.features))
    require_field(is_complete, "additive_coef", "does not match the basis")
    return Member(
        Kernel(record.take_choice("kernel", STATIONARY_KERNELS), np.ones(feature_count)),
        Metric(heights, mixed, record.take_floats("mixing", (len(mixed), len(mixed)))),
        model.training_positions,
        PartitionTree(
            record.take_floats("directions", (len(thresholds), feature_count)), thresholds
        ),
        record.take_integers("support", (int(ends[-1]),), 0, row_count - 1),
        ends,
        record.take_floats("coef", (int(ends[-1]), output_count)),
        landmarks,
        record.take_floats("landmark_coef", (len(ends), len(landmarks), output_count)),
        additive_coef,
        intercept,
    )
