"""An estimator is unchanged by `save` and `load`."""

import copy
import datetime
import enum
import os
import pickle
import stat
import uuid
from collections import Counter
from decimal import Decimal
from fractions import Fraction

import dask.array as da
import joblib
import numpy as np
import pandas as pd
import pytest
from estimator_state import describe_state
from saved_models import (
    CODES,
    FRAME,
    MODELS,
    VALUES,
    WIDE,
    X,
    compute_outputs,
    create_query,
    get_fitted,
)
from scipy import sparse
from sklearn import config_context, model_selection
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler

import lssvm_fast
from lssvm_fast import (
    LSSVMClassifier,
    LSSVMRegressor,
    LSSVMRegressorCV,
    PolarizationSelector,
    load,
    save,
)
from lssvm_fast.persistence.registry import get_schemas
from lssvm_fast.persistence.values import SPLITTERS

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs POSIX files")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


@pytest.fixture
def round_trip(path):
    def save_and_load(estimator):
        save(estimator, path)
        return load(path)

    return save_and_load


def test_the_models_cover_every_public_estimator():
    public = [getattr(lssvm_fast, name) for name in lssvm_fast.__all__]
    estimators = {x for x in public if isinstance(x, type) and issubclass(x, BaseEstimator)}
    assert {schema.estimator_class for schema in get_schemas().values()} >= estimators
    assert {type(get_fitted(name)) for name in MODELS} == estimators | {Pipeline}


@pytest.mark.parametrize("name", MODELS)
def test_the_format_carries_all_fitted_state(name, round_trip):
    """If this fails for a new attribute, add it to persistence/ and docs/model-format.md."""
    original = get_fitted(name)
    expected = compute_outputs(original, create_query(original))
    loaded = round_trip(original)
    assert describe_state(loaded) == describe_state(original)
    assert compute_outputs(loaded, create_query(original)) == expected


INPUTS = {
    "sparse": lambda y: (sparse.csr_array(X), y),
    "sparse and wide": lambda y: (sparse.hstack([sparse.csr_array(X), sparse.eye(24, 900)]), y),
    "constant": lambda y: (np.ones_like(X), y),
    "Dask": lambda y: (da.from_array(X, 10), da.from_array(y, 10)),
}


@pytest.mark.parametrize("input_type", INPUTS)
@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"n_landmarks": 5}], ids=str)
def test_the_format_carries_the_state_of_other_types_of_fit(options, input_type, round_trip):
    for estimator, y in (LSSVMClassifier(**options), CODES), (LSSVMRegressor(**options), VALUES):
        assert describe_state(round_trip(estimator.fit(*INPUTS[input_type](y)))) == describe_state(
            estimator
        )


class Colour(enum.StrEnum):
    RED, GREEN, BLUE = "red", "green", "blue"


DAYS = [datetime.date(2024, 2, day) for day in (27, 28, 29)]
LABELS = {
    "text": np.array(["ja", "いいえ", "__import__('os')"]),
    "special characters": pd.Series(["", "nul\0", "nan\n"], dtype=object),
    "bytes": np.array([b"a", b"\xff", b"c"]),
    "byte objects": pd.Series([b"a", b"\xff", b"c\0"]),
    "booleans": np.array([True, False, True]),
    "uint8": np.array([0, 7, 255], np.uint8),
    "uint64": np.array([0, 2**64 - 1, 2**64 - 2], np.uint64),
    "huge integers": pd.Series([1, 10**30, 10**30 + 1]),
    "float32": np.array([-1, 0, 1], np.float32),
    "categorical": pd.Series(["b", "c", "a"], dtype="category"),
    "nullable": pd.Series([3, 1, 2], dtype="Int64"),
    "bins": pd.Series(pd.cut([1, 5, 9], [0, 2.5, 7, np.inf])),
    "datetime64": np.array(DAYS, "datetime64[D]"),
    "dates": pd.Series(DAYS),
    "zoned times": pd.Series(pd.date_range("2024-01-01", periods=3, tz="UTC")),
    "quarters": pd.Series(pd.period_range("2024Q1", periods=3, freq="Q")),
    "tuples": pd.Series([(1, "a"), (1, "b"), (2, "a")]),
    "decimals": pd.Series([Decimal(1), Decimal(2), Decimal(3)]),
    "uuids": pd.Series([uuid.UUID(int=i) for i in range(3)]),
    "enumeration": pd.Series(list(Colour), dtype=object),
}


@pytest.mark.parametrize("label_type", LABELS)
def test_labels_and_their_class_weights_round_trip(label_type, round_trip):
    y = LABELS[label_type].take(CODES)
    original = LSSVMClassifier(C=1e4, gamma=9.0, class_weight={next(iter(y)): 2}).fit(X, y)
    loaded = round_trip(original)
    assert loaded.classes_.dtype == original.classes_.dtype
    assert list(loaded.predict(X)) == list(y)
    assert loaded.class_weight == original.class_weight


def test_labels_that_are_code_are_refused_and_the_old_file_stays(path):
    class Label(frozenset):
        pass

    save(get_fitted("regressor"), path)
    before = path.read_bytes()
    y = pd.Series([Label(range(code)) for code in CODES])
    with pytest.raises(TypeError, match=r"'classes' includes a Label.*joblib"):
        save(LSSVMClassifier().fit(X, y), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "value", "stored"),
    [
        ("C", np.float32(0.1), None),
        ("C", Fraction(1, 3), None),
        ("gamma", (1, 0.5, 0), None),
        ("gamma", np.arange(6.0)[::2], None),
        ("gamma", range(3), [0, 1, 2]),
        ("gamma", pd.Series([1.0, 2.0, 3.0]), np.array([1.0, 2.0, 3.0])),
        ("class_weight", {np.int64(0): 1.5, 1: 2, 2.0: np.float32(3)}, None),
        ("class_weight", Counter([0, 1, 1]), None),
        ("multiclass", np.asfortranarray(2 * np.eye(3) - 1), None),
        ("max_memory", 10**30, None),
        ("random_state", 2**32 - 1, None),
        ("verbose", np.False_, None),
    ],
)
def test_parameters_round_trip_and_refit_the_same(name, value, stored, round_trip):
    original = LSSVMClassifier(**{name: value}).fit(X, CODES)
    loaded = round_trip(original)
    assert describe_state(getattr(loaded, name)) == describe_state(
        value if stored is None else stored
    )
    assert compute_outputs(clone(loaded).fit(X, CODES), X) == compute_outputs(original, X)


@pytest.mark.parametrize("options", [{"kernel": "linear"}, {"n_landmarks": 5}], ids=str)
@pytest.mark.parametrize("classify", [True, False])
def test_a_stream_continues_after_loading(options, classify, round_trip, path):
    stream = (
        LSSVMClassifier(class_weight={0: 3}, **options) if classify else LSSVMRegressor(**options)
    )
    y, classes = (CODES, {"classes": [0, 1, 2]}) if classify else (VALUES, {})
    first, rest = np.split(np.argsort(CODES), [7])  # at first, one class alone
    stream.partial_fit(X[first], y[first], **classes)
    copies = [round_trip(stream), pickle.loads(pickle.dumps(stream))]
    joblib.dump(stream, path)
    copies.append(joblib.load(path, "r"))
    expected = compute_outputs(stream.partial_fit(X[rest], y[rest]), X)
    for other in copies:
        assert compute_outputs(other.partial_fit(X[rest], y[rest]), X) == expected


@pytest.mark.parametrize(
    "cv",
    [
        model_selection.KFold(3, shuffle=True, random_state=1),
        model_selection.TimeSeriesSplit(3, gap=1),
        model_selection.ShuffleSplit(2, test_size=0.4, random_state=2),
        model_selection.PredefinedSplit(CODES),
        model_selection.GroupKFold(3),
        model_selection.LeaveOneGroupOut(),
        list(model_selection.KFold(2).split(X)),
    ],
    ids=lambda cv: type(cv).__name__,
)
@pytest.mark.filterwarnings("ignore:The groups parameter is ignored")
def test_common_splitters_round_trip_and_split_the_same(cv, round_trip):
    original = LSSVMRegressorCV([1, 10], gammas=[0.3], cv=cv).fit(X, VALUES, groups=CODES)
    refitted = clone(round_trip(original)).fit(X, VALUES, groups=CODES)
    assert describe_state(refitted.cv_results_) == describe_state(original.cv_results_)


@pytest.mark.parametrize("name", SPLITTERS)
def test_every_listed_splitter_can_be_stored(name, round_trip):
    splitter = SPLITTERS[name](*[CODES][: name == "PredefinedSplit"])
    model = copy.copy(get_fitted("regressor_cv")).set_params(cv=splitter)
    assert describe_state(round_trip(model).cv) == describe_state(splitter)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("scoring", lambda model, X, y: model.score(X, y)),
        ("scoring", get_scorer("neg_mean_absolute_error")),
        ("cv", model_selection.RepeatedKFold(n_splits=2, n_repeats=2)),
        ("cv", model_selection.KFold(2).split(X)),
    ],
)
def test_code_is_left_out_and_a_refit_asks_for_it(name, code, round_trip):
    original = LSSVMRegressorCV([1, 10], gammas=[0.3], **{name: code}).fit(X, VALUES)
    with pytest.warns(UserWarning, match=f"{name} .* is left out"):
        loaded = round_trip(round_trip(original))
    with pytest.raises(ValueError, match="set this parameter again"):
        loaded.fit(X, VALUES)
    assert compute_outputs(loaded, X) == compute_outputs(original, X)
    assert loaded.set_params(**{name: None}).fit(X, VALUES).score(X, VALUES) > 0.5


def test_a_stream_with_sparse_landmarks_continues_after_loading(round_trip):
    stream = LSSVMRegressor(n_landmarks=5, gamma=0.5).partial_fit(WIDE[:12], VALUES[:12])
    loaded = round_trip(stream)
    assert sparse.issparse(loaded.support_vectors_)
    for estimator in stream, loaded:
        estimator.partial_fit(WIDE[12:24], VALUES[12:])
    assert compute_outputs(loaded, WIDE) == compute_outputs(stream, WIDE)


def test_a_random_state_continues_its_sequence(round_trip):
    generator = np.random.RandomState(3)
    generator.normal()  # caches a second normal deviate
    loaded = round_trip(LSSVMRegressor(random_state=generator).fit(X, VALUES))
    assert loaded.random_state.normal(size=700).tolist() == generator.normal(size=700).tolist()


def test_parameters_changed_after_the_fit_do_not_change_the_model(round_trip):
    original = LSSVMRegressor().fit(X, VALUES)
    expected = original.predict(X)
    loaded = round_trip(original.set_params(kernel="linear", C=float("inf"), gamma=[1]))
    assert (loaded.kernel, loaded.C, loaded.gamma) == ("linear", float("inf"), [1])
    assert loaded.predict(X).tolist() == expected.tolist()


@pytest.mark.parametrize("frame", [FRAME, pd.DataFrame(X)], ids=["named", "numbered"])
def test_a_loaded_model_still_refuses_reordered_columns(frame, round_trip):
    with pytest.raises(ValueError, match="same order"):
        round_trip(LSSVMRegressor().fit(frame, VALUES)).predict(frame.iloc[:, ::-1])


def test_a_loaded_selector_still_gives_frames(round_trip):
    kept = round_trip(get_fitted("selector_auto")).transform(FRAME)
    pd.testing.assert_frame_equal(kept, FRAME[get_fitted("selector_auto").get_feature_names_out()])


def test_metadata_requests_round_trip(round_trip):
    with config_context(enable_metadata_routing=True):
        original = LSSVMRegressor().set_fit_request(sample_weight="w").fit(X, VALUES)
    assert round_trip(original).get_metadata_routing().fit.requests == {"sample_weight": "w"}


@pytest.mark.parametrize("solver", ["cholesky", "cg", "newton"])
def test_a_model_holds_no_square_matrix(solver, path):
    rows = np.random.default_rng(0).normal(size=(400, 2))
    for kernel, table in ("rbf", rows), ("precomputed", rows @ rows.T):
        model = LSSVMRegressor(kernel=kernel, solver=solver).fit(table, rows[:, 0])
        model.predict(table)
        save(model, path)
        assert max(path.stat().st_size, len(pickle.dumps(model))) < 400 * 8 * 10


def test_a_pipeline_keeps_its_steps_and_can_be_fitted_again(round_trip):
    inner = Pipeline([("skip", "passthrough"), ("model", LSSVMRegressor(C=3))])
    original = Pipeline([("select", PolarizationSelector(2)), ("inner", inner)]).fit(X, VALUES)
    loaded = round_trip(original)
    assert describe_state(loaded) == describe_state(original)
    assert compute_outputs(clone(loaded).fit(X, VALUES), X) == compute_outputs(original, X)


def test_a_pipelines_cache_directory_is_not_stored(round_trip, tmp_path):
    pipeline = make_pipeline(get_fitted("regressor"), memory=str(tmp_path))
    assert round_trip(pipeline).memory is None


def test_only_this_packages_fitted_estimators_are_saved(path):
    subclass = type("LSSVMRegressor", (LSSVMRegressor,), {})
    for other in (
        make_pipeline(StandardScaler(), get_fitted("regressor")),
        subclass().fit(X, VALUES),
    ):
        with pytest.raises(TypeError, match=r"joblib\.dump"):
            save(other, path)
    with pytest.raises(NotFittedError):
        save(LSSVMRegressor(), path)
    with pytest.raises(ValueError, match="directory"):
        save(get_fitted("regressor"), path.parent)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("error", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_save_leaves_the_old_file_intact(error, path, monkeypatch):
    def write_partially(file, **arrays):
        file.write(b"PK")
        raise error

    save(get_fitted("regressor"), path)
    before = path.read_bytes()
    monkeypatch.setattr(np, "savez", write_partially)
    with pytest.raises(type(error)):
        save(get_fitted("classifier_ovo"), path)
    assert path.read_bytes() == before
    assert list(path.parent.iterdir()) == [path]


def test_the_path_is_used_as_given(tmp_path):
    save(get_fitted("regressor"), str(tmp_path / "model.v2"))
    assert [file.name for file in tmp_path.iterdir()] == ["model.v2"]
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "model")


@posix_only
def test_saving_again_keeps_links_and_permissions(path):
    save(get_fitted("regressor"), path)
    path.chmod(0o600)
    (link := path.with_name("latest.npz")).symlink_to(path)
    save(get_fitted("classifier_ovo"), link)
    assert link.is_symlink()
    assert isinstance(load(path), LSSVMClassifier)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
