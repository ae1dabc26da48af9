"""The plots, as matplotlib figures. Each task has a module of its name with `make_plots`."""
