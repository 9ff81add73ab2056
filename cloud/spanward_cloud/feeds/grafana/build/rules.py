"""Alert rules. Grafana cannot be handed an alert, so they read the counts that the cloud rewrites every few seconds."""

from typing import Literal, get_args

from grafana_foundation_sdk.builders import alerting
from grafana_foundation_sdk.models import alerting as models

from spanward.monitor.alarms import Kind
from spanward_cloud.feeds.grafana import SOURCE_UID, TAG
from spanward_cloud.feeds.grafana.build.parts import Raw, influxql

_LOOKS_BACK_S = 120


def rules() -> list[models.Rule]:
    # Without data these keep their state, so that a silent cloud neither resolves an alarm nor raises five.
    alarm_rules = [
        _rule(
            kind,
            f"Spanward: {kind} alarm",
            f'SELECT last("{kind}") FROM "state" WHERE $timeFilter GROUP BY "structure"',
            "KeepLast",
            "warning" if kind in ("sensor", "link", "status") else "critical",
            f"{{{{ $labels.structure }}}} has an open {kind} alarm.",
        )
        for kind in get_args(Kind)
    ]
    # Of several clouds, one that stops must not merely vanish: for a day, its empty minutes count as deaf.
    silence = 'SELECT last("deaf") FROM "cloud" WHERE $timeFilter GROUP BY time(3m), "cloud" fill(1)'
    summary = "A cloud has stopped, or cannot reach InfluxDB or its broker. Its structures are not being watched."
    title = "Spanward: the cloud is silent"
    return [*alarm_rules, _rule("silent", title, silence, "Alerting", "critical", summary, "2m", 86_400)]


def _rule(
    name: str,
    title: str,
    query: str,
    without_data: Literal["KeepLast", "Alerting"],
    severity: str,
    summary: str,
    lasting: str = "0s",
    looks_back_s: int = _LOOKS_BACK_S,
) -> models.Rule:
    def stage(ref_id: str, source: str, model: Raw, looks_back_s: int = 0) -> alerting.Query:
        period = models.RelativeTimeRange(looks_back_s, 0)
        return alerting.Query(ref_id).datasource_uid(source).model(model).relative_time_range(period)

    above_zero = [{"evaluator": {"type": "gt", "params": [0]}}]
    stages = [
        stage("A", SOURCE_UID, influxql(query), looks_back_s),
        stage("B", "__expr__", Raw(refId="B", type="reduce", expression="A", reducer="last")),
        stage("C", "__expr__", Raw(refId="C", type="threshold", expression="B", conditions=above_zero)),
    ]
    rule = alerting.Rule(title).uid(f"spanward-{name}").folder_uid(TAG).rule_group(TAG).org_id(1)
    rule.queries([*stages]).condition("C").for_val(lasting).no_data_state(without_data).exec_err_state(without_data)
    return rule.labels({"severity": severity, "kind": name}).annotations({"summary": summary}).build()
