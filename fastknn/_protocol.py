"""scikit-learn's estimator protocol, without importing scikit-learn until it calls."""

import inspect
import sys
from typing import Any, ClassVar, Self


class NotFittedError(ValueError, AttributeError):
    """An AttributeError too, so that hasattr(model, "classes_") is False before fit."""


def not_fitted(estimator: object) -> Exception:
    """scikit-learn's own error where a caller could be catching it. It has the same two bases."""
    error: type[Exception] = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
    return error(f"this {type(estimator).__name__} is not fitted yet: call fit first")


class Estimator:
    """Parameters are the arguments of __init__, kept unchanged in attributes of the same names."""

    _estimator_type: ClassVar[str]

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        parameters = inspect.signature(cls).parameters.values()
        return {p.name: p.default for p in parameters if p.kind not in (p.VAR_KEYWORD, p.VAR_POSITIONAL)}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's arguments, by name."""
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **params: Any) -> Self:
        """Change constructor arguments, and return the estimator."""
        known = self._defaults()
        for name in params.keys() - known.keys():
            raise ValueError(f"{type(self).__name__} has no parameter {name!r}, only {', '.join(known)}")
        for name, value in params.items():
            setattr(self, name, value)
        return self

    def __repr__(self) -> str:
        shown = (
            (name, repr(getattr(self, name)), repr(default)) for name, default in self._defaults().items()
        )
        changed = ", ".join(f"{name}={value}" for name, value, default in shown if value != default)
        return f"{type(self).__name__}({changed})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags

        classifies = self._estimator_type == "classifier"
        return Tags(
            estimator_type=self._estimator_type,
            target_tags=TargetTags(required=True, multi_output=not classifies),
            classifier_tags=ClassifierTags() if classifies else None,
            regressor_tags=None if classifies else RegressorTags(),
        )
