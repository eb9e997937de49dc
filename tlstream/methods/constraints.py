"""Check an estimator's parameters against its `_parameter_constraints`.

scikit-learn has no public form of this. Its private one is used here and nowhere else.
"""

from typing import Any

from sklearn.utils._param_validation import HasMethods, Interval, StrOptions

from tlstream.errors import InputError

__all__ = ["HasMethods", "Interval", "StrOptions", "check_parameters"]


def check_parameters(estimator: Any) -> None:
    """Raise an `InputError` that names the first parameter outside its constraints."""
    try:
        estimator._validate_params()
    except ValueError as error:
        raise InputError(str(error)) from None
