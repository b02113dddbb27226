"""The source of the dashboards: one module for each, and the parts that they share."""
