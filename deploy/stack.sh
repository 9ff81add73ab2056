#!/usr/bin/env bash
# stack.sh [FOLDER]: mosquitto, InfluxDB, the cloud, a gateway and a simulated bridge on loopback, until Ctrl-C.
set -euo pipefail
PATH=$PATH:/usr/sbin
site=${1:-stack}
influx_port=${INFLUX_PORT:-8086}
for program in spanward mosquitto influxd; do
    command -v $program >/dev/null || { echo "Error: $program is not installed" >&2; exit 2; }
done
if [ ! -f "$site/site.toml" ]; then
    spanward init "$site" --port "${MQTT_PORT:-8883}" >/dev/null
    printf '\n[cloud]\nconsole_port = %s\ninfluxdb.url = "http://127.0.0.1:%s"\n' "${CONSOLE_PORT:-8750}" "$influx_port" >>"$site/site.toml"
fi
cd "$site"
cat >influxdb.conf <<END
reporting-enabled = false
reporting-disabled = true
bind-address = "127.0.0.1:0"
[meta]
dir = "influxdb/meta"
[data]
dir = "influxdb/data"
wal-dir = "influxdb/wal"
[http]
bind-address = "127.0.0.1:$influx_port"
log-enabled = false
END
trap 'kill $(jobs -p) 2>/dev/null; wait' EXIT
trap 'exit 0' INT TERM
mosquitto -c broker/mosquitto.conf >mosquitto.log 2>&1 &
influxd -config influxdb.conf >influxdb.log 2>&1 &
for role in cloud gateway sim; do
    spanward $role --config site.toml &
done
wait -n || true
echo "Error: one of them has stopped. The servers' logs are in $PWD" >&2
exit 1
