"""The files of a run directory: results, saved models, migrations and atomic writes."""
