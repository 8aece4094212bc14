#!/usr/bin/env bash
# Runs inside the guest; guest.sh starts it.
.venv/bin/python -m tests.rigs.guest
