"""The entry point, and a module with `main(plan, hydra)` for each value of `command=`."""
