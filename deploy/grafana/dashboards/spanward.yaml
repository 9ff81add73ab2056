# Goes in Grafana's provisioning/dashboards folder. Copy overview.json to the path below.
apiVersion: 1
providers:
  - name: Spanward
    type: file
    options:
      path: /var/lib/grafana/dashboards/spanward
