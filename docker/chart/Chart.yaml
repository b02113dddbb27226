apiVersion: v2
name: steadyd
description: Tells you why your GPUs are waiting, and keeps the node's settings where you put them.
version: 0.2.0
appVersion: 0.2.0
