# Goes in Grafana's provisioning/datasources folder. The dashboard refers to this uid.
apiVersion: 1
datasources:
  - name: Spanward
    uid: spanward-influxdb
    type: influxdb
    access: proxy
    url: http://127.0.0.1:8086
    user: $INFLUXDB_USER
    jsonData:
      dbName: spanward
      httpMode: POST
    secureJsonData:
      password: $INFLUXDB_PASSWORD
