"""Steering's schedules, on a language whose attributes form at known times."""
