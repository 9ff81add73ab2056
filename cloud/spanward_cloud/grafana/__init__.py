"""Alarms as Grafana annotations, and the dashboard that shows them."""
