apiVersion: v2
name: steadyd
description: Tells you why your GPUs are waiting, and keeps the node's settings where you put them.
version: 0.1.0
appVersion: 0.1.0
