"""Losses other than the squared loss, as sequences of weighted least-squares fits."""
