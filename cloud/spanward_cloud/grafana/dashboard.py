"""The dashboard as code. `make dashboards` writes it to overview.json; building needs the [dev] extra."""

from dataclasses import dataclass

from grafana_foundation_sdk.builders import dashboard, stat, table, timeseries
from grafana_foundation_sdk.builders.common import GraphThresholdsStyleConfig, ReduceDataOptions
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.cog.runtime import UnknownDataquery
from grafana_foundation_sdk.cog.variants import Dataquery
from grafana_foundation_sdk.models import common
from grafana_foundation_sdk.models import dashboard as models

from spanward_cloud.alarms import State
from spanward_cloud.grafana.annotations import TAG

SOURCE = common.DataSourceRef("influxdb", "spanward-influxdb")
_OWN = '"structure" =~ /^$structure$/'
_COLOURS = {
    State.ALARM: "red",
    State.WATCH: "orange",
    State.CANNOT_TELL: "#4b5661",
    State.LEARNING: "blue",
    State.NO_CHANGE: "green",
}


@dataclass
class _InfluxQL(Builder[Dataquery]):
    query: str
    alias: str = ""
    result_format: str = "time_series"

    def build(self) -> Dataquery:
        fields = {"query": self.query, "alias": self.alias, "resultFormat": self.result_format}
        return UnknownDataquery({"refId": "A", "rawQuery": True, **fields})


def _series(title: str, unit: str, select: str, by: str, alias: str) -> timeseries.Panel:
    query = f"SELECT {select} WHERE {_OWN} AND $timeFilter GROUP BY time($__interval){by} fill(none)"
    panel = timeseries.Panel().title(title).unit(unit).datasource(SOURCE).span(12).height(8)
    # A line across an outage would pass for data.
    return panel.with_target(_InfluxQL(query, alias)).insert_nulls(3 * 3600 * 1000)


def _state() -> stat.Panel:
    states = {str(state.rank): models.ValueMappingResult(state.value, _COLOURS[state]) for state in State}
    # Only a recent heartbeat counts: a cloud that has stopped must not stay green.
    query = f'SELECT last("rank") FROM "state" WHERE {_OWN} AND time > now() - 1m'
    grey = dashboard.ThresholdsConfig().steps([models.Threshold(None, _COLOURS[State.CANNOT_TELL])])
    return (
        stat.Panel()
        .title("State now")
        .datasource(SOURCE)
        .with_target(_InfluxQL(query))
        .mappings([models.ValueMap(options=states)])
        .thresholds(grey.mode(models.ThresholdsMode.ABSOLUTE))
        .no_value("cannot tell: the cloud is silent")
        .color_mode(common.BigValueColorMode.BACKGROUND)
        .graph_mode(common.BigValueGraphMode.NONE)
        .reduce_options(ReduceDataOptions().calcs(["lastNotNull"]))
        .span(6)
        .height(6)
    )


def build() -> str:
    alarms = f'SELECT "kind", "active", "nodes", "message" FROM "alarm" WHERE {_OWN} ORDER BY time DESC LIMIT 50'
    limit = dashboard.ThresholdsConfig().steps([models.Threshold(None, "transparent"), models.Threshold(1, "red")])
    evidence = (
        _series(
            "Evidence of a change (1 = limit)",
            "none",
            'max("lsnn") AS "LSNN", max("modes") AS "Modes" FROM "survey"',
            "",
            "$col",
        )
        .thresholds(limit.mode(models.ThresholdsMode.ABSOLUTE))
        .thresholds_style(GraphThresholdsStyleConfig().mode(common.GraphThresholdsStyleMode.DASHED))
        .axis_soft_max(1.2)
    )
    board = (
        dashboard.Dashboard("Spanward")
        .uid("spanward-overview")
        .tags([TAG])
        .timezone("utc")
        .refresh("30s")
        .time("now-24h", "now")
        .with_variable(
            dashboard.QueryVariable("structure")
            .label("Structure")
            .datasource(SOURCE)
            .query('SHOW TAG VALUES FROM "state" WITH KEY = "structure"')
            .refresh(models.VariableRefresh.ON_DASHBOARD_LOAD)
        )
        .annotation(
            dashboard.AnnotationQuery()
            .name("Alarms")
            .datasource(common.DataSourceRef("grafana", "-- Grafana --"))
            .enable(True)
            .icon_color("red")
            .target(_Tags())
        )
        .with_panel(_state())
        .with_panel(
            table.Panel()
            .title("Alarms")
            .datasource(SOURCE)
            .with_target(_InfluxQL(alarms, "", "table"))
            .span(18)
            .height(6)
        )
        .with_panel(evidence)
        .with_panel(
            _series(
                "Modes: change after temperature",
                "percentunit",
                'median("change") FROM "mode"',
                ', "mode_hz"',
                "$tag_mode_hz Hz",
            )
        )
        .with_panel(
            _series(
                "LSNN score (above 0.5 looks damaged)", "none", 'mean("score") FROM "window"', ', "node"', "$tag_node"
            )
        )
        .with_panel(
            _series("Vertical vibration, RMS", "accG", 'max("rms_z_g") FROM "vibration"', ', "node"', "$tag_node")
        )
        .with_panel(
            _series("Temperature", "celsius", 'mean("temperature_c") FROM "vibration"', ', "node"', "$tag_node")
        )
        .with_panel(_series("Modes found", "none", 'mean("modes_found") FROM "survey"', "", "modes"))
    )
    return JSONEncoder(sort_keys=True, indent=1).encode(board.build())


class _Tags(Builder[Dataquery]):
    def build(self) -> Dataquery:
        return UnknownDataquery(
            {"type": "tags", "tags": [TAG, "structure:$structure"], "matchAny": False, "limit": 100}
        )


if __name__ == "__main__":
    print(build())
