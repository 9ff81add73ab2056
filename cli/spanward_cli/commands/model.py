import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spanward_cli.inventory import actor, seeded
from spanward_cli.options import Cluster, ConfigFile, Json, Structure, Structures, Why
from spanward_cli.terminal import print_json, print_notes, print_table, progress_bars

if TYPE_CHECKING:
    from spanward_cli.config import Config
    from spanward_cloud.database.database import Database
    from spanward_cloud.models.cache import ModelCache

run = typer.Typer(
    help="List, train and choose the cloud's models. A running cloud follows at once.", no_args_is_help=True
)
VersionNumber = Annotated[int, typer.Argument(metavar="version", min=1)]


@contextmanager
def _opened(config_file: Path | None, *structures: str) -> Iterator[tuple[Database, ModelCache, Config]]:
    from spanward_cli.config import load_config
    from spanward_cloud.models.cache import ModelCache

    with seeded(config_file, must_exist=True) as database:
        for structure in structures:
            database.require(structure)
        yield database, ModelCache(database.folder / "models", {}), load_config(config_file)


def _print_choice(database: Database, structure: str) -> None:
    choice = database.registry.choice(structure)
    print(f"{structure}: version {choice.version} is active{' and pinned' * choice.pinned}.")


def _activate(config_file: Path | None, structure: str, version: int | None, note: str) -> None:
    from spanward_cloud.models.choices import activate

    with _opened(config_file, structure) as (database, models, _):
        activate(database, models, structure, version, actor(), note)
        _print_choice(database, structure)


@run.command("list")
def listing(structures: Structures = None, config_file: ConfigFile = None, as_json: Json = False) -> None:
    """Show each version, with its data and scores."""
    import msgspec

    from spanward_cloud.console.registry_views import RegistryView

    with _opened(config_file, *structures or ()) as (database, _, _):
        views = [RegistryView.of(database.registry, structure) for structure in structures or database.structures()]
    if as_json:
        print_json({"structures": msgspec.to_builtins(views)})
        return
    for view in views:
        print("\n" * (view is not views[0]) + view.structure + ": no model yet" * (not view.versions))
        if view.versions:
            print_table(
                ("version", "model", "source", "healthy data", "MCC on later data", "status"),
                (
                    (
                        version.version,
                        version.model,
                        version.source,
                        f"{version.healthy[0][0].date()} to {version.healthy[-1][1].date()}",
                        version.mcc_comparison,
                        version.status,
                    )
                    for version in view.versions
                ),
            )
        for latest_run in view.runs[:1]:
            print(f"Last run, for {latest_run.reason}: {latest_run.outcome}.")


@run.command()
def retrain(
    structures: Structures = None, cluster: Cluster = None, config_file: ConfigFile = None, as_json: Json = False
) -> None:
    """Train now, and wait. A structure with no model of its baseline is commissioned."""
    from spanward.workers import workers
    from spanward_cloud.models.runs import train_now

    with _opened(config_file, *structures or ()) as (database, models, config), progress_bars() as bar:
        names, settings, progress = (
            [*dict.fromkeys(structures or database.structures())],
            config.cloud.training,
            bar("Training"),
        )
        with workers(cluster or settings.cluster) as pool:
            for done, _ in enumerate(
                train_now(database, models, map(database.inventory.described, names), settings, pool, actor()), start=1
            ):
                progress(done / len(names))
        latest_runs = {name: database.registry.runs(name, 1)[0] for name in names}
    if as_json:
        print_json({"outcomes": {name: latest_run.outcome for name, latest_run in latest_runs.items()}})
    for name, latest_run in () if as_json else latest_runs.items():
        print(f"{name}: {latest_run.outcome}.")
    if any(latest_run.failed for latest_run in latest_runs.values()):
        raise typer.Exit(1)


@run.command()
def promote(structure: Structure, version: VersionNumber, note: Why = "", config_file: ConfigFile = None) -> None:
    """Make a version the active one, even a rejected one."""
    _activate(config_file, structure, version, note)


@run.command()
def pin(
    structure: Structure,
    pinned: Annotated[bool, typer.Option(" /--off", help="Let retraining replace it again.")] = True,
    note: Why = "",
    config_file: ConfigFile = None,
) -> None:
    """Keep the active version, whatever retraining finds."""
    with _opened(config_file, structure) as (database, _, _):
        with database.transaction():
            database.registry.pin(structure, pinned, time.time_ns(), actor(), note)
        _print_choice(database, structure)


@run.command()
def rollback(structure: Structure, note: Why = "", config_file: ConfigFile = None) -> None:
    """Go back to the version that the active one replaced, and pin it."""
    _activate(config_file, structure, None, note)


@run.command()
def baseline(
    structure: Structure,
    note: Annotated[str, typer.Option(help="What has changed.")],
    since: Annotated[
        str | None, typer.Option("--from", metavar="<time>", help="It is healthy from then on.  [default: now]")
    ] = None,
    repairs: Annotated[
        str | None, typer.Option(metavar="<time>", help="When repairs began. The days before are learned as damage.")
    ] = None,
    config_file: ConfigFile = None,
) -> None:
    """Start a new baseline, after repairs or a change of sensor. It accepts the structure as it then is."""
    from spanward.times import from_iso, readable
    from spanward_cloud.models.choices import start_baseline

    from_ns, repairs_ns = from_iso(since) if since else time.time_ns(), from_iso(repairs) if repairs else None
    with _opened(config_file, structure) as (database, _, config):
        if database.registry.choice(structure).pinned:
            print_notes(["The active version is no longer pinned, so that the new one can replace it."])
        start_baseline(database, structure, from_ns, repairs_ns, config.cloud.training, actor(), note)
    print(f"{structure} will be commissioned on its data from {readable(from_ns)}. The active model watches meanwhile.")


@run.command("cancel-baseline")
def cancel_baseline(structure: Structure, note: Why = "", config_file: ConfigFile = None) -> None:
    """Give up a new baseline that is still being learned, and restore the pin."""
    with _opened(config_file, structure) as (database, _, _), database.transaction():
        database.registry.cancel_baseline(structure, time.time_ns(), actor(), note)
    print(f"{structure} keeps its earlier baseline.")


@run.command()
def add(
    structure: Structure,
    file: Annotated[Path, typer.Argument(help="From `commission` or `train`.")],
    note: Why = "",
    config_file: ConfigFile = None,
) -> None:
    """Make a model of your own the active one, as a new baseline."""
    from spanward.model.model_file import load_model
    from spanward_cloud.models.choices import adopt

    with _opened(config_file, structure) as (database, models, _):
        adopt(database, models, structure, load_model(file), actor(), note)
        _print_choice(database, structure)


@run.command()
def save(
    structure: Structure,
    out: Annotated[Path, typer.Option(help="The model file to write.", dir_okay=False)],
    version: Annotated[int | None, typer.Option(help="By default the active one.", min=1)] = None,
    config_file: ConfigFile = None,
) -> None:
    """Write a version to a file, for `replay` or `firmware`."""
    from spanward.model.model_file import save_model

    with _opened(config_file, structure) as (database, models, _):
        saved = database.registry.version(structure, version or database.registry.choice(structure).version or 1)
        save_model(models.require(saved.model), out)
    print(f"Wrote version {saved.number}, model {saved.model}, to {out}.")
