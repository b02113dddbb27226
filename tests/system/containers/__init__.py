"""Builds the image and installs the chart, with no container engine and no cluster."""
