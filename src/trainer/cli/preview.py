"""--cfg and dry_run=true: print what a command would do, without writing anything."""

from omegaconf import Container, DictConfig, OmegaConf

from trainer.config.hydra_adapter import HydraSession
from trainer.config.job_config import JobConfig, get_override_key
from trainer.config.plan import LaunchPlan, list_job_configs
from trainer.utils.errors import TrainerError


def print_config(
    plan: LaunchPlan, hydra: HydraSession, section: str, package: str | None, resolve: bool
) -> None:
    """Print the representative jobs, or else the first job's config as Hydra does."""
    if package not in (None, "_global_"):
        _print_package(plan.config, str(package), resolve)
    elif section == "job" and plan.representative_configs:
        print("---\n".join(config.to_yaml() for config in plan.representative_configs), end="")
    else:
        hydra.print_config(plan.list_first_overrides(), section, resolve)


def print_jobs(plan: LaunchPlan, hydra: HydraSession) -> list[JobConfig]:
    """Print and return the jobs of `plan`. Those of an adaptive search are not known in advance."""
    if plan.config.metric is not None:
        from trainer.evaluation.metric_selection import check_metric

        for config in plan.representative_configs:
            check_metric(config)
    if plan.is_adaptive:
        _print_search(plan)
        return []
    jobs = list_job_configs(plan, hydra.config_loader)
    print("1 job:" if len(jobs) == 1 else f"{len(jobs)} jobs:")
    for number, job in enumerate(jobs, start=1):
        print(f"{number:>5}  {job.format_name()}")
    return jobs


def _print_search(plan: LaunchPlan) -> None:
    sweeper = plan.config.hydra.sweeper
    if "portfolio" in sweeper:
        print("Portfolio entries, of which those that fit the data set run in this order:")
        for name, overrides in sweeper.portfolio.items():
            if overrides is not None:
                print(f"  {name}: {overrides}")
        return
    values = dict(sweeper.get("params") or {})
    values.update({get_override_key(line): line.partition("=")[2] for line in plan.overrides})
    print(f"{plan.job_count} trials of an adaptive search over:")
    for key in plan.swept:
        print(f"  {key}={values[key]}")


def _print_package(config: DictConfig, package: str, resolve: bool) -> None:
    value = OmegaConf.select(config, package)
    if value is None:
        raise TrainerError(f"--package {package}: the config has no such key, or it is null.")
    if isinstance(value, Container):
        print(f"# @package {package}\n{OmegaConf.to_yaml(value, resolve=resolve)}", end="")
    else:
        print(value)
