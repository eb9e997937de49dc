"""Moved to `tlstream.methods.inputs`; this file goes once `transfer` imports from there."""

from tlstream.methods.inputs import all_classes, check_class_labels, checked_weights, one_line_errors

__all__ = ["all_classes", "check_class_labels", "checked_weights", "one_line_errors"]
