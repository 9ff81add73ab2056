"""The entry point. Commands import what they need when they run, so that --help is instant."""

import ctypes
import sqlite3
import sys

import typer

from spanward.errors import InputError
from spanward_cli.commands import (
    backup,
    cloud,
    commission,
    compare,
    demo,
    doctor,
    evaluate,
    export,
    fetch,
    firmware,
    gateway,
    grafana,
    init,
    inspect,
    model,
    modes,
    node,
    reanalyse,
    rebuild,
    replay,
    report,
    restore,
    sim,
    structure,
    sweep,
    train,
    user,
    verify,
)

_COMMANDS = (
    demo, inspect, modes, commission, train, evaluate, compare, sweep, replay, firmware,
    init, sim, gateway, cloud, doctor, structure, node, user, grafana, model, report, export, fetch, reanalyse,
    backup, restore, verify, rebuild,
)  # fmt: skip
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
_CLOUD_EXTRA = {
    "amqtt", "apprise", "argon2", "charset_normalizer", "dateutil", "fastapi", "grafana_client", "influxdb_client",
    "h5py", "jinja2", "nptdms", "pymseed", "python_calamine", "pyuff",
    "plotly", "pyarrow", "torch", "urllib3", "uvicorn",
}  # fmt: skip
_EXTRAS = dict.fromkeys(_CLOUD_EXTRA, "cloud") | {"distributed": "cluster", "unicorn": "firmware"}

app = typer.Typer(
    help="Watch bridges for changes in their vibration. Start with `spanward demo`.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in _COMMANDS:
    name, command = module.__name__.rpartition(".")[2], module.run
    if isinstance(command, typer.Typer):
        app.add_typer(command, name=name)
    else:
        app.command(name, short_help=command.__doc__.partition(". ")[0].rstrip(".") + ".")(command)


def _reuse_memory() -> None:
    """Keep glibc from giving each interval's arrays back, or a tenth of our time would go on page faults."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)
        mallopt(_M_MMAP_THRESHOLD, 32 << 20)
        mallopt(_M_ARENA_MAX, 1)  # Otherwise each thread would keep the most that it has ever used.


def main() -> None:
    _reuse_memory()
    try:
        app(prog_name="spanward")
    except InputError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename}: {error.strerror}" if error.filename else str(error)
    except sqlite3.OperationalError as error:
        problem = f"the data folder cannot be written ({error}). Check its disk and permissions."
    except sqlite3.DatabaseError as error:
        problem = f"the database is damaged ({error}). `spanward verify --repair` saves what can be read."
    except ModuleNotFoundError as error:
        if (extra := _EXTRAS.get(error.name or "")) is None:
            raise
        problem = f'this command needs {error.name}. In a clone of Spanward, run: pip install ".[{extra}]"'
    print(f"Error: {problem}", file=sys.stderr)
    sys.exit(2)
