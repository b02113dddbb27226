"""Training jobs with known flaws, and what `why` must say of each.

flaws.py plays them on real GPUs, and the diagnosis benchmark on simulated ones. The jobs
themselves are in ../flawed_job, and never mention steadyd.
"""
