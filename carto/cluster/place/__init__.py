"""Placing a job: its hosts, their order, and its share of each.

The roster numbers the hosts, and the supply knows what each has free. A shortlist has the hosts
with the fewest flaws, and the choice among them goes by the fabric.
"""
