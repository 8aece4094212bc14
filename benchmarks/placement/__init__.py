"""Judges `place` from outside.

The cases and the judges (`cases`, `models`, `traffic_judge`, `optimum` and `device_judge`) import
nothing from carto. Each `bench_` module is a section of the report.
"""
