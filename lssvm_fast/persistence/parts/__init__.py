"""The fitted state of each estimator, as parts that are written and read in order.

Every module here is imported by `persistence.registry`. A module's optional `PARTS` lists
`Part`s bound to estimator classes, and a class can be saved as soon as one part is bound to it.
"""
