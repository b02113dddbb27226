"""Stands in for a Grafana server: reads the dashboards, checks them, and asks their queries."""
