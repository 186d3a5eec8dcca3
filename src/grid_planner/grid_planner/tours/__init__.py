"""The cheapest order in which to visit many stops, from the costs between a few of them."""
